// Finite differences whose steps are a share of the value. That suits values whose size is their
// scale; for positions, see numeric_derivatives.h.
#pragma once

#include "piazzi/base/internal/function_ref.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

struct RelativeDifferences {
  enum class Method { kForward, kCentral, kRidders };
  Method method = Method::kCentral;
  double share = 1e-6;  // Ridders' method starts from this share of at least 1.

  // Fills the row-major derivative by `values`, which `evaluate` reads. `residual` is its result
  // for the values as they are. It fails by giving NaN.
  void Differentiate(FunctionRef<void(double* residual)> evaluate, Span<const double> residual,
                     Span<double> values, double* jacobian) const;
};

}  // namespace piazzi::internal
