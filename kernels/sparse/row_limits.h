#pragma once

namespace piazzi::internal {

// Turns a row c of a constraint into its term of the augmented Lagrangian, which is the residual
// scale (z - clamp(z, lower, upper)) with z = c + shift. By default it leaves the row as it is.
struct RowLimits {
  double lower = 0, upper = 0, shift = 0, scale = 1;
  double multiplier = 0;  // From the latest solve.
  bool constraint = false;
};

}  // namespace piazzi::internal
