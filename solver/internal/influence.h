// How much the fit owes to one residual. A wrong measurement that the variables can follow has a
// small residual, but not a small influence.
#pragma once

#include "piazzi/base/internal/backend.h"
#include "piazzi/solver/covariance.h"

namespace piazzi::internal {

// Twice the fall in cost if the residual were switched off and the problem solved again, to first
// order: r' (I - J C J')^-1 r. The variables are at a minimum, and C is their covariance there.
//
// That is also the squared error with which the other residuals predict this one, over its
// variance. Their part of that variance is taken `others_variance` times.
double Influence(Backend& host, const ProblemData& data, const Covariance& covariance,
                 ResidualId residual, double others_variance = 1);

}  // namespace piazzi::internal
