// Finds the mistake in a Jacobian that was written by hand.
#pragma once

#include "piazzi/base/status.h"
#include "piazzi/solver/problem.h"

namespace piazzi {

// Compares a residual's derivatives, at the variables' present values, with extrapolated finite
// differences. An entry may be off by `tolerance` times its own size, by the differences' own
// error, or by what is negligible beside the rest of its row, whatever the variables' units.
// Otherwise the result is a kNumericalFailure that names the residual,
// the variable, and the row and column of the worst entry, with both values. It also notices a
// manifold whose PlusJacobian does not match its Plus.
Status CheckJacobians(const Problem& problem, ResidualId residual, double tolerance = 1e-6);

// Checks every residual that is switched on, up to the first with a fault.
Status CheckJacobians(const Problem& problem, double tolerance = 1e-6);

}  // namespace piazzi
