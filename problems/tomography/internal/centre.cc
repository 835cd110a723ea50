#include "piazzi/problems/tomography/internal/centre.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "piazzi/problems/tomography/internal/coverage.h"
#include "piazzi/problems/tomography/internal/frame.h"
#include "piazzi/problems/tomography/internal/lines.h"
#include "piazzi/problems/tomography/internal/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// The sinogram of the orbit's plane. It is smoothed along the detector, since interpolation would
// otherwise hide most noise half way between pixels, and draw the answer there.
class Sinogram {
 public:
  Sinogram(const Geometry& geometry, const Permutation& layout, const float* projections)
      : coverage_(geometry), columns_(geometry.columns) {
    const View& view = geometry.views[0];
    const Range rows = CentralRows(geometry);
    if (geometry.beam != Beam::kParallel) {
      const Point inward = -1 * Unit(Flat(view.source));
      fan_step_ = Cross(view.column_step, inward)[2] / Dot(view.centre - view.source, inward);
    }
    for (const int v : coverage_.order) {
      if (!angles_.empty() && coverage_.angles[v] < angles_.back() + 1e-6) continue;
      angles_.push_back(coverage_.angles[v]);
      std::vector<float>& line = lines_.emplace_back(columns_);
      for (int n = 0; n < columns_; ++n) {
        const float* pixels =
            projections + layout.offset + v * layout.stride[0] + n * layout.stride[1];
        for (int64_t m = rows.begin; m < rows.end; ++m) line[n] += pixels[m * layout.stride[2]];
      }
      SmoothLine(3, columns_, 1, line.data());
    }
    if (coverage_.whole_turn) {
      angles_.push_back(angles_[0] + 2 * kPi);
      lines_.push_back(lines_[0]);
    }
    const double fan = 2 * std::atan(std::abs(fan_step_) * columns_ / 2);
    for (size_t k = 0; k < angles_.size() && angles_.size() > 2 && !coverage_.helical; ++k) {
      const double opposed = angles_[k] + kPi;
      if (Locate(opposed) || Locate(opposed - fan) || Locate(opposed + fan)) paired_.push_back(k);
    }
  }

  // Of at most about `views` views, at every `stride`th column.
  double Mismatch(double centre, size_t views, int stride) const {
    double count = 0, sum = 0, square = 0, difference = 0;
    const double reach = std::min(centre, columns_ - 1 - centre);
    for (int n = -static_cast<int>(reach); n <= reach; n += stride) {
      const double turn = kPi - 2 * std::atan(n * fan_step_);
      for (size_t k = 0; k < paired_.size(); k += paired_.size() / views + 1) {
        const auto place = Locate(angles_[paired_[k]] + turn);
        if (!place) continue;
        const auto [line, share] = *place;
        const double own = At(paired_[k], centre + n);
        const double opposed =
            (1 - share) * At(line, centre - n) + share * At(line + 1, centre - n);
        count += 2;
        sum += own + opposed;
        square += own * own + opposed * opposed;
        difference += (own - opposed) * (own - opposed);
      }
    }
    constexpr double kLeastSamples = 32;
    const double variation = square - sum * sum / std::max(count, 1.0);
    return count >= kLeastSamples && variation > 1e-9 * square ? difference / variation : 1;
  }

 private:
  // The line before an angle, and how far it is on to the next: up to a step beyond either end.
  std::optional<std::pair<size_t, double>> Locate(double angle) const {
    constexpr double kBeyond = 1.05;
    const double middle = (angles_.front() + angles_.back()) / 2;
    angle = middle + std::remainder(angle - middle, 2 * kPi);
    const size_t line =
        std::upper_bound(angles_.begin() + 1, angles_.end() - 1, angle) - angles_.begin() - 1;
    const double share = (angle - angles_[line]) / (angles_[line + 1] - angles_[line]);
    if (share < -kBeyond || share > 1 + kBeyond) return std::nullopt;
    return std::pair(line, share);
  }

  double At(size_t line, double column) const {
    const int n = std::clamp(static_cast<int>(column), 0, columns_ - 2);
    return lines_[line][n] + (column - n) * (lines_[line][n + 1] - lines_[line][n]);
  }

  Coverage coverage_;
  int columns_;
  double fan_step_ = 0;  // The tangent of the angle between the central ray and the next.
  std::vector<double> angles_;
  std::vector<std::vector<float>> lines_;
  std::vector<size_t> paired_;  // The lines that may have opposed rays.
};

}  // namespace

Range CentralRows(const Geometry& upright) {
  if (upright.beam != Beam::kCone) return {0, upright.rows};
  const View& view = upright.views[0];
  const double row = ShadowOf(upright, view, {0, 0, view.source[2]})[1];
  const double reach = 1 + upright.rows / 32.0;
  const auto within = [&](double place) {
    return static_cast<int64_t>(std::clamp<double>(std::round(place), 0, upright.rows - 1));
  };
  return {within(row - reach), within(row + reach) + 1};
}

std::optional<CentreEstimate> FindCentre(const Geometry& geometry, const float* projections,
                                         ThreadPool& threads) {
  const Frame frame(geometry);
  const Geometry upright = frame.ToUpright(geometry);
  constexpr double kWorstMismatch = 0.25;
  const int columns = upright.columns;
  if (columns < 8) return std::nullopt;
  const Sinogram sinogram(upright, frame.ProjectionsToUpright(geometry, 1), projections);
  const auto best = [&](double first, double last, double step, size_t views, int stride) {
    std::vector<double> mismatches(static_cast<size_t>((last - first) / step) + 1);
    threads.For(static_cast<int64_t>(mismatches.size()), [&](int64_t k, int) {
      mismatches[k] = sinogram.Mismatch(first + static_cast<double>(k) * step, views, stride);
    });
    const auto least = std::min_element(mismatches.begin(), mismatches.end());
    return CentreEstimate{first + static_cast<double>(least - mismatches.begin()) * step, *least};
  };
  CentreEstimate estimate = best(0.04 * columns, 0.96 * columns - 1, 1, 16, columns / 256 + 1);
  estimate = best(estimate.column - 2, estimate.column + 2, 0.25, 256, 1);
  estimate = best(estimate.column - 0.25, estimate.column + 0.25, 0.02, 256, 1);
  if (estimate.mismatch > kWorstMismatch) return std::nullopt;
  return estimate;
}

void SetCentreColumn(Geometry& geometry, double column) {
  const double shift = MeasureAlignment(geometry).centre_column - column;
  for (View& view : geometry.views) view.centre = view.centre + shift * view.column_step;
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

}  // namespace piazzi::tomography
