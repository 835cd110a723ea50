// A robust loss curves by its slope rho' across the residual, but by rho' + 2 s rho'' along it
// (Triggs et al., 2000). Reweighting takes the first for both, and so converges only linearly.
#pragma once

#include "piazzi/math/dual.h"

namespace piazzi::internal {

// Losses give only their slope, so rho'' is its difference up to this multiple of s.
inline constexpr double kFurtherSquare = 1 + 1e-4;

// The root of the curvature along the residual over that across it. That ratio is kept between
// `min_curvature` and 1, since J'J cannot be negative. The residual is divided by the result, and
// the Jacobian's part along it multiplied, which leaves the gradient as it is.
template <typename S>
PIAZZI_INLINE S RadialFactor(const S& slope, const S& further_slope, double min_curvature) {
  const S ratio = 1.0 + (further_slope / slope - 1.0) * (2 / (kFurtherSquare - 1));
  return sqrt(Select(ratio < 1.0, Select(ratio > min_curvature, ratio, S(min_curvature)), S(1.0)));
}

}  // namespace piazzi::internal
