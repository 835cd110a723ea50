#include "problems/bundle_adjustment/local_origin.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/sparse/origin_kernels.h"

namespace piazzi::internal {

constexpr int64_t kSamples = 63;

std::optional<Position> FindLocalOrigin(int64_t count, FunctionRef<Position(int64_t)> position) {
  constexpr double kFar = 20;  // In widths of the scene.
  std::array<double, kSamples> values[3];
  int64_t size = 0;
  for (int64_t i = 0, samples = std::min(count, kSamples); i < samples; ++i) {
    const Position sample = position(i * count / samples);
    if (!std::isfinite(sample[0] + sample[1] + sample[2])) continue;
    for (int axis = 0; axis < 3; ++axis) values[axis][size] = sample[axis];
    ++size;
  }
  if (size == 0) return std::nullopt;

  Position centre;
  double width = 0;
  for (int axis = 0; axis < 3; ++axis) {
    std::sort(values[axis].begin(), values[axis].begin() + size);
    centre[axis] = values[axis][size / 2];
    width = std::max(width, values[axis][3 * size / 4] - values[axis][size / 4]);
  }
  if (std::hypot(centre[0], centre[1], centre[2]) <= kFar * width) return std::nullopt;
  return centre;
}

std::optional<Position> FindLocalOrigin(const Ranks& ranks, Span<const double> own_points) {
  const std::vector<Range> parts = ranks.Stack(own_points.size() / 3);
  const Range own = parts[ranks.rank()];
  return FindLocalOrigin(parts.back().end, [&](int64_t i) {
    Position position = {};
    if (i >= own.begin && i < own.end) {
      std::copy_n(&own_points[3 * (i - own.begin)], 3, position.begin());
    }
    ranks.Sum(position.data(), 3);
    return position;
  });
}

std::optional<Position> FindLocalOrigin(Backend& gpu, Span<const double> points) {
  const std::vector<double> sampled = SampleRows({points, &gpu}, 3, kSamples);
  return FindLocalOrigin(Ranks(), sampled);
}

}  // namespace piazzi::internal
