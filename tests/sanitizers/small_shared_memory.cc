// Preloaded into a test, this gives a block of any GPU only 64 KiB of shared memory, as Turing has.
// Kernels must then take their leaner paths, and one that asks for more fails to launch.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

namespace {

constexpr int kSharedBytes = 64 << 10;

template <typename Function>
Function* Original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  const cudaError_t error =
      Original<decltype(cudaDeviceGetAttribute)>(__func__)(value, attr, device);
  if (attr == cudaDevAttrMaxSharedMemoryPerBlockOptin) *value = kSharedBytes;
  return error;
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  cudaFuncAttributes fixed = {};
  cudaFuncGetAttributes(&fixed, func);
  if (attr == cudaFuncAttributeMaxDynamicSharedMemorySize &&
      value + fixed.sharedSizeBytes > kSharedBytes) {
    return cudaErrorInvalidValue;
  }
  return Original<decltype(cudaFuncSetAttribute)>(__func__)(func, attr, value);
}
