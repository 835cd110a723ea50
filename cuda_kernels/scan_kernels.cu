#include "piazzi/cpu_kernels/scan_loops.h"
#include "piazzi/cuda_kernels/elementwise.cuh"

namespace piazzi::internal {

PIAZZI_GPU_KERNELS(ScanKernels, ScanLoops<GpuLoops>);

}  // namespace piazzi::internal
