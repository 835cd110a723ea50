// The description of a GPU.
#pragma once

#include <cstdint>
#include <string>

namespace piazzi {

// The GPU that Context::OpenGpu has opened.
struct GpuInfo {
  std::string name;
  int compute_capability = 0;  // 90 for 9.0.
  int multiprocessors = 0;
  int fp64_slowdown = 0;  // FP32 operations in the time of one FP64 operation.
  int64_t total_bytes = 0;
  int64_t free_bytes = 0;  // Read once, when the Context opens the GPU.
  int shared_bytes_per_block = 0;
};

}  // namespace piazzi
