#include "piazzi/problems/tomography/internal/noise.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "piazzi/base/internal/collectives.h"
#include "piazzi/problems/tomography/internal/lines.h"
#include "piazzi/problems/tomography/internal/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// How many columns and rows the central voxel shades, and how long a ray stays in it.
struct VoxelShadow {
  double columns, rows, length;
};

VoxelShadow ShadowOfVoxel(const Geometry& geometry) {
  const View& view = geometry.views[geometry.views.size() / 2];
  const Grid& grid = geometry.grid;
  const Point ray = Unit(Flat(RayThrough(geometry.beam, view, grid.centre)));
  const double width = std::hypot(ray[1] * grid.voxel[0], ray[0] * grid.voxel[1]);
  const auto at = [&](const Point& offset) {
    return ShadowOf(geometry, view, grid.centre + offset);
  };
  return {std::abs(at(width * Point{ray[1], -ray[0], 0})[0] - at({})[0]),
          std::abs(at({0, 0, grid.voxel[2]})[1] - at({})[1]),
          grid.voxel[0] * grid.voxel[1] / width};
}

// The overlap of a voxel with a pixel's shadow, in pixels, averaged with itself as the weight.
double MeanOverlap(double pixels) {
  return pixels >= 1 ? 1 - 1 / (3 * pixels) : pixels * (1 - pixels / 3);
}

}  // namespace

double PixelNoise(const Scan& upright, const Slabs& slabs) {
  constexpr int64_t kSamples = 1 << 17;
  constexpr double kModelError = 0.003;
  const Geometry& whole = slabs.Whole(upright.geometry);
  const Range own = slabs.OwnRows(upright.geometry);
  const int64_t count = whole.pixel_count(), rows = own.size(), columns = whole.columns;
  const std::vector<float>& values = upright.projections;
  int64_t stride = count / kSamples + 1;
  while (std::gcd(stride, whole.pixels_per_view()) != 1) ++stride;
  std::vector<float> differences;
  double square = 0, samples = 0;
  for (int64_t pixel = 0; pixel < count; pixel += stride) {
    const int64_t row = pixel % whole.rows - own.begin, i = pixel / whole.rows * rows + row;
    if (row < 0 || row >= rows) continue;
    const double weight = upright.weights.empty() ? 1 : upright.weights[i];
    if (weight == 0) continue;
    square += weight * values[i] * values[i];
    ++samples;
    if (const int64_t column = i / rows % columns; column == 0 || column + 1 == columns) continue;
    differences.push_back(static_cast<float>(
        std::abs(values[i - rows] - 2.0 * values[i] + values[i + rows]) * std::sqrt(weight / 6)));
  }
  square = slabs.ranks().Sum(square);
  samples = slabs.ranks().Sum(samples);
  differences = AllGather<float>(slabs.ranks(), differences);
  const double noise = std::max(kModelError * std::sqrt(square / std::max(samples, 1.0)),
                                Median(differences) / kMedianDeviations);
  return noise > 0 ? noise : 1;
}

double TypicalEntry(const Geometry& upright) {
  const VoxelShadow shadow = ShadowOfVoxel(upright);
  return shadow.length * MeanOverlap(shadow.columns) * MeanOverlap(shadow.rows);
}

double VoxelNoise(const Scan& upright, const Slabs& slabs) {
  const Geometry& whole = slabs.Whole(upright.geometry);
  const VoxelShadow shadow = ShadowOfVoxel(whole);
  const std::vector<float>& weights = upright.weights;
  const double weight =
      weights.empty() ? 1
                      : slabs.ranks().Sum(std::accumulate(weights.begin(), weights.end(), 0.0)) /
                            static_cast<double>(whole.pixel_count());
  const double sum = static_cast<double>(upright.geometry.views.size()) * shadow.columns *
                     shadow.rows * shadow.length;
  return PixelNoise(upright, slabs) / std::sqrt(weight * sum * TypicalEntry(whole));
}

}  // namespace piazzi::internal
