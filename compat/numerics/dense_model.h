#pragma once

#include <vector>

#include "linear_solvers/qr/dense_qr.h"
#include "piazzi/base/internal/function_ref.h"
#include "piazzi/base/span.h"
#include "solver/minimizer/trust_region_model.h"

namespace piazzi::internal {

// The minimizer's model of one small function with a dense Jacobian, which needs no Problem. It
// takes Levenberg-Marquardt steps only.
class DenseModel final : public TrustRegionModel {
 public:
  // The Jacobian is column-major, and may be null. Returns false where it is not defined.
  using Function = FunctionRef<bool(const double* x, double* residuals, double* jacobian)>;

  // The current point lives in `x`.
  DenseModel(Backend& host, Function function, int rows, Span<double> x);

  // The largest component, at the latest linearisation.
  double gradient_norm() const { return gradient_norm_; }

  Result<Linearization> Linearize() override;
  DampedSolve Solve(double damping, FunctionRef<bool()> stop) override;
  Trial Try(const StepMix& mix) override;
  void Accept() override;
  DampingRange damping_range() const override { return kExactSteps; }

 private:
  Function function_;
  Span<double> x_;
  DenseQr qr_;
  std::vector<double> residuals_, gradient_, scale_, damping_, step_, candidate_;
  double gradient_norm_ = 0;
};

}  // namespace piazzi::internal
