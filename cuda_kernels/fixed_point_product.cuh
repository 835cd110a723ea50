#pragma once

#include "piazzi/cpu_kernels/schur_kernels.h"
#include "piazzi/cuda_kernels/cuda_backend.cuh"

namespace piazzi::internal {

// SchurKernels::Multiply for the residuals of an FP32 Jacobian that are in tracks.
void MultiplyTracks(CudaBackend& gpu, const JacobianView& jacobian, const SystemView& system,
                    bool first, const double* x, double* y, const CgState* cg,
                    Array<double>& scratch);

}  // namespace piazzi::internal
