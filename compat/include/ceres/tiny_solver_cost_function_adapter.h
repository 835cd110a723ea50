#pragma once

#include <glog/logging.h>

#include <Eigen/Core>
#include <vector>

#include "ceres/cost_function.h"
#include "ceres/internal/autodiff.h"

namespace ceres {

// A function for TinySolver, from a borrowed cost function of one parameter block.
template <int kNumResiduals = Eigen::Dynamic, int kNumParameters = Eigen::Dynamic>
class TinySolverCostFunctionAdapter {
 public:
  using Scalar = double;
  enum { NUM_RESIDUALS = kNumResiduals, NUM_PARAMETERS = kNumParameters };

  explicit TinySolverCostFunctionAdapter(const CostFunction& function)
      : function_(function),
        fits_(function.parameter_block_sizes().size() == 1 &&
              (kNumResiduals == Eigen::Dynamic || kNumResiduals == NumResiduals()) &&
              (kNumParameters == Eigen::Dynamic || kNumParameters == NumParameters())),
        by_rows_(fits_ ? NumResiduals() * NumParameters() : 0) {
    LOG_IF(ERROR, !fits_) << "TinySolverCostFunctionAdapter: the cost function's sizes differ from "
                             "the template's, so every call will fail";
  }

  bool operator()(const double* parameters, double* residuals, double* jacobian) const {
    double* by_rows = by_rows_.data();
    if (!fits_ ||
        !function_.Evaluate(&parameters, residuals, jacobian != nullptr ? &by_rows : nullptr)) {
      return false;
    }
    if (jacobian != nullptr)
      internal::Transpose(by_rows, NumResiduals(), NumParameters(), jacobian);
    return true;
  }

  int NumResiduals() const { return function_.num_residuals(); }
  int NumParameters() const { return function_.parameter_block_sizes()[0]; }

 private:
  const CostFunction& function_;
  bool fits_;
  mutable std::vector<double> by_rows_;
};

}  // namespace ceres
