#include "cpu_kernels/host_kernels.h"
#include "kernels/sparse/origin_loops.h"
#include "kernels/vector/host_loops.h"

namespace piazzi::internal {

PIAZZI_HOST_KERNELS(OriginKernels, OriginLoops<HostLoops>)

}  // namespace piazzi::internal
