#pragma once

#include <ceres/ceres.h>
#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace piazzi::testing {

// A cost function from a lambda.
class Cost final : public ceres::CostFunction {
 public:
  using Body = std::function<bool(double const* const*, double*, double**)>;

  Cost(int rows, std::vector<int> sizes, Body body) : body_(std::move(body)) {
    set_num_residuals(rows);
    *mutable_parameter_block_sizes() = std::move(sizes);
  }
  bool Evaluate(double const* const* blocks, double* residuals, double** jacobians) const override {
    return body_(blocks, residuals, jacobians);
  }

 private:
  Body body_;
};

// x - target
inline Cost* Pull(const std::vector<double>& target) {
  const auto size = static_cast<int>(target.size());
  return new Cost(size, {size}, [=](auto blocks, double* residuals, double** jacobians) {
    for (int k = 0; k < size; ++k) residuals[k] = blocks[0][k] - target[k];
    for (int k = 0; jacobians != nullptr && jacobians[0] != nullptr && k < size * size; ++k) {
      jacobians[0][k] = k % (size + 1) == 0 ? 1 : 0;
    }
    return true;
  });
}

inline ceres::Solver::Summary Solve(ceres::Problem& problem,
                                    const ceres::Solver::Options& options = {}) {
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  return summary;
}

}  // namespace piazzi::testing
