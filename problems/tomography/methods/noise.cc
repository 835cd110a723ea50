#include "problems/tomography/methods/noise.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/collectives.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/preprocessing/lines.h"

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

double PixelNoise(const CanonicalScan& canonical, const Slabs& slabs) {
  constexpr int64_t kSamples = 1 << 17;
  constexpr double kModelError = 0.003;
  const Geometry& whole = slabs.Whole(canonical.geometry);
  const Range own = slabs.OwnRows(canonical.geometry);
  int64_t stride = whole.pixel_count() / kSamples + 1;
  while (std::gcd(stride, whole.pixels_per_view()) != 1) ++stride;
  const PixelSampling sampling{DivideUp(whole.pixel_count(), stride),
                               stride,
                               whole.columns,
                               whole.rows,
                               own.begin,
                               own.size()};
  Backend& backend = *canonical.projections.view().backend();
  Array<float> sampled(backend, sampling.count);
  const SampleSums sums = backend.kernels<ScanKernels>().SecondDifferences(
      sampling, canonical.projections.data(),
      canonical.weights.empty() ? nullptr : canonical.weights.data(), sampled.data());
  const double square = slabs.ranks().Sum(sums.weighted_square);
  const double samples = slabs.ranks().Sum(sums.count);
  std::vector<float> differences = sampled.ToVector();
  differences.erase(std::remove(differences.begin(), differences.end(), -1.0F), differences.end());
  differences = AllGather<float>(slabs.ranks(), differences);
  const double noise = std::max(kModelError * std::sqrt(square / std::max(samples, 1.0)),
                                Median(differences) / kMedianDeviations);
  return noise > 0 ? noise : 1;
}

double TypicalEntry(const Geometry& canonical) {
  const VoxelShadow shadow = ShadowOfVoxel(canonical);
  return shadow.length * MeanOverlap(shadow.columns) * MeanOverlap(shadow.rows);
}

double VoxelNoise(const CanonicalScan& canonical, const Slabs& slabs) {
  const Geometry& whole = slabs.Whole(canonical.geometry);
  const VoxelShadow shadow = ShadowOfVoxel(whole);
  const ArrayView<const float> weights = canonical.weights.view();
  const double weight =
      weights.empty() ? 1
                      : slabs.ranks().Sum(Sum(weights)) / static_cast<double>(whole.pixel_count());
  const double sum = static_cast<double>(canonical.geometry.views.size()) * shadow.columns *
                     shadow.rows * shadow.length;
  return PixelNoise(canonical, slabs) / std::sqrt(weight * sum * TypicalEntry(whole));
}

}  // namespace piazzi::internal
