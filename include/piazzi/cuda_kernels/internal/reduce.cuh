// Reductions with a fixed order, so that results repeat bit for bit.
#pragma once

#include "piazzi/cuda_kernels/internal/threads.cuh"
#include "piazzi/math/internal/combine.h"

namespace piazzi::internal {

// Combines each component over a one-dimensional block of whole warps. All its threads call it, and
// all get the result. 0 must be neutral.
template <int N, typename Combine = SumOf>
__device__ void ReduceBlock(double (&values)[N], Combine combine = {}) {
  __shared__ double of_warp[N][kWarp];
  const auto reduce_warp = [&](int k) {
    for (int offset = kWarp / 2; offset > 0; offset /= 2) {
      values[k] = combine(k, values[k], __shfl_xor_sync(kWholeWarp, values[k], offset));
    }
  };
  const unsigned lane = threadIdx.x % kWarp;
  __syncthreads();  // An earlier call may still be reading.
#pragma unroll
  for (int k = 0; k < N; ++k) {
    reduce_warp(k);
    if (lane == 0) of_warp[k][threadIdx.x / kWarp] = values[k];
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < N; ++k) {
    values[k] = lane < blockDim.x / kWarp ? of_warp[k][lane] : 0;
    reduce_warp(k);
  }
}

// Combines the partial results that each block of the grid has stored, N for each.
template <int N, typename Combine = SumOf>
__device__ void ReducePartials(const double* partials, double (&values)[N], Combine combine = {}) {
#pragma unroll
  for (int k = 0; k < N; ++k) {
    values[k] = 0;
    for (unsigned block = threadIdx.x; block < gridDim.x; block += blockDim.x) {
      values[k] = combine(k, values[k], __ldcg(&partials[block * N + k]));
    }
  }
  ReduceBlock(values, combine);
}

// Combines each component over a one-dimensional grid. The block that arrives last finishes the
// work, in the order of the blocks' indices.
template <int N, typename Combine = SumOf>
__device__ void ReduceGrid(double (&values)[N], const GridReduction& reduction,
                           Combine combine = {}) {
  __shared__ bool last;
  ReduceBlock(values, combine);
  if (threadIdx.x == 0) {
    for (int k = 0; k < N; ++k) reduction.partials[blockIdx.x * N + k] = values[k];
    __threadfence();
    last = atomicInc(reduction.counter, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!last) return;
  ReducePartials(reduction.partials, values, combine);
  if (threadIdx.x == 0) {
    for (int k = 0; k < N; ++k) reduction.result[k] = values[k];
  }
}

}  // namespace piazzi::internal
