// Compiles kernels with NVRTC, and keeps them in the cache folder. It needs no GPU.
#pragma once

#include <string>
#include <vector>

#include "piazzi/base/internal/function_ref.h"

namespace piazzi::internal {

struct KernelRequest {
  std::string source;
  std::string name;      // Of the kernel, as C++ spells it.
  int architecture = 0;  // 90 for compute capability 9.0.
};

struct CompiledKernel {
  std::string symbol, cubin;
};

// `open_compiler` gives NVRTC as dlopen does, and is called only if the cache lacks the kernel. A
// cache that is damaged or cannot be written only costs time. It throws a Failure that is
// kUnavailable if the source does not compile. Any number of threads may call at once.
CompiledKernel CompileKernel(const KernelRequest& request, FunctionRef<void*()> open_compiler);

// The headers that such a source may include, which the build has put into the library.
struct DeviceHeader {
  const char *name, *text;
};
std::vector<DeviceHeader> DeviceHeaders();

}  // namespace piazzi::internal
