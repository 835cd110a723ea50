// Sums within a warp. Every lane takes part in every call, and the order of additions is fixed.
#pragma once

#include "piazzi/cuda_kernels/internal/threads.cuh"

namespace piazzi::internal {

__device__ inline int Lane() { return static_cast<int>(threadIdx.x % kWarp); }
__device__ inline int64_t GlobalWarp() { return GlobalThread() / kWarp; }

// This warp's part of the block's dynamic shared memory.
__device__ inline double* SharedOfWarp(int doubles) {
  extern __shared__ __align__(16) double shared_doubles[];
  return shared_doubles + threadIdx.x / kWarp * doubles;
}

__device__ inline double SumWarp(double value) {
  for (int offset = kWarp / 2; offset > 0; offset /= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, offset);
  }
  return value;
}

// The row of entry k of a packed triangle.
__device__ constexpr int RowInTriangle(int k) {
  int row = 0;
  while (k > row) k -= ++row;
  return row;
}

// Runs of neighbouring lanes with one key. Idle lanes have the key -1.
class Segments {
 public:
  __device__ explicit Segments(int32_t key) {
    const bool first = __shfl_up_sync(kWholeWarp, key, 1) != key || Lane() == 0;
    const unsigned later = __ballot_sync(kWholeWarp, first) >> Lane() >> 1;
    followers_ = later != 0 ? __ffs(static_cast<int>(later)) - 1 : kWarp - 1 - Lane();
    leads_ = first && key >= 0;
  }

  // True in the first lane of each run, which is where Sum() gives the run's total.
  __device__ bool leads() const { return leads_; }
  __device__ int length() const { return followers_ + 1; }  // From this lane on.
  __device__ double Sum(double value) const {
#pragma unroll
    for (int offset = 1; offset < kWarp; offset *= 2) {
      const double other = __shfl_down_sync(kWholeWarp, value, offset);
      if (offset <= followers_) value += other;
    }
    return value;
  }

 private:
  int followers_;
  bool leads_;
};

// A warp cut into as many teams of `size` lanes as fit. Lanes that are left over have a team number
// of `count`.
struct Teams {
  __device__ explicit Teams(int lanes)
      : size(lanes),
        count(Divide(kWarp, lanes)),
        team(Divide(Lane(), lanes)),
        member(Lane() - team * lanes) {}

  // For small numbers this is exact, in a fifth of the instructions of an integer division.
  __device__ static int Divide(int a, int b) {
    return static_cast<int>(__fdividef(static_cast<float>(a) + 0.5F, static_cast<float>(b)));
  }

  // Gives each member of team 0 the sum over the same member of all teams.
  template <typename T>
  __device__ T Sum(T value) const {
    for (int step = 1; step < count; step *= 2) {
      const T other = __shfl_down_sync(kWholeWarp, value, step * size);
      if (team + step < count) value += other;
    }
    return value;
  }

  int size, count, team, member;
};

}  // namespace piazzi::internal
