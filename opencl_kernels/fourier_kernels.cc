// Convolution by VkFFT, which writes and compiles kernels for each size.
#include "kernels/imaging/fourier_kernels.h"

#include <vkFFT.h>

#include "opencl_kernels/opencl_backend.h"

namespace piazzi::internal {
namespace {

void Check(VkFFTResult result) {
  if (result == VKFFT_SUCCESS) return;
  throw Failure(Status(StatusCode::kDeviceFailure,
                       "the FFT on the OpenCL device: VkFFT error " + std::to_string(result)));
}

// Between real images and their spectra, each of which starts a buffer.
class Plan {
 public:
  Plan(OpenClBackend& backend, int width, int height)
      : backend_(backend),
        device_(backend.device()),
        context_(backend.context()),
        queue_(backend.queue()),
        image_bytes_(sizeof(float) * width * height),
        spectrum_bytes_(sizeof(float) * (width + 2) * height) {
    VkFFTConfiguration configuration = {};
    configuration.FFTdim = 2;
    configuration.size[0] = width;
    configuration.size[1] = height;
    configuration.performR2C = 1;
    configuration.useLUT = 1;  // A GPU's own sines are too rough.
    configuration.isInputFormatted = 1;
    configuration.inputBufferStride[0] = width;
    configuration.inverseReturnToInputBuffer = 1;
    configuration.inputBufferSize = &image_bytes_;
    configuration.bufferSize = &spectrum_bytes_;
    configuration.device = &device_;
    configuration.context = &context_;
    Check(initializeVkFFT(&application_, configuration));
  }
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan() { deleteVkFFT(&application_); }

  void Run(bool inverse, const float* image, const float* spectrum) {
    image_ = backend_.Locate(image).buffer;
    spectrum_ = backend_.Locate(spectrum).buffer;
    VkFFTLaunchParams launch = {};
    launch.commandQueue = &queue_;
    launch.inputBuffer = &image_;
    launch.buffer = &spectrum_;
    Check(VkFFTAppend(&application_, inverse ? 1 : -1, &launch));
  }

 private:
  OpenClBackend& backend_;
  // VkFFT keeps pointers to these.
  cl_device_id device_;
  cl_context context_;
  cl_command_queue queue_;
  cl_mem image_ = nullptr, spectrum_ = nullptr;
  uint64_t image_bytes_, spectrum_bytes_;
  VkFFTApplication application_ = {};
};

class OpenClFourierKernels final : public FourierKernels {
 public:
  explicit OpenClFourierKernels(OpenClBackend& backend) : backend_(backend) {}

  void Transform(int width, int height, const float* image, float* spectrum) override {
    PlanFor(width, height).Run(false, image, spectrum);
  }

  void Convolve(int width, int height, const float* filter, bool correlate, float* image,
                float* scratch) override {
    constexpr int kGroup = 64;
    Plan& plan = PlanFor(width, height);
    const int64_t count = int64_t{height} * (width / 2 + 1);
    plan.Run(false, image, scratch);
    backend_.Launch(backend_.Kernel(kPixelsSource, "MultiplySpectra"), {count, 1}, kGroup, count,
                    correlate ? -1.0F : 1.0F, filter, scratch);
    plan.Run(true, image, scratch);
  }

 private:
  // The latest is kept.
  Plan& PlanFor(int width, int height) {
    if (plan_ == nullptr || size_ != std::pair(width, height)) {
      plan_ = std::make_unique<Plan>(backend_, width, height);
      size_ = {width, height};
    }
    return *plan_;
  }

  OpenClBackend& backend_;
  std::unique_ptr<Plan> plan_;
  std::pair<int, int> size_;
};

const bool kOffered = OfferKernels<FourierKernels, OpenClFourierKernels>();

}  // namespace
}  // namespace piazzi::internal
