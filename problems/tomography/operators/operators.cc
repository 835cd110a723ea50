#include "piazzi/problems/tomography/operators.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/guard.h"
#include "problems/tomography/operators/borrowed_scan.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/scan_operator.h"

namespace piazzi::tomography {
namespace {

using internal::Array;
using internal::ArrayView;
using internal::kFloatBytes;

constexpr int kTvImages = 2 + internal::ImagingKernels::kDenoiseScratchImages;

Status CheckSize(const char* name, int64_t size, int64_t expected) {
  if (size == expected) return {};
  return InvalidInput(
      absl::StrFormat("%d values are given for the %s, and %d are needed", size, name, expected));
}

Status Apply(bool transposed, const Geometry& geometry, Span<const float> input, Span<float> output,
             const ProjectOptions& options, Context& context) {
  const Span<const int> views = options.views;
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
    const internal::CanonicalFrame frame(geometry);
    Geometry canonical = frame.ToCanonical(geometry);
    const std::vector<View> all_views = canonical.views;
    if (!views.empty()) canonical.views.clear();
    for (const int view : views) canonical.views.push_back(all_views[view]);
    const internal::ScanSizes sizes = internal::SizesOf(canonical, options.projector);
    const bool resident = options.arrays_on_gpu;
    const internal::Work work = internal::ProjectorWork(VoxelUpdates(canonical, sizes));
    internal::Backends backends(ChooseBackend(context, {options.device, resident}, work),
                                context.options().memory_limit);
    internal::Workspace workspace(backends, sizes, {kFloatBytes * (voxels + pixels), 0, resident});
    Array<float> result;
    {
      const Array<float> source =
          Permuted(transposed ? frame.ProjectionsToCanonical(geometry, count)
                              : frame.VolumeToCanonical(geometry.grid),
                   internal::ViewOf(input, resident, context), workspace.backend());
      result = Array<float>(workspace.backend(), output.size());
      internal::ScanOperator matrix(workspace, canonical);
      if (transposed) {
        matrix.Back(matrix.all_views(), source.data(), result.data());
      } else {
        matrix.Forward(matrix.all_views(), source.data(), result.data());
      }
    }
    Permute(transposed ? frame.VolumeFromCanonical(geometry.grid)
                       : frame.ProjectionsFromCanonical(geometry, count),
            result.view(), internal::ViewOf(output, resident, context));
    return Status();
  });
}

// An iteration reaches one plane further, so slabs that overlap by as many planes as there are
// iterations give what the whole volume would. Slabs that would be mostly overlap are not worth
// their transfers, and the volume is then denoised where it lies.
void DenoiseInSlabs(internal::Workspace& workspace, const internal::Shape& shape, float weight,
                    int iterations, ArrayView<const float> noisy, ArrayView<float> denoised) {
  const int64_t planes = shape.size[0], plane = shape.count() / planes;
  const int64_t room = workspace.device().available_bytes() / (kTvImages * kFloatBytes * plane);
  const bool split = workspace.plan().streamed && room > int64_t{3} * iterations;
  const int64_t overlap = split ? iterations : 0, step = split ? room - 2 * overlap : planes;
  internal::Backend& backend = split ? workspace.device() : workspace.backend();
  Array<float> result(workspace.backend(), split ? shape.count() : 0);
  for (int64_t first = 0; first < planes; first += step) {
    const int64_t end = std::min(first + step, planes);
    const int64_t low = std::max<int64_t>(first - overlap, 0);
    const int64_t high = std::min(end + overlap, planes);
    const internal::Placed input(noisy.Slice({low * plane, high * plane}), backend);
    Array<float> output(backend, (high - low) * plane);
    backend.kernels<internal::ImagingKernels>().Denoise(
        {{static_cast<int>(high - low), shape.size[1], shape.size[2]}}, weight, iterations,
        input.data(), output.data());
    output.view()
        .Slice({(first - low) * plane, (end - low) * plane})
        .CopyTo((split ? result.view() : denoised).Slice({first * plane, end * plane}));
  }
  result.view().CopyTo(denoised);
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
  return internal::Guard([&] {
    const ArrayView<float> view(volume, &context.host());
    return internal::DenoiseTv(size, view, view, weight, iterations, device, context);
  });
}

}  // namespace piazzi::tomography

namespace piazzi::internal {

Status DenoiseTv(const std::array<int, 3>& size, ArrayView<const float> noisy,
                 ArrayView<float> denoised, double weight, int iterations, Device device,
                 Context& context) {
  constexpr double kUpdatesPerStep = 10;
  const Shape shape{{size[2], size[1], size[0]}};
  if (*std::min_element(size.begin(), size.end()) < 1) return InvalidInput("the volume is empty");
  PIAZZI_RETURN_IF_ERROR(tomography::CheckSize("volume", noisy.size(), shape.count()));
  if (!(weight >= 0 && std::isfinite(weight)) || iterations < 0) {
    return InvalidInput("the weight and the number of iterations must be finite and at least 0");
  }
  if (FindBelow(noisy, -FLT_MAX) >= 0) {
    return InvalidInput("the volume holds a value that is not finite");
  }
  const auto strength = static_cast<float>(weight);
  if (strength == 0) {
    if (noisy.data() != denoised.data()) noisy.CopyTo(denoised);
  } else if (noisy.on_gpu()) {
    noisy.backend()->kernels<ImagingKernels>().Denoise(shape, strength, iterations, noisy.data(),
                                                       denoised.data());
  } else {
    const Work work =
        ProjectorWork(kUpdatesPerStep * iterations * static_cast<double>(noisy.size()));
    Backends backends(ChooseBackend(context, {device}, work), context.options().memory_limit);
    Workspace workspace(backends, {1, 1, 1, 1, 0}, {tomography::kTvImages * noisy.bytes()});
    tomography::DenoiseInSlabs(workspace, shape, strength, iterations, noisy, denoised);
  }
  return {};
}

}  // namespace piazzi::internal
