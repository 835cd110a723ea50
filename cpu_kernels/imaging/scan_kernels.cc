#include "cpu_kernels/host_kernels.h"
#include "kernels/imaging/scan_loops.h"
#include "kernels/vector/host_loops.h"

namespace piazzi::internal {

PIAZZI_HOST_KERNELS(ScanKernels, ScanLoops<HostLoops>)

}  // namespace piazzi::internal
