// A matrix that is never stored, such as a projector or a blur.
#pragma once

#include "piazzi/base/span.h"

namespace piazzi::internal {

// Its rows come in views of equal size, of which `y` holds the chosen ones, in their order. Both
// arrays are on the operator's back end, and the output is overwritten.
class LinearOperator {
 public:
  virtual ~LinearOperator() = default;

  virtual Span<const int> all_views() const = 0;
  virtual void Forward(Span<const int> views, const float* x, float* y) = 0;
  // The transpose.
  virtual void Back(Span<const int> views, const float* y, float* x) = 0;
};

}  // namespace piazzi::internal
