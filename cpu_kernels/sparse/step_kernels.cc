#include "cpu_kernels/host_kernels.h"
#include "kernels/sparse/step_loops.h"
#include "kernels/vector/host_loops.h"

namespace piazzi::internal {

PIAZZI_HOST_KERNELS(StepKernels, StepLoops<HostLoops>)

}  // namespace piazzi::internal
