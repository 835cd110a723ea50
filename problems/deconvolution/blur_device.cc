#include "problems/deconvolution/blur_device.h"

#include "base/guard.h"
#include "problems/imaging/caller_arrays.h"

namespace piazzi::internal {

bool OpenClPays(const OpenClInfo& device, const ContextOptions& options,
                const imaging::ImageSize& size, const Work& work) {
  constexpr double kOpeningSeconds = 1;  // The driver also compiles the kernels.
  constexpr double kSlowdown = 1.5;      // Against CUDA's kernels.
  // Three images, and for the FFT three canvases, which are at most about four planes each.
  const int64_t image = int64_t{sizeof(float)} * size.count(), canvas = 4 * image / size.planes;
  const int64_t room = options.memory_limit > 0 ? std::min(options.memory_limit, device.total_bytes)
                                                : device.total_bytes;
  if (!device.is_gpu || 3 * (image + canvas) > room ||
      std::max(image, canvas) > device.largest_array_bytes) {
    return false;
  }
  GpuInfo alike;
  alike.multiprocessors = device.multiprocessors;
  return kSlowdown * work.Seconds(alike) + (options.many_solves ? 0 : kOpeningSeconds) <
         work.ThreadedSeconds();
}

BlurDevice ChooseBlurDevice(Context& context, const imaging::Location& location,
                            const imaging::ImageSize& size, const Work& work) {
  if (location.device == Device::kOpenCl) {
    if (location.arrays_on_gpu) {
      throw Failure(InvalidInput("the arrays are on a CUDA GPU, but the device is opencl"));
    }
    return {Device::kOpenCl, context.opencl()};
  }
  Backend& backend = ChooseBackend(context, location, work);
  if (backend.is_gpu()) return {Device::kGpu, backend};
  // Only work that would pay on a fast GPU is worth the search for one.
  if (location.device == Device::kAuto &&
      ChooseDevice(work, work, HardwareOf(context)) == Device::kGpu && !context.OpenGpu().ok()) {
    const Result<OpenClInfo> found = FindOpenClDevice();
    const auto open = [&] {
      context.opencl();
      return Status();
    };
    if (found.ok() && OpenClPays(*found, context.options(), size, work) && Guard(open).ok()) {
      return {Device::kOpenCl, context.opencl()};
    }
  }
  return {Device::kCpu, backend};
}

}  // namespace piazzi::internal
