#include "piazzi/problems/tomography/operators.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/guard.h"
#include "problems/tomography/operators/borrowed_scan.h"
#include "problems/tomography/operators/frame.h"
#include "problems/tomography/operators/scan_operator.h"

namespace piazzi::tomography {
namespace {

using internal::Array;
using internal::kFloatBytes;
using internal::Stored;

constexpr int kTvImages = 2 + internal::ImagingKernels::kDenoiseScratchImages;

Status CheckSize(const char* name, int64_t size, int64_t expected) {
  if (size == expected) return {};
  return InvalidInput(
      absl::StrFormat("%d values are given for the %s, and %d are needed", size, name, expected));
}

Status Apply(bool transposed, const Geometry& geometry, Span<const float> input, Span<float> output,
             const ProjectOptions& options, Context& context) {
  Span<const int> views = options.views;
  const bool on_gpu = options.arrays_on_gpu;
  if (on_gpu && options.device == Device::kCpu) {
    return InvalidInput("the CPU cannot project arrays that are on the GPU");
  }
  const Device device = on_gpu ? Device::kGpu : options.device;
  PIAZZI_RETURN_IF_ERROR(Check(geometry));
  const auto all = static_cast<int>(geometry.views.size());
  for (const int view : views) {
    if (view >= 0 && view < all) continue;
    return InvalidInput(
        absl::StrFormat("there is no view %d among the %d of the geometry", view, all));
  }
  const int count = views.empty() ? all : static_cast<int>(views.size());
  const int64_t voxels = geometry.grid.count(), pixels = count * geometry.pixels_per_view();
  PIAZZI_RETURN_IF_ERROR(CheckSize("volume", transposed ? output.size() : input.size(), voxels));
  PIAZZI_RETURN_IF_ERROR(
      CheckSize("projections", transposed ? input.size() : output.size(), pixels));

  return internal::Guard([&] {
    const internal::Frame frame(geometry);
    const Geometry upright = frame.ToUpright(geometry);
    internal::Workspace workspace(
        context,
        internal::ChooseDevice(context, device,
                               internal::ProjectorWork(static_cast<double>(voxels) * count)),
        internal::SizesOf(upright), {kFloatBytes * (voxels + pixels), 0, on_gpu});
    Array<float> result;
    {
      const Array<float> source =
          workspace.Import(transposed ? frame.ProjectionsToUpright(geometry, count)
                                      : frame.VolumeToUpright(geometry.grid),
                           input.data(), on_gpu);
      result = Array<float>(workspace.home(), output.size());
      internal::ScanOperator matrix(workspace, upright);
      if (views.empty()) views = matrix.all_views();
      if (transposed) {
        matrix.Back(views, source.data(), result.data());
      } else {
        matrix.Forward(views, source.data(), result.data());
      }
    }
    workspace.Export(transposed ? frame.VolumeFromUpright(geometry.grid)
                                : frame.ProjectionsFromUpright(geometry, count),
                     result, output.data(), on_gpu);
    return Status();
  });
}

Status CheckDenoising(const std::array<int, 3>& size, const Stored& volume, double weight,
                      int iterations) {
  if (*std::min_element(size.begin(), size.end()) < 1) return InvalidInput("the volume is empty");
  PIAZZI_RETURN_IF_ERROR(CheckSize("volume", volume.size(), int64_t{size[0]} * size[1] * size[2]));
  if (!(weight >= 0 && std::isfinite(weight)) || iterations < 0) {
    return InvalidInput("the weight and the number of iterations must be finite and at least 0");
  }
  return internal::Guard([&] {
    if (volume.FindBelow(-FLT_MAX) < 0) return Status();
    return InvalidInput("the volume holds a value that is not finite");
  });
}

// An iteration reaches one plane further, so slabs that overlap by as many planes as there are
// iterations give what the whole volume would. Slabs that would be mostly overlap are not worth
// their transfers, and the volume is then denoised where it lies.
void DenoiseInSlabs(internal::Workspace& workspace, const internal::Shape& shape, float weight,
                    int iterations, float* volume) {
  const int64_t planes = shape.size[0], plane = shape.count() / planes;
  const int64_t room = workspace.device().available_bytes() / (kTvImages * kFloatBytes * plane);
  const bool split = workspace.plan().streamed && room > int64_t{3} * iterations;
  const int64_t overlap = split ? iterations : 0, step = split ? room - 2 * overlap : planes;
  internal::Backend& backend = split ? workspace.device() : workspace.home();
  Array<float> result(workspace.home(), split ? shape.count() : 0);
  for (int64_t first = 0; first < planes; first += step) {
    const int64_t end = std::min(first + step, planes);
    const int64_t low = std::max<int64_t>(first - overlap, 0);
    const int64_t high = std::min(end + overlap, planes);
    const Array<float> noisy(backend, {volume + low * plane, (high - low) * plane});
    Array<float> denoised(backend, noisy.size());
    backend.kernels<internal::ImagingKernels>().Denoise(
        {{static_cast<int>(high - low), shape.size[1], shape.size[2]}}, weight, iterations,
        noisy.data(), denoised.data());
    backend.Download((split ? result.data() : volume) + first * plane,
                     denoised.data() + (first - low) * plane, (end - first) * plane * kFloatBytes);
  }
  result.Download(volume);
}

}  // namespace

Status Project(const Geometry& geometry, Span<const float> volume, Span<float> projections,
               const ProjectOptions& options, Context context) {
  return Apply(false, geometry, volume, projections, options, context);
}

Status BackProject(const Geometry& geometry, Span<const float> projections, Span<float> volume,
                   const ProjectOptions& options, Context context) {
  return Apply(true, geometry, projections, volume, options, context);
}

Status DenoiseTv(const std::array<int, 3>& size, Span<float> volume, double weight, int iterations,
                 Device device, Context context) {
  const internal::Shape shape{{size[2], size[1], size[0]}};
  PIAZZI_RETURN_IF_ERROR(
      CheckDenoising(size, Stored::Borrow(context.host(), volume), weight, iterations));
  if (static_cast<float>(weight) == 0) return {};
  return internal::Guard([&] {
    constexpr double kUpdatesPerStep = 10;
    const double updates = kUpdatesPerStep * iterations * static_cast<double>(volume.size());
    internal::Workspace workspace(
        context, internal::ChooseDevice(context, device, internal::ProjectorWork(updates)),
        {1, 1, 1, 1, 0}, {kTvImages * kFloatBytes * volume.size()});
    DenoiseInSlabs(workspace, shape, static_cast<float>(weight), iterations, volume.data());
    return Status();
  });
}

}  // namespace piazzi::tomography

namespace piazzi::internal {

Status DenoiseTvOnGpu(const std::array<int, 3>& size, const float* noisy, float* denoised,
                      double weight, int iterations, Context& context) {
  return Guard([&] {
    Backend& gpu = context.gpu();
    const Shape shape{{size[2], size[1], size[0]}};
    const Stored volume = Stored::Borrow(gpu, {noisy, shape.count()});
    PIAZZI_RETURN_IF_ERROR(tomography::CheckDenoising(size, volume, weight, iterations));
    if (static_cast<float>(weight) == 0) {
      volume.CopyTo(gpu, denoised);
    } else {
      gpu.kernels<ImagingKernels>().Denoise(shape, static_cast<float>(weight), iterations, noisy,
                                            denoised);
    }
    return Status();
  });
}

}  // namespace piazzi::internal
