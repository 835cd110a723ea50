// Finds how far to go along a descent direction (Nocedal and Wright, Numerical Optimization, 3.5).
#pragma once

#include <optional>

#include "piazzi/base/internal/function_ref.h"

namespace piazzi::internal {

struct LineSearchRules {
  enum class Fit { kBisection, kQuadratic, kCubic };
  Fit fit = Fit::kCubic;
  // A step must gain this share of what the first slope promises (Armijo's condition).
  double min_gain = 1e-4;
  // With `wolfe`, the size of the slope must also fall to this share.
  bool wolfe = true;
  double most_slope = 0.9;
  // The next trial is within these multiples of one that was too long, or too short.
  double least_shrink = 1e-3, most_shrink = 0.6, most_growth = 10;
  int most_trials = 20;

  bool NeedsSlopes() const { return wolfe || fit == Fit::kCubic; }
};

// The cost is NaN where the function is not defined.
struct LinePoint {
  double step = 0, cost = 0, slope = 0;
};

// `origin` has a negative slope. The search gives up once its trials are within `resolution` of
// each other. The result then is the lowest point that met Armijo's condition, if any did.
std::optional<LinePoint> SearchLine(FunctionRef<LinePoint(double step)> sample,
                                    const LinePoint& origin, double first_step, double resolution,
                                    const LineSearchRules& rules);

}  // namespace piazzi::internal
