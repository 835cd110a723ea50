#include "piazzi/problems/deconvolution/deconvolve.h"

#include <absl/strings/str_format.h>

#include <cmath>

#include "base/guard.h"
#include "problems/deconvolution/blur_device.h"
#include "problems/deconvolution/measured_spread.h"
#include "problems/deconvolution/methods.h"
#include "problems/deconvolution/statistics.h"
#include "problems/imaging/caller_arrays.h"

namespace piazzi::imaging {
namespace {

constexpr int kUsualIterations = 30;
constexpr double kNotableBackground = 0.05;

Status Check(const DeconvolveOptions& options) {
  constexpr double kLargest = 1e12;
  struct Limits {
    const char* name;
    double value, minimum, maximum;
  };
  for (const auto& [name, value, minimum, maximum] :
       {Limits{"max_iterations", static_cast<double>(options.max_iterations), 0, kLargest},
        Limits{"damping", options.damping, 0, kLargest},
        Limits{"regularization", options.regularization, 1e-6, 1e6},
        Limits{"noise", options.noise, 0, 1e36},
        Limits{"time_limit_seconds", options.time_limit_seconds, 0, HUGE_VAL}}) {
    if (!(value >= minimum && value <= maximum)) {
      return InvalidInput(
          absl::StrFormat("%s is %g, but must be from %g to %g", name, value, minimum, maximum));
    }
  }
  return {};
}

internal::Work WorkOf(const PointSpread& spread, const ImageSize& size,
                      const DeconvolveOptions& options) {
  using internal::Operation, internal::Work;
  const double blur = internal::BlursByFourier(spread) ? 6 : 1;
  const double passes = options.method == Method::kLeastSquares ? 20 + 5 * blur : 2 * blur;
  const auto pixels = static_cast<double>(size.count());
  const Work pass = Work(Operation::kPixelPass, pixels) + Work(Operation::kLaunch, 1);
  return pass * (passes * options.max_iterations) + Work(Operation::kTransferByte, 8 * pixels);
}

internal::BlurDevice ChooseFor(const PointSpread& spread, const ImageSize& size,
                               const DeconvolveOptions& options, const Location& location,
                               Context& context) {
  const internal::Work work = WorkOf(spread, size, options);
  if (options.method == Method::kRichardsonLucy) {
    return ChooseBlurDevice(context, location, size, work);
  }
  if (location.device == Device::kOpenCl) {
    throw Failure(internal::NotForOpenCl("the method least_squares"));
  }
  internal::Backend& backend = ChooseBackend(context, location, work);
  return {backend.is_gpu() ? Device::kGpu : Device::kCpu, backend};
}

}  // namespace

Result<Deconvolution> Deconvolve(const PointSpread& spread, const ImageSize& size,
                                 Span<const float> observed, Span<float> restored,
                                 const DeconvolveOptions& options, const Location& location,
                                 Context context) {
  return internal::Guard([&]() -> Result<Deconvolution> {
    internal::CheckPointSpread(spread, size);
    internal::CheckArrays(observed, size.count(), restored, size.count());
    PIAZZI_RETURN_IF_ERROR(Check(options));
    DeconvolveOptions settled = options;
    if (settled.max_iterations == 0) settled.max_iterations = kUsualIterations;

    internal::SolveClock clock(context);
    const auto [device, backend] = ChooseFor(spread, size, settled, location, context);
    const internal::MemoryScope memory(backend, context.options().memory_limit);
    const internal::Placed input(internal::ViewOf(observed, location.arrays_on_gpu, context),
                                 backend);
    const auto output = internal::Placed<float>::ToWrite(
        internal::ViewOf(restored, location.arrays_on_gpu, context), backend);
    PointSpread cleaned = spread;
    const double background = options.keep_psf_background ? 0 : internal::RemoveBackground(cleaned);
    internal::BlurOperator blur(backend, cleaned, size);
    const internal::DeconvolutionTask task{backend, blur,         size,         settled,
                                           clock,   input.data(), output.data()};
    Deconvolution result = options.method == Method::kLeastSquares
                               ? internal::DeconvolveByLeastSquares(task)
                               : internal::RichardsonLucy(task);
    output.WriteBack();
    internal::AwaitResults(context, backend);
    result.psf = cleaned.values;
    if (background >= kNotableBackground) {
      result.summary.warnings.push_back(absl::StrFormat(
          "a flat background made up %.0f%% of the point-spread function, and was taken off",
          100 * background));
    }
    Summary& summary = result.summary;
    summary.variables = summary.parameters = summary.residuals = summary.residual_rows =
        size.count();
    DescribeBackend(backend, memory, summary);
    summary.plan.device = device;
    clock.WriteTimes(summary);
    return result;
  });
}

Result<double> EstimateSigma(const ImageSize& size, Span<const float> observed,
                             const Location& location, Context context) {
  return internal::Guard([&] {
    internal::CheckImageSize(size);
    internal::CheckArray("image", observed.data(), observed.size(), size.count());
    internal::Backend& backend = internal::ChooseBackend(context, location);
    const internal::MemoryScope memory(backend, context.options().memory_limit);
    const internal::Placed input(internal::ViewOf(observed, location.arrays_on_gpu, context),
                                 backend);
    return internal::CrossValidateSigma(backend, size, input.data());
  });
}

}  // namespace piazzi::imaging
