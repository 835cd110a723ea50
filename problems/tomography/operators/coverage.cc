#include "problems/tomography/operators/coverage.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

Coverage::Coverage(const Geometry& canonical)
    : widths(canonical.views.size()), order(canonical.views.size()) {
  const auto count = static_cast<int>(canonical.views.size());
  for (const View& view : canonical.views) {
    angles.push_back(Wrap(std::atan2(view.source[0], -view.source[1])));
    const double rise = view.source[2] - canonical.views[0].source[2];
    helical =
        helical || (canonical.beam == Beam::kCone && std::abs(rise) > canonical.grid.voxel[2]);
  }
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return angles[a] < angles[b]; });

  // The scan begins after its widest gap.
  std::vector<double> gaps(count);  // Before each view.
  for (int k = 0; k < count; ++k) {
    gaps[k] = angles[order[k]] - (k == 0 ? angles[order.back()] - 2 * kPi : angles[order[k - 1]]);
  }
  const auto widest = std::max_element(gaps.begin(), gaps.end()) - gaps.begin();
  std::rotate(gaps.begin(), gaps.begin() + widest, gaps.end());
  std::rotate(order.begin(), order.begin() + widest, order.end());
  const double step = count == 1 ? kPi : (2 * kPi - gaps[0]) / (count - 1);
  whole_turn = count > 2 && gaps[0] < std::max(1.5 * step, 10 * kDegree);
  if (!whole_turn) gaps[0] = step;

  start = angles[order[0]] - gaps[0] / 2;
  for (int k = 0; k < count; ++k) {
    widths[order[k]] = (gaps[k] + gaps[(k + 1) % count]) / 2;
    range += widths[order[k]];
  }
  for (double& angle : angles) angle = Wrap(angle);
}

double Coverage::Wrap(double angle) const {
  return angle - 2 * kPi * std::floor((angle - start) / (2 * kPi));
}

bool Rises(const Geometry& canonical) {
  if (canonical.beam == Beam::kCone) return Coverage(canonical).helical;
  // The rows that the grid's lowest and highest points on the axis shade.
  const auto shadow = [&](const View& view) -> std::pair<double, double> {
    return std::minmax(
        {ShadowOf(canonical, view, {0, 0, CornerOf(canonical.grid, 0)[2]})[1] + 0.5,
         ShadowOf(canonical, view, {0, 0, CornerOf(canonical.grid, 7)[2]})[1] + 0.5});
  };
  const double start = shadow(canonical.views[0]).first;
  double rise = 0, seen = 0;
  for (const View& view : canonical.views) {
    const auto [low, high] = shadow(view);
    rise = std::max(rise, std::abs(low - start));
    seen +=
        std::max(std::min<double>(high, canonical.rows) - std::max(low, 0.0), 0.0) / (high - low);
  }
  return rise > std::max(1.0, canonical.rows / 4.0) &&
         seen < 0.8 * static_cast<double>(canonical.views.size());
}

}  // namespace piazzi::internal
