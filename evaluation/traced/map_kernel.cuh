// Applies a traced function to rows of arrays. Only NVRTC compiles it.
#pragma once

#include "evaluation/traced/map_arrays.h"
#include "piazzi/cuda_kernels/internal/threads.cuh"

namespace piazzi::internal {

template <typename Function>
__global__ void MapKernel(const __grid_constant__ Function function,
                          const __grid_constant__ MapArrays arrays) {
  if (GlobalThread() < arrays.count) function(arrays, GlobalThread());
}

}  // namespace piazzi::internal
