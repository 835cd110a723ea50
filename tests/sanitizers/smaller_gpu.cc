// Preloaded into a test, this gives any GPU the limits of the card that PIAZZI_SMALLER_GPU names:
// t4 or rtx4090. Kernels and plans must then take their leaner paths, and a kernel that asks for
// more shared memory fails to launch.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

struct Card {
  std::string_view name;
  int shared_kib_per_block, shared_kib_per_multiprocessor, threads_per_multiprocessor;
  int multiprocessors, fp64_slowdown, l2_mib, memory_gib;
};

constexpr Card kCards[] = {{"t4", 64, 64, 1024, 40, 32, 4, 15},
                           {"rtx4090", 99, 100, 1536, 128, 64, 72, 24}};

const Card& TheCard() {
  const char* name = std::getenv("PIAZZI_SMALLER_GPU");
  for (const Card& card : kCards) {
    if (name != nullptr && card.name == name) return card;
  }
  std::fputs("PIAZZI_SMALLER_GPU must be t4 or rtx4090\n", stderr);
  std::abort();
}

template <typename Function>
Function* Original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  const cudaError_t error =
      Original<decltype(cudaDeviceGetAttribute)>(__func__)(value, attr, device);
  const Card& card = TheCard();
  const auto lower = [&](cudaDeviceAttr which, int limit) {
    if (attr == which) *value = std::min(*value, limit);
  };
  lower(cudaDevAttrMaxSharedMemoryPerBlockOptin, card.shared_kib_per_block << 10);
  lower(cudaDevAttrMaxSharedMemoryPerMultiprocessor, card.shared_kib_per_multiprocessor << 10);
  lower(cudaDevAttrMaxThreadsPerMultiProcessor, card.threads_per_multiprocessor);
  lower(cudaDevAttrMultiProcessorCount, card.multiprocessors);
  lower(cudaDevAttrL2CacheSize, card.l2_mib << 20);
  if (attr == cudaDevAttrSingleToDoublePrecisionPerfRatio) *value = card.fp64_slowdown;
  return error;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const cudaError_t error = Original<decltype(cudaMemGetInfo)>(__func__)(free, total);
  *total = std::min(*total, static_cast<size_t>(TheCard().memory_gib) << 30);
  *free = std::min(*free, *total);
  return error;
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  cudaFuncAttributes fixed = {};
  cudaFuncGetAttributes(&fixed, func);
  if (attr == cudaFuncAttributeMaxDynamicSharedMemorySize &&
      value + static_cast<int>(fixed.sharedSizeBytes) > TheCard().shared_kib_per_block << 10) {
    return cudaErrorInvalidValue;
  }
  return Original<decltype(cudaFuncSetAttribute)>(__func__)(func, attr, value);
}
