// What libpiazzi_opencl offers.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

struct OpenClInfo {
  std::string name;
  bool is_gpu = false;
  int multiprocessors = 0;  // Of a CUDA card that moves memory about as fast.
  int64_t total_bytes = 0, largest_array_bytes = 0;
};

// Both are of the device that PIAZZI_OPENCL_DEVICE names, or else the best one, and throw Failure.
struct OpenClModule {
  OpenClInfo (*describe)();
  std::unique_ptr<Backend> (*open)(ThreadPool& threads);
};
inline constexpr char kOpenClModuleSymbol[] = "kPiazziOpenClModule";

// The device that Context::opencl() would open, or the reason why there is none.
Result<OpenClInfo> FindOpenClDevice();

// The error of every job that has no OpenCL kernels.
inline Status NotForOpenCl(const std::string& job) {
  return Unavailable(job + " cannot run on the device opencl, which has only blurs and " +
                     "Richardson-Lucy deconvolution");
}

}  // namespace piazzi::internal
