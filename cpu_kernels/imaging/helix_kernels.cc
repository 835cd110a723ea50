#include "cpu_kernels/host_kernels.h"
#include "kernels/imaging/helix_loops.h"
#include "kernels/vector/host_loops.h"

namespace piazzi::internal {

PIAZZI_HOST_KERNELS(HelixKernels, HelixLoops<HostLoops>)

}  // namespace piazzi::internal
