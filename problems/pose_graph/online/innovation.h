#pragma once

#include <vector>

#include "piazzi/solver/problem.h"
#include "solver/linearization/subset_jacobian.h"

namespace piazzi::internal {

// How well the estimate that Update keeps predicts a measurement that it has not seen.
class Innovation {
 public:
  Innovation(Backend& host, Problem& problem)
      : problem_(problem), jacobian_(host, problem.data()) {}

  // Removes the residual, which was just added, and returns r' (I + J C J')^-1 r, where C is the
  // covariance of its variables. That is 0 if the others do not determine them.
  double TakeOut(ResidualId residual);
  int rows() const { return rows_; }

 private:
  Problem& problem_;
  SubsetJacobian jacobian_;
  int rows_ = 0;
};

}  // namespace piazzi::internal
