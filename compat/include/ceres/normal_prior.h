#pragma once

#include <vector>

#include "ceres/cost_function.h"
#include "ceres/internal/eigen.h"

namespace ceres {

// The residual A (x - b).
class NormalPrior : public CostFunction {
 public:
  NormalPrior(const Matrix& A, const Vector& b)
      : matrix_(A.data(), A.data() + A.size()), mean_(b.data(), b.data() + b.size()) {
    SetSizes(static_cast<int>(A.rows()), static_cast<int>(A.cols()));
  }

  bool Evaluate(double const* const* parameters, double* residuals,
                double** jacobians) const override;

 private:
  void SetSizes(int rows, int columns);

  std::vector<double> matrix_, mean_;
};

}  // namespace ceres
