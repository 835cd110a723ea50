#include "cpu_kernels/host_kernels.h"
#include "kernels/imaging/correction_loops.h"
#include "kernels/vector/host_loops.h"

namespace piazzi::internal {

PIAZZI_HOST_KERNELS(CorrectionKernels, CorrectionLoops<HostLoops>)

}  // namespace piazzi::internal
