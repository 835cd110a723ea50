#include "cuda_kernels/elementwise.cuh"
#include "kernels/imaging/helix_loops.h"

namespace piazzi::internal {

PIAZZI_GPU_KERNELS(HelixKernels, HelixLoops<GpuLoops>);

}  // namespace piazzi::internal
