#include "piazzi/base/context.h"

#include <dlfcn.h>

#include <algorithm>
#include <string>

#include "base/guard.h"
#include "base/stopwatch.h"
#include "base/tuning_cache.h"
#include "piazzi/base/communicator.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi {
namespace {

// The module stays loaded for good, since CUDA cannot be unloaded safely.
internal::OpenGpuFunction LoadCudaModule() {
  // Asking for the driver first spares machines without one the cost of loading CUDA's libraries.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    throw Failure(Unavailable("no NVIDIA driver is installed"));
  }
  void* module = dlopen("libpiazzi_cuda.so", RTLD_LAZY);
  void* function = module != nullptr ? dlsym(module, internal::kOpenGpuSymbol) : nullptr;
  if (function == nullptr) {
    throw Failure(Unavailable(std::string("the CUDA module did not load: ") + dlerror()));
  }
  return reinterpret_cast<internal::OpenGpuFunction>(function);
}

// The ranks of a machine take its GPUs in turn. The driver has been loaded.
int GpuIndex(const ContextOptions& options) {
  if (options.communicator == nullptr) return options.gpu_index;
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  int count = 0;
  reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0);
  reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"))(&count);
  return (options.gpu_index + options.communicator->local_rank()) % std::max(count, 1);
}

}  // namespace

struct Context::Resources {
  ContextOptions options;
  std::unique_ptr<internal::ThreadPool> threads;
  std::unique_ptr<internal::Backend> host;
  std::unique_ptr<internal::GpuBackend> gpu;
  Status gpu_status;
  double start_up_seconds = 0;
  bool threads_started = false;
};

Context::Context(const ContextOptions& options) : resources_(std::make_shared<Resources>()) {
  resources_->options = options;
  const bool divide = options.threads == 0 && options.communicator != nullptr;
  resources_->threads =
      internal::MakeThreadPool(divide ? options.communicator->processors() : options.threads);
  resources_->host = internal::MakeHostBackend(*resources_->threads);
}

const ContextOptions& Context::options() const { return resources_->options; }
int Context::threads() const { return resources_->threads->size(); }
double Context::start_up_seconds() const { return resources_->start_up_seconds; }

std::vector<std::string> Context::warnings() const {
  if (resources_->gpu == nullptr) return {};
  return resources_->gpu->gpu_kernels<internal::LaunchShapes>().warnings;
}

void Context::StartThreads() {
  const internal::ScopedTimer timer(resources_->start_up_seconds);
  resources_->threads->Start();
  resources_->threads_started = true;
}

Result<GpuInfo> Context::OpenGpu() {
  Resources& resources = *resources_;
  if (resources.gpu == nullptr && resources.gpu_status.ok()) {
    const internal::ScopedTimer timer(resources.start_up_seconds);
    resources.gpu_status = internal::Guard([&] {
      const ContextOptions& options = resources.options;
      const internal::OpenGpuFunction open = LoadCudaModule();
      resources.gpu.reset(open(*resources.threads, GpuIndex(options), options.cuda_stream));
      const GpuInfo& info = resources.gpu->info();
      LoadTuningCache(internal::TuningCachePath(info), info,
                      resources.gpu->gpu_kernels<internal::LaunchShapes>());
      if (!resources.threads_started) resources.threads->Start();
      return Status();
    });
  }
  if (resources.gpu == nullptr) return resources.gpu_status;
  return resources.gpu->info();
}

internal::Backend& Context::host() { return *resources_->host; }

internal::GpuBackend& Context::gpu() {
  if (resources_->gpu == nullptr) internal::ThrowIfError(OpenGpu().status());
  resources_->gpu->Activate();
  return *resources_->gpu;
}

}  // namespace piazzi
