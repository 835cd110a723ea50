// Where blurs and Richardson-Lucy run. They alone have OpenCL kernels.
#pragma once

#include "base/opencl_module.h"
#include "piazzi/problems/deconvolution/blur.h"
#include "solver/planning/cost_model.h"

namespace piazzi::internal {

struct BlurDevice {
  Device device;
  Backend& backend;
};

// kAuto takes an OpenCL GPU if there is no CUDA one, and it pays.
BlurDevice ChooseBlurDevice(Context& context, const imaging::Location& location,
                            const imaging::ImageSize& size, const Work& work = {});

// Whether the device has room for the job, and would finish it before the CPU.
bool OpenClPays(const OpenClInfo& device, const ContextOptions& options,
                const imaging::ImageSize& size, const Work& work);

}  // namespace piazzi::internal
