// What the factorisation and the substitutions share: a block of threads takes one tile of a front,
// and waits for the tiles that it needs.
#pragma once

#include "kernels/cholesky/frontal_kernels.h"
#include "piazzi/cuda_kernels/internal/warp.cuh"

namespace piazzi::internal {

inline constexpr int kFrontThreads = 256;

// Tickets go out in order, so whatever a task waits for is already running.
__device__ inline FrontTask TakeTask(const FrontTask* tasks, int32_t* tickets) {
  __shared__ int32_t ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(tickets, 1);
  __syncthreads();
  return tasks[ticket];
}

// Waits until both counters are above `done`, and returns the smaller. It is a barrier.
__device__ inline int Await(const int32_t* first, const int32_t* second, int done) {
  __shared__ int32_t seen;
  __syncthreads();
  if (threadIdx.x == 0) {
    const volatile int32_t *a = first, *b = second;
    int now = 0;
    while (now <= done) now = min(*a, *b);
    seen = now;
    __threadfence();
  }
  __syncthreads();
  return seen;
}

// After all that the block has written.
__device__ inline void Announce(int32_t* counter, int done) {
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  *static_cast<volatile int32_t*>(counter) = done;
}

// The rows of a child's update matrix that lie in a tile's rows, and those in its columns.
struct Overlap {
  int32_t bounds[4];
  int32_t stride;
  int64_t first_row, first_update;
};

// Calls add(overlap) for each child that has a share in the tile, in order, with a barrier before
// the first and after each.
template <typename Add>
__device__ void ForChildren(const FrontsView& view, const Front& front, int top, int left,
                            const Add& add) {
  constexpr int kAtOnce = kFrontThreads / 4;
  __shared__ Overlap overlaps[kAtOnce];
  const int own = static_cast<int>(threadIdx.x / 4), bound = static_cast<int>(threadIdx.x % 4);
  for (int32_t first = front.first_child; first < front.end_child; first += kAtOnce) {
    const int count = min(kAtOnce, front.end_child - first);
    if (own < count) {
      const Front& child = view.fronts[view.children[first + own]];
      const int place = (bound < 2 ? top : left) + bound % 2 * kFrontTile;
      Overlap& overlap = overlaps[own];
      overlap.bounds[bound] = place == 0 ? 0
                              : place >= front.height()
                                  ? child.below
                                  : static_cast<int32_t>(LowerBound(view.places + child.first_row,
                                                                    {0, child.below}, place));
      if (bound == 0) {
        overlap.stride = child.rest();
        overlap.first_row = child.first_row;
        overlap.first_update = child.first_update;
      }
    }
    __syncthreads();
    for (int k = 0; k < count; ++k) {
      const Overlap& overlap = overlaps[k];
      if (overlap.bounds[0] == overlap.bounds[1] || overlap.bounds[2] == overlap.bounds[3])
        continue;
      add(overlap);
      __syncthreads();
    }
    __syncthreads();
  }
}

}  // namespace piazzi::internal
