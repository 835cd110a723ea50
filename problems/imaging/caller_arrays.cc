#include "problems/imaging/caller_arrays.h"

#include <absl/strings/str_format.h>

#include <functional>

namespace piazzi::internal {

Backend& ChooseBackend(Context& context, const imaging::Location& location, const Work& work) {
  if (location.arrays_on_gpu && location.device == Device::kCpu) {
    throw Failure(InvalidInput("the arrays are on the GPU, but the device is the CPU"));
  }
  const Device asked =
      location.arrays_on_gpu && location.device == Device::kAuto ? Device::kGpu : location.device;
  const bool gpu = ChooseDevice(context, asked, work) == Device::kGpu;
  return gpu ? context.gpu() : context.host();
}

void DescribeBackend(const Backend& backend, const MemoryScope& memory, Summary& summary) {
  const bool gpu = backend.is_gpu();
  summary.plan = {gpu ? Device::kGpu : Device::kCpu, gpu ? Evaluation::kDevice : Evaluation::kHost,
                  LinearSolver::kCgnr, Precision::kMixed, summary.plan.reason};
  (gpu ? summary.peak_device_bytes : summary.peak_host_bytes) = memory.peak_bytes();
}

void CheckArray(const std::string& name, const void* data, int64_t size, int64_t count) {
  if (size != count) {
    throw Failure(InvalidInput(
        absl::StrFormat("the %s has %d values, but its shape has %d", name, size, count)));
  }
  if (data == nullptr && count > 0) throw Failure(InvalidInput("the " + name + " is null"));
}

void CheckApart(const void* input, const void* input_end, const void* output,
                const void* output_end) {
  if (std::less()(input, output_end) && std::less()(output, input_end)) {
    throw Failure(InvalidInput("the input and the output overlap"));
  }
}

}  // namespace piazzi::internal
