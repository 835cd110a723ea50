#include "cuda_kernels/elementwise.cuh"
#include "kernels/imaging/correction_loops.h"

namespace piazzi::internal {

PIAZZI_GPU_KERNELS(CorrectionKernels, CorrectionLoops<GpuLoops>);

}  // namespace piazzi::internal
