// What every CUDA file needs: error checks, launches, and registration of its kernel family.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <string>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/internal/integer.h"
#include "piazzi/cuda_kernels/internal/threads.cuh"

namespace piazzi::internal {

inline void Check(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // Clears an error that is not sticky, so that the next solve works.
  const StatusCode code =
      error == cudaErrorMemoryAllocation ? StatusCode::kOutOfMemory : StatusCode::kDeviceFailure;
  throw Failure(Status(code, std::string(what) + ": " + cudaGetErrorString(error)));
}

struct Grid {
  dim3 blocks, threads;
  size_t shared_bytes = 0;
};

// One thread for each of `count` items.
inline Grid GridFor(int64_t count, int threads = 256) {
  return {static_cast<unsigned>(DivideUp(count, threads)), static_cast<unsigned>(threads)};
}

inline Grid GridOfWarps(int64_t warps, size_t shared_bytes_per_warp = 0,
                        unsigned per_block = kWarpsPerBlock) {
  return {static_cast<unsigned>(DivideUp(warps, per_block)), per_block * kWarp,
          per_block * shared_bytes_per_warp};
}

// `kernel` is a __global__ function or a cudaKernel_t, and `arguments` point to values of its
// parameters' types. An empty grid launches nothing.
inline void LaunchKernel(cudaStream_t stream, const void* kernel, const Grid& grid,
                         const void* const* arguments) {
  constexpr size_t kDefaultSharedBytes = 40 << 10;  // Leaves room for static shared memory.
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
  if (grid.shared_bytes > kDefaultSharedBytes) {
    Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(grid.shared_bytes)),
          "reserving shared memory");
  }
  Check(cudaLaunchKernel(kernel, grid.blocks, grid.threads, const_cast<void**>(arguments),
                         grid.shared_bytes, stream),
        "launching a kernel");
}

template <typename... Parameters, typename... Arguments>
void Launch(cudaStream_t stream, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  [&](const Parameters&... converted) {
    const void* const addresses[] = {&converted..., nullptr};
    LaunchKernel(stream, reinterpret_cast<const void*>(kernel), grid, addresses);
  }(arguments...);
}

}  // namespace piazzi::internal

// Ends a file of this folder, inside namespace piazzi::internal. The implementation's constructor
// takes a CudaBackend&.
#define PIAZZI_GPU_KERNELS(Family, Implementation)                           \
  [[maybe_unused]] static const bool PIAZZI_JOIN(registered_, __COUNTER__) = \
      Register<GpuKernelsKey<Family>>([](Backend& backend) -> Family* {      \
        return new Implementation(static_cast<CudaBackend&>(backend));       \
      })
