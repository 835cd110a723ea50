#pragma once

#include <memory>
#include <vector>

#include "ceres/cost_function.h"
#include "ceres/loss_function.h"
#include "compat/problem/large_vector.h"
#include "piazzi/evaluation/internal/residual_kernel.h"

namespace ceres::internal {

// Residual blocks of one shape, as a batch of the native problem.
struct CostBatch {
  int rows = 0;
  // Those that have one are all of one type.
  StridedEvaluator evaluator = nullptr;
  // The sizes of the native variables, each of which is one or more whole parameter blocks.
  std::vector<int> slot_sizes;
  LargeVector<const CostFunction*> functions;
  LargeVector<const LossFunction*> losses;  // Those beyond its end are null.
};

std::unique_ptr<piazzi::internal::ResidualKernel> MakeFunctor(CostBatch batch);

}  // namespace ceres::internal
