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

void NoiseSamples::Add(const CanonicalScan& part, const Geometry& whole, Range rows) {
  constexpr int64_t kSamples = 1 << 17;
  int64_t stride = whole.pixel_count() / kSamples + 1;
  while (std::gcd(stride, whole.pixels_per_view()) != 1) ++stride;
  const PixelSampling sampling{DivideUp(whole.pixel_count(), stride),
                               stride,
                               whole.columns,
                               whole.rows,
                               rows.begin,
                               rows.size()};
  Backend& backend = *part.projections.view().backend();
  Array<float> sampled(backend, sampling.count);
  const SampleSums sums = backend.kernels<ScanKernels>().SecondDifferences(
      sampling, part.projections.data(), part.weights.data(), sampled.data());
  square_ += sums.weighted_square;
  samples_ += sums.count;
  weight_ += part.weights.empty() ? static_cast<double>(part.projections.size())
                                  : Sum(part.weights.view());
  for (const float difference : sampled.ToVector()) {
    if (difference >= 0) differences_.push_back(difference);
  }
}

NoiseLevel NoiseSamples::Level(const Ranks& ranks, const Geometry& whole) const {
  constexpr double kModelError = 0.003;
  const double square = ranks.Sum(square_), samples = ranks.Sum(samples_);
  std::vector<float> differences = AllGather<float>(ranks, differences_);
  const double noise = std::max(kModelError * std::sqrt(square / std::max(samples, 1.0)),
                                Median(differences) / kMedianDeviations);
  return {noise > 0 ? noise : 1, ranks.Sum(weight_) / static_cast<double>(whole.pixel_count())};
}

static NoiseLevel LevelOf(const CanonicalScan& canonical, const Slabs& slabs) {
  if (canonical.noise) return *canonical.noise;
  const Geometry& whole = slabs.Whole(canonical.geometry);
  NoiseSamples samples;
  samples.Add(canonical, whole, slabs.OwnRows(canonical.geometry));
  return samples.Level(slabs.ranks(), whole);
}

double PixelNoise(const CanonicalScan& canonical, const Slabs& slabs) {
  return LevelOf(canonical, slabs).deviation;
}

double TypicalEntry(const Geometry& canonical) {
  const VoxelShadow shadow = ShadowOfVoxel(canonical);
  return shadow.length * MeanOverlap(shadow.columns) * MeanOverlap(shadow.rows);
}

double VoxelNoise(const CanonicalScan& canonical, const Slabs& slabs) {
  const Geometry& whole = slabs.Whole(canonical.geometry);
  const VoxelShadow shadow = ShadowOfVoxel(whole);
  const NoiseLevel level = LevelOf(canonical, slabs);
  const double sum = static_cast<double>(canonical.geometry.views.size()) * shadow.columns *
                     shadow.rows * shadow.length;
  return level.deviation / std::sqrt(level.mean_weight * sum * TypicalEntry(whole));
}

}  // namespace piazzi::internal
