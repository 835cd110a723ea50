#include "problems/tomography/preprocessing/centre.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/guard.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/preprocessing/lines.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int kMinReach = 4;  // Columns on each side of the axis that are compared.

// The sinogram of the orbit's plane, by rising angle. It is smoothed along the detector, since
// interpolation would otherwise hide most noise half way between pixels, and draw the answer there.
struct Sinogram {
  Sinogram(const Geometry& geometry, const Permutation& layout, const float* projections,
           ThreadPool& threads)
      : coverage(geometry), columns(geometry.columns), curved(geometry.curved) {
    const View& view = geometry.views[0];
    if (geometry.beam != Beam::kParallel) {
      const Point inward = -1 * Unit(Flat(view.source));
      fan_step = Cross(view.column_step, inward)[2] / Dot(view.centre - view.source, inward);
    }
    std::vector<int> views;
    for (const int v : coverage.order) {
      if (!angles.empty() && coverage.angles[v] < angles.back() + 1e-6) continue;
      angles.push_back(coverage.angles[v]);
      views.push_back(v);
    }
    if (coverage.whole_turn) {
      angles.push_back(angles[0] + 2 * kPi);
      views.push_back(views[0]);
    }
    // Only the two ends of a half turn face each other.
    const double fan = 2 * std::abs(FanAngle(columns / 2.0));
    const double overlap = span() - kPi + fan + 2 * kMaxGap + 8 * step();
    const Range rows = CentralRows(geometry);
    lines.resize(views.size());
    noise.resize(views.size());
    threads.For(static_cast<int64_t>(views.size()), [&](int64_t k, int) {
      if (std::min(angles[k] - angles.front(), angles.back() - angles[k]) > overlap) return;
      lines[k].resize(columns);
      for (int64_t m = rows.begin; m < rows.end; ++m) {
        const float* pixels =
            projections + layout.offset + views[k] * layout.stride[0] + m * layout.stride[2];
        for (int n = 0; n < columns; ++n) lines[k][n] += pixels[n * layout.stride[1]];
      }
      Smooth(k);
    });
  }

  void Smooth(int64_t k) {
    constexpr double kVarianceLeft = 924.0 / 4096;  // By three passes.
    for (int first = 0; first < columns; first += kNoiseColumns) {
      const int count = std::min(kNoiseColumns, columns);
      const double deviation = Roughness(&lines[k][std::min(first, columns - count)], count);
      noise[k].push_back(static_cast<float>(kVarianceLeft * deviation * deviation));
    }
    SmoothLine(3, columns, 1, lines[k].data());
  }

  // Twice takes the mean within `reach` columns.
  void Blur(int reach) {
    std::vector<double> sums(columns + 1);
    for (std::vector<float>& line : lines) {
      for (int pass = 0; pass < 2 && !line.empty(); ++pass) {
        for (int n = 0; n < columns; ++n) sums[n + 1] = sums[n] + line[n];
        for (int n = 0; n < columns; ++n) {
          const int half = std::min({reach, n, columns - 1 - n});
          line[n] = static_cast<float>((sums[n + half + 1] - sums[n - half]) / (2 * half + 1));
        }
      }
    }
    margin = 2 * reach;
  }

  double FanAngle(double n) const { return curved ? n * fan_step : std::atan(n * fan_step); }
  double span() const { return angles.back() - angles.front(); }
  double step() const { return span() / static_cast<double>(angles.size()); }

  float At(int line, double column) const {
    const int n = std::clamp(static_cast<int>(column), 0, columns - 2);
    return lines[line][n] + static_cast<float>(column - n) * (lines[line][n + 1] - lines[line][n]);
  }

  static constexpr int kNoiseColumns = 64;
  static constexpr double kMaxGap = 10.5 * kDegree;  // By which an arc may miss a half turn.

  Coverage coverage;
  int columns;
  bool curved;
  int margin = 0;       // Columns at each side that Blur() could not treat like the others.
  double fan_step = 0;  // The tangent of the angle between the central ray and the next.
  std::vector<double> angles;
  std::vector<std::vector<float>> lines;
  std::vector<std::vector<float>> noise;  // Its variance, for each line and group of columns.
};

// Pairs each ray with the one that is opposed to it, or that lacks `shortfall` radians of that.
class OpposedRays {
 public:
  OpposedRays(const Sinogram& sinogram, double shortfall)
      : sinogram_(sinogram), half_(sinogram.columns / 2) {
    constexpr size_t kMaxViews = 256;
    std::vector<double> turns;
    for (int n = -half_; n <= half_; ++n) {
      turns.push_back(kPi - 2 * sinogram.FanAngle(n) - shortfall);
    }
    const double minimum = std::min(turns.front(), turns.back());
    size_t count = 0;
    while (count < sinogram.angles.size() && Locate(sinogram.angles[count] + minimum).line >= 0) {
      ++count;
    }
    for (size_t k = 0; k < count; k += count / kMaxViews + 1) {
      Pairing& view = views_.emplace_back(Pairing{static_cast<int>(k), {}});
      for (size_t n = 0; n < turns.size(); ++n) {
        view.places.push_back(n > 0 && turns[n] == turns[n - 1]
                                  ? view.places.back()
                                  : Locate(sinogram.angles[k] + turns[n]));
      }
    }
  }

  double Reach(double centre) const {
    return std::min(centre, sinogram_.columns - 1 - centre) - sinogram_.margin;
  }

  // The column near this one about which the rays agree best. It walks downhill in finer and finer
  // steps, and compares the same number of columns at each place that it chooses between.
  CentreEstimate Refine(double column) const {
    constexpr int kSamples = 1 << 16;
    for (double step = 1; step > 0.01; step /= 2) {
      for (int moves = 0; moves < sinogram_.columns / 8; ++moves) {
        const auto reach = static_cast<int>(Reach(column) - step);
        if (reach < kMinReach - 1) break;
        const auto share = [&](double centre) {
          const Sums sums = Compare(centre, reach, 1, kSamples);
          return sums.variation > 0 ? sums.difference / sums.variation : 1;
        };
        const double before = share(column - step), after = share(column + step);
        if (std::min(before, after) >= share(column)) break;
        column += before < after ? -step : step;
        if (step < 1) break;
      }
    }
    return {column, Mismatch(column, 1, kSamples)};
  }

  // The share of the views' variation in which opposed rays differ, beyond what noise surely
  // explains. It compares every `stride`th column, and about so many `samples`.
  double Mismatch(double centre, int stride, int samples) const {
    const Sums sums = Compare(centre, static_cast<int>(Reach(centre)), stride, samples);
    if (sums.count < 16 || sums.variation <= 1e-10 * sums.square) return 1;
    const double noise = sums.noise * std::max(0.8 - 8 / std::sqrt(sums.count), 0.0);
    const double difference = std::max(sums.difference, sums.noise) - noise;
    return difference / std::max(sums.variation - noise, difference);
  }

 private:
  // The line before an angle, and how far it is on to the next.
  struct Place {
    int line = -1;
    float share = 0;
  };
  struct Pairing {
    int line;
    std::vector<Place> places;  // For each column, counted from the axis.
  };
  struct Sums {
    double count = 0, square = 0, variation = 0, difference = 0, noise = 0;
  };

  Place Locate(double angle) const {
    const std::vector<double>& angles = sinogram_.angles;
    if (sinogram_.coverage.whole_turn && angle > angles.back()) angle -= 2 * kPi;
    if (angle > angles.back() + 1e-6) return {};
    const auto line =
        std::upper_bound(angles.begin() + 1, angles.end() - 1, angle) - angles.begin() - 1;
    if (sinogram_.lines[line].empty() || sinogram_.lines[line + 1].empty()) return {};
    return {static_cast<int>(line),
            static_cast<float>((angle - angles[line]) / (angles[line + 1] - angles[line]))};
  }

  // Each view's mean is left out, since the beam may have changed before the opposed one was taken.
  Sums Compare(double centre, int reach, int stride, int samples) const {
    Sums sums;
    const size_t skip = views_.size() * (2 * reach / stride + 1) / samples + 1;
    for (size_t k = 0; k < views_.size(); k += skip) {
      const Pairing& view = views_[k];
      const std::vector<float>& noise = sinogram_.noise[view.line];
      double count = 0, own_sum = 0, opposed_sum = 0, square = 0, product = 0;
      for (int n = -reach; n <= reach; n += stride) {
        const auto [line, share] = view.places[half_ + n];
        if (line < 0) continue;
        const double own = sinogram_.At(view.line, centre + n);
        const double opposed = (1 - share) * sinogram_.At(line, centre - n) +
                               share * sinogram_.At(line + 1, centre - n);
        ++count;
        own_sum += own;
        opposed_sum += opposed;
        square += own * own + opposed * opposed;
        product += own * opposed;
        sums.noise += 2 * noise[static_cast<int>(centre + n) / Sinogram::kNoiseColumns];
      }
      if (count == 0) continue;
      const double variation = square - (own_sum * own_sum + opposed_sum * opposed_sum) / count;
      sums.count += count;
      sums.square += square;
      sums.variation += variation;
      sums.difference += variation - 2 * (product - own_sum * opposed_sum / count);
    }
    return sums;
  }

  const Sinogram& sinogram_;
  int half_;
  std::vector<Pairing> views_;
};

// Tries every column, and refines the few best. A narrow overlap may agree by chance, above all if
// only the ends of a half turn are compared, so it counts for less.
std::optional<CentreEstimate> Search(const Sinogram& sinogram, const OpposedRays& rays,
                                     ThreadPool& threads) {
  constexpr int kCandidates = 4, kSamples = 1 << 12;
  const int columns = sinogram.columns;
  const bool many_pairs = sinogram.span() > 1.5 * kPi;
  const int margin = many_pairs ? kMinReach : std::max(kMinReach, columns / 25);
  const double narrow = many_pairs ? 16 : std::max(16, columns / 4);
  const auto evidence = [&](const CentreEstimate& estimate) {
    const double reach = rays.Reach(estimate.column);
    return -std::log(std::max(estimate.mismatch, 1e-4)) * reach / (reach + narrow);
  };
  std::vector<double> evidences(columns);
  threads.For(columns - 2 * margin, [&](int64_t k, int) {
    const auto column = static_cast<double>(margin + k);
    const int stride = static_cast<int>(rays.Reach(column)) / 128 + 1;
    evidences[margin + k] =
        evidence({column, rays.Mismatch(column, many_pairs ? stride : 1, kSamples)});
  });
  std::vector<CentreEstimate> candidates;
  for (int n = margin; n < columns - margin; ++n) {
    if (evidences[n] > evidences[n - 1] && evidences[n] >= evidences[n + 1]) {
      candidates.push_back({static_cast<double>(n)});
    }
  }
  std::stable_sort(candidates.begin(), candidates.end(), [&](const auto& a, const auto& b) {
    return evidences[static_cast<int>(a.column)] > evidences[static_cast<int>(b.column)];
  });
  if (candidates.empty()) return std::nullopt;
  candidates.resize(std::min<size_t>(candidates.size(), kCandidates));
  threads.For(static_cast<int64_t>(candidates.size()),
              [&](int64_t k, int) { candidates[k] = rays.Refine(candidates[k].column); });
  const CentreEstimate best =
      *std::max_element(candidates.begin(), candidates.end(),
                        [&](const auto& a, const auto& b) { return evidence(a) < evidence(b); });
  if (best.mismatch > (rays.Reach(best.column) < 48 ? 0.3 : 0.5)) return std::nullopt;
  for (const CentreEstimate& rival : candidates) {
    const bool apart = std::abs(rival.column - best.column) > columns / 16.0;
    if (apart && evidence(rival) > 0.7 * evidence(best)) return std::nullopt;
  }
  return best;
}

// Views that lack an angle of being opposed see the sample shifted in proportion to that angle. So
// the best column is found for wider gaps too, and a line through them is followed to no gap. Each
// depth has a shift of its own, and they give one mean only in views that are blurred to match.
std::optional<double> CloseGap(Sinogram sinogram, double gap, double column) {
  const double spacing = std::max(gap / 2, sinogram.step());
  const double shift = sinogram.columns * (gap + 2 * spacing) / 4;
  sinogram.Blur(static_cast<int>(
      std::min({shift, sinogram.columns / 16.0, column / 6, (sinogram.columns - column) / 6})));
  std::array<double, 3> found = {};
  for (int k = 0; k < 3; ++k) {
    column = OpposedRays(sinogram, gap + k * spacing).Refine(column).column;
    found[k] = column;
  }
  const double steps = 1 + gap / spacing;  // From the middle gap to none.
  if (steps * std::abs(found[0] - 2 * found[1] + found[2]) > sinogram.columns / 64.0) return {};
  return (found[0] + found[1] + found[2]) / 3 - steps * (found[2] - found[0]) / 2;
}

}  // namespace

bool MayShowAxis(const Geometry& geometry) {
  const Coverage coverage(geometry);
  return !coverage.helical && coverage.range > kPi - Sinogram::kMaxGap;
}

Range CentralRows(const Geometry& canonical) {
  if (canonical.beam != Beam::kCone) return {0, canonical.rows};
  const View& view = canonical.views[0];
  const double row = ShadowOf(canonical, view, {0, 0, view.source[2]})[1];
  const double reach = 1 + canonical.rows / 32.0;
  const auto within = [&](double place) {
    // A source on the axis gives NaN.
    return static_cast<int64_t>(std::fmin(std::fmax(std::round(place), 0), canonical.rows - 1));
  };
  return {within(row - reach), within(row + reach) + 1};
}

std::optional<CentreEstimate> FindCentre(const Geometry& geometry, const float* projections,
                                         ThreadPool& threads) {
  const CanonicalFrame frame(geometry);
  const Geometry canonical = frame.ToCanonical(geometry);
  if (canonical.columns < 4 * kMinReach || canonical.views.size() < 3) return std::nullopt;
  Sinogram sinogram(canonical, frame.ProjectionsToCanonical(geometry, 1), projections, threads);
  if (sinogram.angles.size() < 3 || sinogram.coverage.helical) return std::nullopt;
  // The outer rays of a fan are opposed even on an arc that is well short of a half turn.
  double gap = kPi - sinogram.span();
  if (gap < 1e-6 || gap > Sinogram::kMaxGap) gap = 0;
  std::optional<CentreEstimate> estimate = Search(sinogram, OpposedRays(sinogram, gap), threads);
  if (!estimate || gap == 0) return estimate;
  // Across a wide gap, a small part of one view can look like the other by chance.
  const double off_middle = std::abs(estimate->column / canonical.columns - 0.5);
  if (gap > Sinogram::kMaxGap / 2 && off_middle > 0.2) return std::nullopt;
  const std::optional<double> column = CloseGap(std::move(sinogram), gap, estimate->column);
  if (!column) return std::nullopt;
  return CentreEstimate{*column, estimate->mismatch};
}

void SetCentreColumn(Geometry& geometry, double column) {
  const double shift = MeasureAlignment(geometry).centre_column - column;
  for (View& view : geometry.views) SlideDetector(geometry.curved, shift, view);
}

}  // namespace piazzi::internal

namespace piazzi::tomography {

Alignment MeasureAlignment(const Geometry& geometry) {
  Alignment alignment;
  const auto count = static_cast<double>(geometry.views.size());
  double centre_row = 0;
  for (const View& view : geometry.views) {
    const double height = geometry.beam == Beam::kCone ? view.source[2] : 0;
    const auto& shadow = alignment.shifts.emplace_back(ShadowOf(geometry, view, {0, 0, height}));
    alignment.centre_column += shadow[0] / count;
    centre_row += shadow[1] / count;
    const double up = Unit(view.row_step)[2], across = Unit(view.column_step)[2];
    if (std::abs(up) > std::abs(across)) alignment.tilt += std::atan(across / up) / count;
  }
  for (auto& shift : alignment.shifts) {
    shift = {shift[0] - alignment.centre_column, shift[1] - centre_row};
  }
  return alignment;
}

Result<double> FindCentre(const Geometry& geometry, Span<const float> projections,
                          Context context) {
  PIAZZI_RETURN_IF_ERROR(Check(geometry));
  if (projections.size() != geometry.pixel_count()) {
    return InvalidInput("the number of projections' values is not that of the geometry's pixels");
  }
  if (!std::all_of(projections.begin(), projections.end(),
                   [](float x) { return std::isfinite(x); })) {
    return InvalidInput("the projections hold a value that is not finite");
  }
  return internal::Guard([&]() -> Result<double> {
    const auto centre =
        internal::FindCentre(geometry, projections.data(), context.host().threads());
    if (!centre) return InvalidInput("no opposed rays show where the axis is");
    return centre->column;
  });
}

}  // namespace piazzi::tomography
