// FBP and FDK for any arc about the z axis. Where a line is measured twice, smooth windows over the
// arc and over the detector share it between its two rays (Noo and others, 2002). That one rule
// serves whole turns, short scans and offset detectors.
#include <algorithm>
#include <cmath>

#include "kernels/imaging/ramp_kernels.h"
#include "problems/tomography/distributed/slab_operator.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/fourier.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/preprocessing/wide_sample.h"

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

// The share of its line that each column of a view carries. A detector that is set aside by less
// than `slack` of its width counts as centred, so that both its continuations carry equal shares.
std::vector<double> Redundancy(const Geometry& geometry, const Coverage& coverage, int v,
                               double slack) {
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
    return std::abs(low + high) < 2 * slack * (high - low)
               ? arc
               : arc * Window(offset, low, high, side_taper);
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
  RampFilter(const CanonicalScan& scan, const Geometry& whole, Filter filter)
      : scan_(scan),
        whole_(whole),
        coverage_(scan.geometry),
        widened_(scan.geometry),
        continuation_(Continuation(whole, scan.sample_radius)),
        fade_((static_cast<int>(continuation_.size()) - whole.columns) / 2) {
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
    const int reach = columns + std::max(before_, after) + fade_;
    response_ = RampResponse(Fourier::FastLength(2 * reach), filter);
  }

  const Geometry& widened() const { return widened_; }

  int64_t GpuScratchBytes() const {
    const RampBatch batch = Batch();
    const int64_t floats = int64_t{batch.rows} * (batch.columns + batch.inputs()) + batch.columns;
    return batch.views * (kFloatBytes * floats + int64_t{sizeof(RayCosines)}) +
           kFloatBytes * (batch.tap_count() + batch.inputs());
  }

  void Apply(Backend& backend, float* filtered) const {
    if (backend.is_gpu()) return ApplyOnGpu(backend, filtered);
    const Placed projections(scan_.projections.view(), backend);
    backend.threads().For(views(), [&](int64_t v, int) {
      ApplyToView(static_cast<int>(v), projections.data() + v * scan_.geometry.pixels_per_view(),
                  filtered + v * widened_.pixels_per_view());
    });
  }

 private:
  int64_t views() const { return static_cast<int64_t>(widened_.views.size()); }

  // A pixel's weight is the scale of its column, times its cosine.
  RayCosines Weigh(int v, float* scales) const {
    const Geometry& geometry = scan_.geometry;
    const View& view = geometry.views[v];
    const Point normal = Unit(Cross(view.column_step, {0, 0, 1})), radius = Flat(view.source);
    const bool parallel = geometry.beam == Beam::kParallel;
    const double depth = Dot(view.centre - view.source, normal);
    // Back-projection spreads a leaning detector's pixel over its larger shadow on an aligned one.
    const Point central = RayThrough(geometry.beam, view, view.centre);
    const double shadow =
        std::abs(Dot(Unit(Cross(view.column_step, view.row_step)), central) / Dot(normal, central));
    const double scale = shadow * coverage_.widths[v] / Norm(view.column_step) *
                         (parallel ? 1 : Norm(radius) / std::abs(depth));
    const std::vector<double> shares =
        Redundancy(whole_, coverage_, v, scan_.sample_radius > 0 ? 0.05 : 0);
    for (int n = 0; n < geometry.columns; ++n) scales[n] = static_cast<float>(scale * shares[n]);

    const auto ray = [&](int n, int m) {
      return RayThrough(geometry.beam, view, PixelAt(geometry, view, n, m));
    };
    RayCosines cosines = {};
    const auto set = [unit = Norm(ray(0, 0))](const Point& step, float* target) {
      for (int k = 0; k < 3; ++k) target[k] = static_cast<float>(step[k] / unit);
    };
    set(ray(0, 0), cosines.first);
    set(ray(1, 0) - ray(0, 0), cosines.per_column);
    set(ray(0, 1) - ray(0, 0), cosines.per_row);
    for (int k = 0; k < 2; ++k) cosines.inward[k] = static_cast<float>(-Unit(radius)[k]);
    return cosines;
  }

  // Two rows go through each transform, as its real and imaginary parts.
  void ApplyToView(int v, const float* image, float* filtered) const {
    const int columns = scan_.geometry.columns, rows = scan_.geometry.rows;
    const auto length = static_cast<int>(response_.size());
    std::vector<float> scales(columns);
    const RayCosines cosines = Weigh(v, scales.data());
    const auto weighted = [&](int n, int m) {
      return m < rows ? scales[n] * cosines.At(n, m) * image[int64_t{n} * rows + m] : 0;
    };

    Fourier fourier(length);
    Fourier::Line line;
    for (int m = 0; m < rows; m += 2) {
      line.assign(length, 0);
      for (int n = 0; n < columns; ++n) line[n] = {weighted(n, m), weighted(n, m + 1)};
      for (int k = 1; k <= fade_; ++k) {
        line[columns - 1 + k] = continuation_[fade_ + columns - 1 + k] * line[columns - 1];
        line[length - k] = continuation_[fade_ - k] * line[0];
      }
      fourier.Forward(line);
      for (int k = 0; k < length; ++k) line[k] *= response_[k];
      fourier.Backward(line);
      for (int n = 0; n < widened_.columns; ++n) {
        const std::complex<float> value = line[n - before_ + (n < before_ ? length : 0)];
        filtered[int64_t{n} * rows + m] = value.real();
        if (m + 1 < rows) filtered[int64_t{n} * rows + m + 1] = value.imag();
      }
    }
  }

  RampBatch Batch() const {
    constexpr int64_t kPixels = 1 << 23;
    const Geometry& geometry = scan_.geometry;
    const int64_t count = std::clamp<int64_t>(kPixels / geometry.pixels_per_view(), 1, views());
    return {static_cast<int>(count), geometry.rows, geometry.columns, fade_, widened_.columns};
  }

  std::vector<float> Taps(const RampBatch& batch) const {
    const auto length = static_cast<int>(response_.size());
    Fourier::Line kernel(response_.begin(), response_.end());
    Fourier(length).Backward(kernel);
    std::vector<float> taps(batch.tap_count());
    for (int k = 0; k < batch.tap_count(); ++k) {
      taps[k] = kernel[std::abs(k - batch.inputs() - before_ + fade_) % length].real();
    }
    return taps;
  }

  void ApplyOnGpu(Backend& gpu, float* filtered) const {
    RampBatch batch = Batch();
    const int64_t maximum = batch.views, pixels = scan_.geometry.pixels_per_view();
    std::vector<float> scales(maximum * batch.columns);
    std::vector<RayCosines> cosines(maximum);
    const std::vector<float> host_taps = Taps(batch);
    std::vector<float> padded = continuation_;
    padded.resize(batch.inputs());
    const Array<float> taps(gpu, host_taps), continuation(gpu, padded);
    Array<float> images(gpu, maximum * pixels),
        extended(gpu, maximum * batch.inputs() * batch.rows);
    batch.taps = taps.data();
    batch.continuation = continuation.data();
    batch.extended = extended.data();
    for (int64_t first = 0; first < views(); first += maximum) {
      batch.views = static_cast<int>(std::min(maximum, views() - first));
      gpu.threads().For(batch.views, [&](int64_t k, int) {
        cosines[k] = Weigh(static_cast<int>(first + k), &scales[k * batch.columns]);
      });
      const Array<float> gpu_scales(gpu, scales);
      const Array<RayCosines> gpu_cosines(gpu, cosines);
      batch.scales = gpu_scales.data();
      batch.cosines = gpu_cosines.data();
      const Range part{first * pixels, (first + batch.views) * pixels};
      scan_.projections.view().Slice(part).CopyTo(images.view());
      gpu.gpu_kernels<RampKernels>().Filter(batch, images.data(),
                                            filtered + first * widened_.pixels_per_view());
    }
  }

  const CanonicalScan& scan_;
  const Geometry& whole_;
  Coverage coverage_;
  Geometry widened_;
  std::vector<float> continuation_;
  int fade_, before_ = 0;
  std::vector<float> response_;
};

}  // namespace

Array<float> FilteredBackProjection(const ReconstructionTask& task) {
  const Geometry& whole = task.slabs.Whole(task.scan.geometry);
  if (Rises(whole)) {
    throw Failure(
        InvalidInput("FBP needs a circular orbit, and this one rises: choose least "
                     "squares or another iterative method"));
  }
  const RampFilter filter(task.scan, whole, task.options.filter);
  const Geometry& geometry = filter.widened();
  const int64_t scratch = task.backends.device.is_gpu() ? filter.GpuScratchBytes() : 0;
  Workspace workspace(task.backends, SizesOf(geometry),
                      {kFloatBytes * (geometry.grid.count() + geometry.pixel_count()) + scratch},
                      task.slabs);
  Backend& backend = workspace.backend();
  Array<float> filtered(backend, geometry.pixel_count()), volume(backend, geometry.grid.count());
  filter.Apply(backend, filtered.data());
  SlabOperator matrix(workspace, geometry);
  matrix.Back(matrix.all_views(), filtered.data(), volume.data(), BackWeights::kFiltered);
  task.summary.message = "filtered back-projection takes no iterations";
  return task.Finish(workspace, std::move(volume));
}

}  // namespace piazzi::internal
