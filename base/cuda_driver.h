// The few calls that go to NVIDIA's driver itself, which nothing links.
#pragma once

#include <dlfcn.h>

namespace piazzi::internal {

// Null if no driver is installed. It stays loaded for good.
inline void* CudaDriver() {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return driver;
}

// A function of the driver. It returns 0 on success, and is null if the driver is too old.
template <typename... Arguments>
auto DriverFunction(const char* name) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(CudaDriver(), name));
}

// A thread's current GPU is that of its current context, of which it may have none. Unlike
// cudaSetDevice, these two never start a context, which takes hundreds of megabytes.
inline void* CurrentCudaContext() {
  static const auto get = DriverFunction<void**>("cuCtxGetCurrent");
  void* context = nullptr;
  get(&context);
  return context;
}

inline void MakeCudaContextCurrent(void* context) {
  static const auto set = DriverFunction<void*>("cuCtxSetCurrent");
  if (CurrentCudaContext() != context) set(context);
}

}  // namespace piazzi::internal
