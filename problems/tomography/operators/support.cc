#include "problems/tomography/operators/support.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "problems/tomography/distributed/scan_partition.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

constexpr double kSlip = 1e-3;  // Of a pixel or a voxel.

// From the first entry that is a fair share of the largest, to the last.
Range Significant(const std::vector<double>& profile) {
  constexpr double kShare = 0.05;
  const double minimum = kShare * *std::max_element(profile.begin(), profile.end());
  const auto counts = [&](double value) { return value > minimum; };
  return {std::find_if(profile.begin(), profile.end(), counts) - profile.begin(),
          profile.rend() - std::find_if(profile.rbegin(), profile.rend(), counts)};
}

void Grow(Grid& grid, int axis, double low, double high) {
  const auto voxels = [&](double length) {
    return static_cast<int>(std::clamp(std::ceil(length / grid.voxel[axis] - kSlip), 0.0, 1e5));
  };
  const int below = voxels(CornerOf(grid, 0)[axis] - low),
            above = voxels(high - CornerOf(grid, 7)[axis]);
  grid.size[axis] += below + above;
  grid.centre[axis] += 0.5 * (above - below) * grid.voxel[axis];
}

// The grid, grown to hold what these rows see of a cylinder on the axis.
Grid GridWithin(const Geometry& geometry, double radius, Range rows) {
  Grid grid = geometry.grid;
  if (geometry.beam != Beam::kParallel) {  // The grid's corners must stay clear of the source.
    radius = std::min(radius, 0.68 * Norm(Flat(geometry.views[0].source)));
  }
  Grow(grid, 0, -radius, radius);
  Grow(grid, 1, -radius, radius);

  for (const View& view : geometry.views) {
    for (const int64_t edge : {rows.begin, rows.end}) {
      const Point point =
          PixelAt(geometry, view, 0.5 * (geometry.columns - 1), static_cast<double>(edge) - 0.5);
      Point ray = RayThrough(geometry.beam, view, point);
      ray = 1 / Norm(Flat(ray)) * ray;
      const double height = point[2] - Dot(Flat(point), ray) * ray[2];
      Grow(grid, 2, height - radius * std::abs(ray[2]), height + radius * std::abs(ray[2]));
    }
  }
  return grid;
}

}  // namespace

Range RowsBehindGrid(const Geometry& canonical, int margin) {
  double low = HUGE_VAL, high = -HUGE_VAL;
  for (const View& view : canonical.views) {
    for (int corner = 0; corner < 8; ++corner) {
      const double edge = ShadowOf(canonical, view, CornerOf(canonical.grid, corner))[1] + 0.5;
      low = std::fmin(low, edge);
      high = std::fmax(high, edge);
    }
  }
  const auto row = [&](double edge) {
    return static_cast<int64_t>(std::clamp<double>(edge, 0, canonical.rows));
  };
  return {row(std::floor(low + kSlip) - margin), row(std::ceil(high - kSlip) + margin)};
}

void SelectRows(Geometry& geometry, Range rows) {
  const double shift = 0.5 * static_cast<double>(rows.begin + rows.end - geometry.rows);
  for (View& view : geometry.views) view.centre = view.centre + shift * view.row_step;
  geometry.rows = static_cast<int>(rows.size());
}

void KeepWithin(double radius, const Grid& grid, ImagingKernels& kernels, float* volume) {
  if (std::isinf(radius)) return;
  const Point first = CornerOf(grid, 0) + 0.5 * grid.voxel;
  const auto radii = [&](double length) { return static_cast<float>(length / radius); };
  kernels.ForEachElement(grid.count(), SupportStep{VolumeShape(grid),
                                                   {radii(first[1]), radii(first[0])},
                                                   {radii(grid.voxel[1]), radii(grid.voxel[0])},
                                                   volume});
}

Grid GridAroundObject(const CanonicalScan& canonical, double max_reach, const Ranks& ranks,
                      int64_t saved_voxels) {
  constexpr double kMinReach = 1.25;
  const Geometry& geometry = canonical.geometry;
  const Grid& grid = geometry.grid;
  if (Coverage(geometry).range < 50 * kDegree) return grid;

  const Range own = OwnViews(ranks, canonical);
  const auto views = static_cast<int>(own.size());
  const int64_t pixels = geometry.pixels_per_view();
  const std::vector<float> column_sums =
      SumLines(canonical.projections.view(),
               {{{views, geometry.columns, geometry.rows}}, {pixels, geometry.rows, 1}});
  const std::vector<float> row_sums =
      SumLines(canonical.projections.view(),
               {{{views, geometry.rows, geometry.columns}}, {pixels, 1, geometry.rows}});
  std::vector<double> by_row(geometry.rows), by_column(geometry.columns);
  double radius = 0, min_radius = 0;
  for (int64_t v = 0; v < views; ++v) {
    const View& view = geometry.views[own.begin + v];
    std::copy_n(&column_sums[v * geometry.columns], geometry.columns, by_column.begin());
    for (int m = 0; m < geometry.rows; ++m) by_row[m] += row_sums[v * geometry.rows + m];
    const Range columns = Significant(by_column);
    if (columns.size() <= 0) continue;
    for (const int64_t edge : {columns.begin, columns.end}) {
      const Point point = PixelAt(geometry, view, static_cast<double>(edge) - 0.5, 0);
      const Point ray = Unit(Flat(RayThrough(geometry.beam, view, point)));
      double distance = std::abs(Cross(point, ray)[2]);
      const bool cut = edge == 0 || edge == geometry.columns;
      min_radius = std::max(min_radius, (cut ? kMinReach : 1) * distance);
      if (cut) {
        distance = std::clamp(canonical.sample_radius, kMinReach * distance, max_reach * distance);
      }
      radius = std::max(radius, distance);
    }
  }
  ranks.Sum(by_row.data(), geometry.rows);
  radius = ranks.Max(radius);
  if (radius == 0) return grid;
  const Range rows = Significant(by_row);
  const Grid grown = GridWithin(geometry, radius, rows);
  if (saved_voxels == 0 || saved_voxels == grown.count()) return grown;
  // Other corrections may have moved the shadows' edges a little.
  constexpr int kHalfVoxels = 16;
  min_radius = ranks.Max(min_radius);
  for (int k = 0; k <= 2 * kHalfVoxels; ++k) {
    const int halves = k % 2 == 0 ? k / 2 : -(k + 1) / 2;
    const Grid earlier = GridWithin(geometry, min_radius + halves * grid.voxel[0] / 2, rows);
    if (earlier.count() == saved_voxels) return earlier;
  }
  return grown;
}

}  // namespace piazzi::internal
