// The threads, the GPU and the memory that calls work with.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "piazzi/base/gpu_info.h"
#include "piazzi/base/status.h"

namespace piazzi {

class Communicator;

namespace internal {
class Backend;
class GpuBackend;
}  // namespace internal

// Where the work runs. With kAuto the planner takes the device that it expects to finish first.
enum class Device {
  kAuto,
  kCpu,
  kGpu,     // An NVIDIA GPU, through CUDA.
  kOpenCl,  // A GPU of any maker. It has only blurs and Richardson-Lucy deconvolution.
};

// The settings of a Context, which hold for its whole life.
struct ContextOptions {
  int threads = 0;  // 0: one for each processor.
  // Bytes of working memory on the device that solves; 0: all that it has.
  int64_t memory_limit = 0;
  int gpu_index = 0;            // As CUDA numbers the visible GPUs.
  void* cuda_stream = nullptr;  // A cudaStream_t to queue work on; null: a stream of our own.
  // Makes this process one of several ranks that share the work; see docs/clusters.md. The ranks of
  // one machine divide its processors, and take its GPUs in turn from `gpu_index` on.
  std::shared_ptr<Communicator> communicator = nullptr;
  // So many solves will follow that the time to open the GPU is of no account. Device::kAuto then
  // takes it for problems of a few milliseconds too.
  bool many_solves = false;
};

// The resources that solves share: threads, the GPU with its streams and staging buffers, and the
// memory budget. Making one is cheap, since threads and the GPU start on first use. Copies refer to
// the same resources, and serve one solve at a time.
class Context {
 public:
  // Makes a context without starting its threads or opening the GPU.
  explicit Context(const ContextOptions& options = {});

  // The options that it was made with.
  const ContextOptions& options() const;
  // How many threads work on a call.
  int threads() const;

  // Starts the threads ahead of the first solve.
  void StartThreads();
  // Loads the CUDA module and opens the GPU, once. The error says why there is no usable one.
  Result<GpuInfo> OpenGpu();
  // The time that starting the threads and opening the GPU have taken so far. Summaries report it
  // apart from the solve.
  double start_up_seconds() const;
  // What has gone wrong without stopping anything, such as a damaged tuning cache.
  std::vector<std::string> warnings() const;

  // True if both refer to the same resources.
  bool operator==(const Context& other) const { return resources_ == other.resources_; }

  // Internal. The last two open their device on first use, and throw Failure if they cannot.
  internal::Backend& host();
  internal::GpuBackend& gpu();
  internal::Backend& opencl();

 private:
  struct Resources;
  std::shared_ptr<Resources> resources_;
};

}  // namespace piazzi
