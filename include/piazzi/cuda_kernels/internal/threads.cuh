// The sizes of warps and blocks, and a thread's place in its grid.
#pragma once

#include <cstdint>

namespace piazzi::internal {

inline constexpr int kWarp = 32;
inline constexpr int kWarpsPerBlock = 4;
inline constexpr unsigned kWholeWarp = 0xffffffff;

__device__ inline int64_t GlobalThread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

}  // namespace piazzi::internal
