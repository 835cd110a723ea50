#include "piazzi/cpu_kernels/step_loops.h"
#include "piazzi/cuda_kernels/elementwise.cuh"

namespace piazzi::internal {

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(StepKernels, StepLoops<GpuLoops>);

}  // namespace piazzi::internal
