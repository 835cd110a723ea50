#include "piazzi/cpu_kernels/host_kernels.h"
#include "piazzi/cpu_kernels/origin_loops.h"
#include "piazzi/cpu_kernels/vector_loops.h"

namespace piazzi::internal {

PIAZZI_HOST_KERNELS(OriginKernels, OriginLoops<HostLoops>)

}  // namespace piazzi::internal
