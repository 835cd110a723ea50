// Limits that differ from card to card.
#pragma once

#include "piazzi/cuda_kernels/internal/launch.cuh"

namespace piazzi::internal {

// The most that a block of the current GPU can have: at least 64 KiB.
inline int SharedBytesPerBlock() {
  int device = 0, bytes = 0;
  Check(cudaGetDevice(&device), "reading the GPU's properties");
  Check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "reading the GPU's properties");
  return bytes;
}

// For __launch_bounds__: `wanted`, or as many blocks as a multiprocessor has threads for.
constexpr int ResidentBlocks(int threads, int wanted) {
#if __CUDA_ARCH__ == 750
  constexpr int kThreads = 1024;
#else
  constexpr int kThreads = 1536;
#endif
  return wanted * threads <= kThreads ? wanted : kThreads / threads;
}

}  // namespace piazzi::internal
