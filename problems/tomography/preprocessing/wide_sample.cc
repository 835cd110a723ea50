#include "problems/tomography/preprocessing/wide_sample.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/collectives.h"
#include "problems/tomography/distributed/scan_partition.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/preprocessing/centre.h"
#include "problems/tomography/preprocessing/lines.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// The ray to a column, as seen from above.
struct ColumnRay {
  ColumnRay(const Geometry& geometry, const View& view, double column) {
    const Point pixel = PixelAt(geometry, view, column, 0.5 * (geometry.rows - 1));
    direction = Unit(Flat(RayThrough(geometry.beam, view, pixel)));
    offset = Cross(pixel, direction)[2];
  }

  Point direction;
  double offset;  // From the axis, along (direction y, -direction x).
};

double Chord(double radius, double offset) {
  return 2 * std::sqrt(std::max(radius * radius - offset * offset, 0.0));
}

// The column of the side that is further from the axis.
int FarSide(const Geometry& geometry) {
  const auto distance = [&](int column) {
    return std::abs(ColumnRay(geometry, geometry.views[0], column).offset);
  };
  return distance(0) > distance(geometry.columns - 1) ? 0 : geometry.columns - 1;
}

// The central rows, rebinned to a small half turn of parallel views. Lengths are in cells.
class CoarseScan {
 public:
  CoarseScan(const ScanView& scan, const Ranks& ranks, double field)
      : cells_(std::min(scan.geometry.columns / 2, kMaxCells)),
        angles_(std::min(static_cast<int>(scan.geometry.views.size()) / 2, kMaxCells)),
        values_(static_cast<size_t>(angles_) * cells_) {
    const Geometry& geometry = scan.geometry;
    const Range own = OwnViews(ranks, scan), rows = CentralRows(geometry);
    const int64_t skip = static_cast<int64_t>(geometry.views.size()) / (4 * kMaxCells) + 1;
    const int64_t first = DivideUp(own.begin, skip), views = DivideUp(own.end, skip) - first;
    const int64_t pixels = geometry.pixels_per_view();
    std::vector<double> counts(values_.size());
    std::vector<float> sums;
    if (views > 0) {
      sums = SumLines(scan.projections,
                      {{{static_cast<int>(views), geometry.columns, static_cast<int>(rows.size())}},
                       {skip * pixels, geometry.rows, 1},
                       (first * skip - own.begin) * pixels + rows.begin});
    }
    for (int64_t k = 0; k < views; ++k) {
      for (int n = 0; n < geometry.columns; n += geometry.columns / (8 * kMaxCells) + 1) {
        const ColumnRay ray(geometry, geometry.views[(first + k) * skip], n);
        const double heading = std::atan2(-ray.direction[0], ray.direction[1]);
        const auto angle = std::lround((heading / kPi + 2) * angles_) % (2L * angles_);
        const double place = (angle < angles_ ? ray.offset : -ray.offset) / field;
        if (!(std::abs(place) < 1)) continue;
        const int64_t i = angle % angles_ * cells_ + static_cast<int>((place + 1) / 2 * cells_);
        values_[i] += sums[k * geometry.columns + n];
        ++counts[i];
      }
    }
    ranks.Sum(values_.data(), static_cast<int64_t>(values_.size()));
    ranks.Sum(counts.data(), static_cast<int64_t>(counts.size()));
    for (int n = 0; n < cells_; ++n) {  // An empty cell gets the mean over the angles.
      double sum = 0, count = 0;
      for (size_t i = n; i < values_.size(); i += cells_) sum += values_[i], count += counts[i];
      for (size_t i = n; i < values_.size(); i += cells_) {
        values_[i] = counts[i] > 0 ? values_[i] / counts[i] : sum / std::max(count, 1.0);
      }
    }
  }

  bool SidesAreCovered() const {
    constexpr double kShadow = 0.05;
    std::vector<float> sides = Sides();
    return Quantile(sides, 0.25) > kShadow * *std::max_element(values_.begin(), values_.end());
  }

  // Whether the views rise from their sides at least half as fast as this cylinder's shadow. Air
  // that reads above 0 does not.
  bool RisesLike(double fields) const {
    constexpr int kInward = 2;
    const double middle = 0.5 * (cells_ - 1), radius = fields * cells_ / 2;
    const double rise = Chord(radius, middle - kInward) / Chord(radius, middle) - 1;
    return Sum(Sides(kInward)) > (1 + rise / 2) * Sum(Sides());
  }

  // Takes away the cylinder, so many fields wide, that explains the sides, and reconstructs the
  // rest. Returns a quantile of its voxels, which pores and grains hardly move. They are above 0 if
  // the cylinder is too wide, and so too light.
  double Rest(double fields, double share) const {
    const double middle = 0.5 * (cells_ - 1), radius = fields * cells_ / 2;
    const std::vector<float> sides = Sides();
    const double density = Sum(sides) / static_cast<double>(sides.size()) / Chord(radius, middle);

    std::vector<float> image(static_cast<size_t>(cells_) * cells_), inside;
    std::vector<double> filtered(cells_);
    for (int k = 0; k < angles_; ++k) {
      // The Hilbert transform of the slope is the ramp filter of a view with level continuations.
      filtered.assign(cells_, 0);
      for (int n = 0; n + 1 < cells_; ++n) {
        const double slope = values_[k * cells_ + n + 1] - values_[k * cells_ + n] -
                             density * (Chord(radius, n + 1 - middle) - Chord(radius, n - middle));
        for (int m = 0; m < cells_; ++m) filtered[m] += slope / (m - n - 0.5);
      }
      const double cosine = std::cos(kPi * k / angles_), sine = std::sin(kPi * k / angles_);
      for (int y = 0; y < cells_; ++y) {
        for (int x = 0; x < cells_; ++x) {
          const double place = middle + (x - middle) * cosine + (y - middle) * sine;
          const int n = std::clamp(static_cast<int>(place), 0, cells_ - 2);
          image[y * cells_ + x] +=
              static_cast<float>(filtered[n] + (place - n) * (filtered[n + 1] - filtered[n]));
        }
      }
    }
    constexpr int kPasses = 4;
    for (int k = 0; k < cells_; ++k) SmoothLine(kPasses, cells_, 1, &image[k * cells_]);
    for (int k = 0; k < cells_; ++k) SmoothLine(kPasses, cells_, cells_, &image[k]);
    for (int y = 0; y < cells_; ++y) {
      for (int x = 0; x < cells_; ++x) {
        if (std::hypot(x - middle, y - middle) < 0.9 * middle)
          inside.push_back(image[y * cells_ + x]);
      }
    }
    return Quantile(inside, share);
  }

 private:
  static constexpr int kMaxCells = 64;

  static double Sum(const std::vector<float>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
  }

  std::vector<float> Sides(int inward = 0) const {
    std::vector<float> sides;
    for (size_t i = 0; i < values_.size(); i += cells_) {
      sides.push_back(static_cast<float>(values_[i + inward]));
      sides.push_back(static_cast<float>(values_[i + cells_ - 1 - inward]));
    }
    return sides;
  }

  int cells_, angles_;
  std::vector<double> values_;  // [angle][cell]
};

// The length of a ray within the cylinder, but outside the grid.
double LengthOutside(const ColumnRay& ray, double radius, const Grid& grid) {
  const double chord = Chord(radius, ray.offset);
  const Point nearest = ray.offset * Point{ray.direction[1], -ray.direction[0], 0};
  double enter = -chord / 2, leave = chord / 2;
  for (int axis = 0; axis < 2; ++axis) {
    const double low = (CornerOf(grid, 0)[axis] - nearest[axis]) / ray.direction[axis];
    const double high = (CornerOf(grid, 7)[axis] - nearest[axis]) / ray.direction[axis];
    enter = std::fmax(enter, std::fmin(low, high));
    leave = std::fmin(leave, std::fmax(low, high));
  }
  return chord - std::max(leave - enter, 0.0);
}

}  // namespace

double SampleRadius(const Geometry& geometry, ArrayView<const float> projections,
                    const Ranks& ranks) {
  constexpr double kMinArc = 150 * kDegree, kMinFields = 1.02, kClearlyWide = 1.25,
                   kUsualFields = 3, kMaxFields = 6;
  constexpr int kMinCount = 16, kHalvings = 9;
  const Coverage coverage(geometry);
  if (coverage.range < kMinArc || geometry.columns < kMinCount ||
      geometry.views.size() < kMinCount) {
    return 0;
  }
  const View& view = geometry.views[0];
  const double first = ColumnRay(geometry, view, -0.5).offset;
  const double last = ColumnRay(geometry, view, geometry.columns - 0.5).offset;
  const auto [near, far] = std::minmax({std::abs(first), std::abs(last)});
  const double field = coverage.whole_turn ? far : near;
  if (first * last >= 0) return 0;
  const CoarseScan coarse({geometry, projections, {}}, ranks, field);
  if (!coarse.SidesAreCovered()) return 0;

  const double minimum = kMinFields * far / field;
  const double maximum = geometry.beam == Beam::kParallel  // The sample is clear of the source.
                             ? kMaxFields
                             : std::min(kMaxFields, 0.9 * Norm(Flat(view.source)) / field);
  if (minimum >= maximum) return 0;
  // What lies outside makes the voxels uneven. Of the widths that they allow, this takes the one
  // that is nearest to the usual.
  constexpr double kDoubt = 0.25;
  const double usual = std::clamp(kUsualFields, minimum, maximum);
  const bool narrower = coarse.Rest(usual, 0.5) > 0;
  double low = narrower ? minimum : usual, high = narrower ? usual : maximum;
  for (int k = 0; k < kHalvings; ++k) {
    const double middle = std::sqrt(low * high);
    (coarse.Rest(middle, narrower ? 0.5 - kDoubt : 0.5 + kDoubt) > 0 ? high : low) = middle;
  }
  return high > kClearlyWide || coarse.RisesLike(high) ? field * high : 0;
}

std::vector<float> FadingContinuation(int columns) {
  const int reach = columns / 4;
  std::vector<float> shares(columns + 2 * reach, 1);
  for (int k = 1; k <= reach; ++k) {
    shares[reach - k] = shares[reach + columns - 1 + k] =
        static_cast<float>(0.5 + 0.5 * std::cos(kPi * k / (reach + 1)));
  }
  return shares;
}

std::vector<float> Continuation(const Geometry& canonical, double sample_radius) {
  const int columns = canonical.columns;
  const View& view = canonical.views[0];
  // The filter takes each ray times its cosine.
  const auto shadow = [&](int column) {
    const ColumnRay ray(canonical, view, column);
    return Chord(sample_radius, ray.offset) * Dot(ray.direction, Unit(Flat(view.source)));
  };
  const int side = FarSide(canonical), outward = side == 0 ? -1 : 1;
  if (!(sample_radius > 0 && shadow(side) != 0)) return FadingContinuation(columns);
  int reach = 1;
  while (reach < 5 * columns && shadow(side + outward * reach) != 0) ++reach;
  // The nearer side goes further, unless the axis is so near it that the views have no weight
  // there.
  reach += columns / 4;

  std::vector<float> shares(columns + 2 * reach, 1);
  for (int k = 1; k <= reach; ++k) {
    shares[reach - k] = static_cast<float>(shadow(-k) / shadow(0));
    shares[reach + columns - 1 + k] =
        static_cast<float>(shadow(columns - 1 + k) / shadow(columns - 1));
  }
  return shares;
}

double SubtractSurroundings(const Ranks& ranks, Backend& host, CanonicalScan& canonical,
                            std::optional<double> given) {
  const Geometry& geometry = canonical.geometry;
  const double radius = canonical.sample_radius;
  const Range own = OwnViews(ranks, canonical);
  const int rows = geometry.rows, columns = geometry.columns, rim = columns / 64 + 1;
  const Placed values(canonical.projections.view(), host);
  const auto pixels = [&](int64_t v, int n) {
    return values.data() + ((v - own.begin) * columns + n) * rows;
  };

  // Each row's density comes from the sides, without the near one of an offset detector.
  const int far = FarSide(geometry), near = columns - 1 - far;
  const auto distance = [&](int n) {
    return std::abs(ColumnRay(geometry, geometry.views[0], n).offset);
  };
  const int sides = distance(near) > distance(far) / 2 ? 2 : 1;
  std::vector<double> densities(rows);
  std::vector<float> shadows;  // Of each view's sides, over all rows, for each length outside.
  const double share = 1 / (static_cast<double>(geometry.views.size()) * sides * rim);
  for (int64_t v = own.begin; v < own.end; ++v) {
    for (int side = 0; side < sides; ++side) {
      const int first = (side == 0 ? far : near) == 0 ? 0 : columns - rim;
      double shadow = 0, outside = 0;
      for (int n = first; n < first + rim; ++n) {
        const ColumnRay ray(geometry, geometry.views[v], n);
        const double chord = std::max(Chord(radius, ray.offset), 0.1 * radius);
        for (int m = 0; m < rows; ++m) {
          densities[m] += share * pixels(v, n)[m] / chord;
          shadow += pixels(v, n)[m];
        }
        outside += LengthOutside(ray, radius, geometry.grid);
      }
      if (outside > 0) shadows.push_back(static_cast<float>(shadow / outside));
    }
  }
  ranks.Sum(densities.data(), rows);
  // A flat sample is thinner than the cylinder in some views, which must not fall below 0.
  shadows = AllGather<float>(ranks, shadows);
  double total = 0;
  for (const double density : densities) total += density;
  const double scale =
      given.value_or(total > 0 ? std::clamp(Quantile(shadows, 0.02) / total, 0.0, 1.0) : 0);

  host.threads().For(own.size(), [&](int64_t k, int) {
    for (int n = 0; n < columns; ++n) {
      const ColumnRay ray(geometry, geometry.views[own.begin + k], n);
      const double length = scale * LengthOutside(ray, radius, geometry.grid);
      float* line = pixels(own.begin + k, n);
      for (int m = 0; m < rows; ++m) line[m] -= static_cast<float>(length * densities[m]);
    }
  });
  values.WriteBack();
  // What is left fills the grid, as a cylinder of the same area would.
  const Point extent = CornerOf(geometry.grid, 7) - CornerOf(geometry.grid, 0);
  canonical.sample_radius = std::min(radius, std::sqrt(extent[0] * extent[1] / kPi));
  return scale;
}

}  // namespace piazzi::internal
