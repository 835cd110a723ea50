#include "compat/numerics/line_search.h"

#include <algorithm>
#include <cmath>

namespace piazzi::internal {
namespace {

// Where a polynomial through the two points is least, as a share of the way from one to the other.
// It is NaN if there is no such place.
double FitMinimum(const LinePoint& from, const LinePoint& to, LineSearchRules::Fit fit) {
  if (fit == LineSearchRules::Fit::kBisection) return NAN;
  const double width = to.step - from.step, slope = from.slope * width;
  const double excess = to.cost - from.cost - slope;
  // The fit is slope t + square t^2 + cube t^3.
  const double cube =
      fit == LineSearchRules::Fit::kCubic ? to.slope * width - slope - 2 * excess : 0;
  const double square = excess - cube;
  const double divisor = square + std::sqrt(square * square - 3 * cube * slope);
  return divisor > 0 ? -slope / divisor : NAN;
}

}  // namespace

std::optional<LinePoint> SearchLine(FunctionRef<LinePoint(double step)> sample,
                                    const LinePoint& origin, double first_step, double resolution,
                                    const LineSearchRules& rules) {
  constexpr double kMinGrowth = 2, kMargin = 0.1;
  // `best` slopes down towards `fence`, so a minimum lies between them.
  LinePoint best = origin;
  std::optional<LinePoint> fence;
  double step = first_step;
  for (int trial = 0; trial < rules.most_trials; ++trial) {
    const LinePoint point = sample(step), previous = best;
    if (point.cost <= origin.cost + rules.min_gain * step * origin.slope &&
        point.cost < best.cost) {
      if (!rules.wolfe || std::abs(point.slope) <= -rules.most_slope * origin.slope) return point;
      if (point.slope * (step - best.step) >= 0) fence = best;
      best = point;
    } else {
      fence = point;
    }

    if (fence) {
      const double width = fence->step - best.step, share = FitMinimum(best, *fence, rules.fit);
      if (std::abs(width) < resolution) break;
      const bool backtracking = best.step == 0;
      step = best.step + width * std::clamp(std::isnan(share) ? 0.5 : share,
                                            backtracking ? rules.least_shrink : kMargin,
                                            backtracking ? rules.most_shrink : 1 - kMargin);
    } else {
      const double fitted =
          previous.step + (step - previous.step) * FitMinimum(previous, best, rules.fit);
      const double farthest = rules.most_growth * step;
      step = fitted < farthest ? std::min(std::max(fitted, kMinGrowth * step), farthest) : farthest;
    }
  }
  return best.step > 0 ? std::optional(best) : std::nullopt;
}

}  // namespace piazzi::internal
