#pragma once

#include <vector>

#include "ceres/cost_function.h"
#include "ceres/types.h"

namespace ceres {

// Passes each residual through a function of one number, or leaves it alone where that is null.
class ConditionedCostFunction : public CostFunction {
 public:
  ConditionedCostFunction(CostFunction* wrapped, const std::vector<CostFunction*>& conditioners,
                          Ownership ownership = TAKE_OWNERSHIP);
  ~ConditionedCostFunction() override;

  bool Evaluate(double const* const* parameters, double* residuals,
                double** jacobians) const override;

 private:
  CostFunction* wrapped_;
  std::vector<CostFunction*> conditioners_;
  Ownership ownership_;
};

}  // namespace ceres
