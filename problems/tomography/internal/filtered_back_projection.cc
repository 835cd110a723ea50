// FBP and FDK for any arc about the z axis. Where a line is measured twice, smooth windows over the
// arc and over the detector share it between its two rays (Noo and others, 2002). That one rule
// serves whole turns, short scans and offset detectors.
#include <algorithm>
#include <cmath>

#include "piazzi/problems/tomography/internal/coverage.h"
#include "piazzi/problems/tomography/internal/fourier.h"
#include "piazzi/problems/tomography/internal/methods.h"
#include "piazzi/problems/tomography/internal/points.h"
#include "piazzi/problems/tomography/internal/slab_operator.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// 0 outside [low, high], and rising smoothly to 1 within `taper` of both ends.
double Window(double x, double low, double high, double taper) {
  const auto rise = [&](double distance) {
    const double sine = std::sin(kPi / 2 * std::clamp(distance / taper, 0.0, 1.0));
    return sine * sine;
  };
  return rise(x - low) * rise(high - x);
}

// The share of its line that each column of a view carries.
std::vector<double> Redundancy(const Geometry& geometry, const Coverage& coverage, int v) {
  const View& view = geometry.views[v];
  const auto pixel = [&](double n) {
    return PixelAt(geometry, view, n, 0.5 * (geometry.rows - 1));
  };
  const auto ray = [&](double n) { return Unit(Flat(RayThrough(geometry.beam, view, pixel(n)))); };
  const auto distance = [&](double n) { return Cross(pixel(n), ray(n))[2]; };
  const auto [low, high] = std::minmax({distance(-0.5), distance(geometry.columns - 0.5)});
  const double side_taper =
      std::max(std::min({-low, high, std::abs(low + high)}), 1e-3 * (high - low));
  const double arc_taper = std::clamp(coverage.range - kPi, 1e-3, 30 * kDegree);
  const auto window = [&, low = low, high = high](double angle, double offset) {
    const double arc = coverage.whole_turn ? 1
                                           : Window(coverage.Wrap(angle), coverage.start,
                                                    coverage.start + coverage.range, arc_taper);
    return arc * Window(offset, low, high, side_taper);
  };
  std::vector<double> shares(geometry.columns);
  for (int n = 0; n < geometry.columns; ++n) {
    const double heading = std::atan2(-ray(n)[0], ray(n)[1]);
    const double own = window(coverage.angles[v], distance(n));
    const double opposed = window(2 * heading + kPi - coverage.angles[v], -distance(n));
    shares[n] = opposed > 0 ? own / (own + opposed) : 1;
  }
  return shares;
}

// The band-limited ramp is made in space, which gets its mean right.
std::vector<float> RampResponse(int length, Filter filter) {
  Fourier::Line kernel(length);
  kernel[0] = 0.25F;
  for (int n = 1; n <= length / 2; n += 2) {
    kernel[n] = kernel[length - n] = static_cast<float>(-1 / (kPi * kPi * n * n));
  }
  Fourier(length).Forward(kernel);
  std::vector<float> response(length);
  for (int k = 0; k < length; ++k) {
    const double phase = kPi * std::min(k, length - k) / length;
    double window = 1;
    if (filter == Filter::kHann) window = std::cos(phase) * std::cos(phase);
    if (filter == Filter::kSheppLogan && k != 0) window = std::sin(phase) / phase;
    response[k] = static_cast<float>(kernel[k].real() * window / length);
  }
  return response;
}

// Filtered projections have tails beyond the detector, which the grid's shadow may reach.
class RampFilter {
 public:
  // The scan may be some rows and slices of the whole.
  RampFilter(const Scan& scan, const Geometry& whole, Filter filter)
      : scan_(scan), whole_(whole), coverage_(scan.geometry), widened_(scan.geometry) {
    const int columns = scan.geometry.columns;
    double first = 0, last = columns - 1;
    for (const View& view : whole.views) {
      for (int corner = 0; corner < 4; ++corner) {
        const double column = ShadowOf(whole, view, CornerOf(whole.grid, corner))[0];
        first = std::min(first, column);
        last = std::max(last, column);
      }
    }
    before_ = static_cast<int>(std::min<double>(std::ceil(-first), columns));
    const int after = static_cast<int>(std::min<double>(std::ceil(last - (columns - 1)), columns));
    widened_.columns += before_ + after;
    for (View& view : widened_.views) {
      view.centre = view.centre + 0.5 * (after - before_) * view.column_step;
    }
    for (int n = 1; n <= columns / 4; ++n) {
      fade_.push_back(static_cast<float>(1 - Window(n, 0, HUGE_VAL, columns / 4.0)));
    }
    const int reach = columns + std::max(before_, after) + columns / 4;
    response_ = RampResponse(Fourier::FastLength(2 * reach), filter);
  }

  const Geometry& widened() const { return widened_; }
  bool helical() const { return coverage_.helical; }

  // Two rows go through each transform, as its real and imaginary parts.
  void Apply(int v, float* filtered) const {
    const Geometry& geometry = scan_.geometry;
    const int columns = geometry.columns, rows = geometry.rows;
    const auto length = static_cast<int>(response_.size());
    const float* image = &scan_.projections[v * geometry.pixels_per_view()];
    const std::vector<double> shares = Redundancy(whole_, coverage_, v);
    const View& view = geometry.views[v];
    const Point normal = Unit(Cross(view.column_step, {0, 0, 1})), radius = Flat(view.source);
    const bool parallel = geometry.beam == Beam::kParallel;
    const double depth = parallel ? Norm(view.source) : Dot(view.centre - view.source, normal);
    const double scale = coverage_.widths[v] / (std::abs(depth) * Norm(view.column_step));
    const auto weighted = [&](int n, int m) {
      const Point ray = RayThrough(geometry.beam, view, PixelAt(geometry, view, n, m));
      const double speed = parallel ? Norm(radius) : std::abs(Dot(radius, ray)) / Norm(ray);
      return static_cast<float>(scale * shares[n] * speed * image[int64_t{n} * rows + m]);
    };

    Fourier fourier(length);
    Fourier::Line line;
    for (int m = 0; m < rows; m += 2) {
      const bool pair = m + 1 < rows;
      line.assign(length, 0);
      for (int n = 0; n < columns; ++n) line[n] = {weighted(n, m), pair ? weighted(n, m + 1) : 0};
      // A truncated object fades out, since a step would leave a bright rim.
      for (size_t k = 0; k < fade_.size(); ++k) {
        line[columns + k] = fade_[k] * line[columns - 1];
        line[length - 1 - k] = fade_[k] * line[0];
      }
      fourier.Forward(line);
      for (int k = 0; k < length; ++k) line[k] *= response_[k];
      fourier.Backward(line);
      for (int n = 0; n < widened_.columns; ++n) {
        const std::complex<float> value = line[n - before_ + (n < before_ ? length : 0)];
        filtered[int64_t{n} * rows + m] = value.real();
        if (pair) filtered[int64_t{n} * rows + m + 1] = value.imag();
      }
    }
  }

 private:
  const Scan& scan_;
  const Geometry& whole_;
  Coverage coverage_;
  Geometry widened_;
  int before_ = 0;
  std::vector<float> fade_, response_;
};

}  // namespace

std::vector<float> FilteredBackProjection(const ReconstructionTask& task) {
  const RampFilter filter(task.scan, task.slabs.Whole(task.scan.geometry), task.options.filter);
  if (filter.helical()) {
    throw Failure(
        InvalidInput("FBP needs a circular orbit, and this source rises: choose least "
                     "squares or another iterative method"));
  }
  const Geometry& geometry = filter.widened();
  Workspace workspace(task.context, task.options.device, SizesOf(geometry),
                      {kFloatBytes * (geometry.grid.count() + geometry.pixel_count())}, task.slabs);
  Backend& home = workspace.home();
  Array<float> filtered(home, geometry.pixel_count()), volume(home, geometry.grid.count());
  std::vector<float> on_host(home.is_gpu() ? filtered.size() : 0);
  float* target = home.is_gpu() ? on_host.data() : filtered.data();
  home.threads().For(static_cast<int64_t>(geometry.views.size()), [&](int64_t v, int) {
    filter.Apply(static_cast<int>(v), target + v * geometry.pixels_per_view());
  });
  if (home.is_gpu()) filtered.Upload(target);
  SlabOperator matrix(workspace, geometry);
  matrix.Back(matrix.all_views(), filtered.data(), volume.data(), BackWeights::kFiltered);
  workspace.Describe(task.summary);
  task.summary.message = "filtered back-projection takes no iterations";
  return volume.ToVector();
}

}  // namespace piazzi::internal
