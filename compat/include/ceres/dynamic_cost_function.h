#pragma once

#include "ceres/cost_function.h"

namespace ceres {

// A cost function that is told its sizes before it is added to a problem.
class DynamicCostFunction : public CostFunction {
 public:
  virtual void AddParameterBlock(int size) { mutable_parameter_block_sizes()->push_back(size); }
  virtual void SetNumResiduals(int num_residuals) { set_num_residuals(num_residuals); }
};

}  // namespace ceres
