#include "piazzi/cpu_kernels/origin_loops.h"
#include "piazzi/cuda_kernels/elementwise.cuh"

namespace piazzi::internal {

PIAZZI_GPU_KERNELS(OriginKernels, OriginLoops<GpuLoops>);

}  // namespace piazzi::internal
