#include "piazzi/base/context.h"

#include <dlfcn.h>

#include <algorithm>
#include <optional>
#include <string>

#include "base/control_groups.h"
#include "base/cuda_driver.h"
#include "base/guard.h"
#include "base/memory_scope.h"
#include "base/modules.h"
#include "base/opencl_module.h"
#include "base/stopwatch.h"
#include "base/tuning_cache.h"
#include "base/workers.h"
#include "piazzi/base/communicator.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi {

void* internal::LoadModule(const std::string& name, const char* file, const char* symbol) {
  void* module = dlopen(file, RTLD_LAZY);
  void* address = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (address != nullptr) return address;
  throw Failure(Unavailable("the " + name + " module did not load: " + dlerror()));
}

namespace {

internal::OpenGpuFunction LoadCudaModule() {
  // Asking for the driver first spares machines without one the cost of loading CUDA's libraries.
  if (internal::CudaDriver() == nullptr) {
    throw Failure(Unavailable("no NVIDIA driver is installed"));
  }
  return reinterpret_cast<internal::OpenGpuFunction>(
      internal::LoadModule("CUDA", "libpiazzi_cuda.so", internal::kOpenGpuSymbol));
}

const internal::OpenClModule& LoadOpenClModule() {
  return *static_cast<const internal::OpenClModule*>(
      internal::LoadModule("OpenCL", "libpiazzi_opencl.so", internal::kOpenClModuleSymbol));
}

// The ranks of a machine take its GPUs in turn. The driver has been loaded.
int GpuIndex(const ContextOptions& options) {
  if (options.communicator == nullptr) return options.gpu_index;
  int count = 0;
  internal::DriverFunction<unsigned>("cuInit")(0);
  internal::DriverFunction<int*>("cuDeviceGetCount")(&count);
  return (options.gpu_index + options.communicator->local_rank()) % std::max(count, 1);
}

}  // namespace

Result<internal::OpenClInfo> internal::FindOpenClDevice() {
  return Guard([]() -> Result<OpenClInfo> { return LoadOpenClModule().describe(); });
}

struct Context::Resources {
  ContextOptions options;
  std::unique_ptr<internal::ThreadPool> threads;
  std::unique_ptr<internal::Backend> host, opencl;
  std::optional<internal::MemoryScope> host_budget;
  std::unique_ptr<internal::GpuBackend> gpu;
  Status gpu_status;
  double start_up_seconds = 0;
  bool threads_started = false;
};

Context::Context(const ContextOptions& options) : resources_(std::make_shared<Resources>()) {
  resources_->options = options;
  const bool divide = options.threads == 0 && options.communicator != nullptr;
  resources_->threads = internal::MakeThreadPool(
      divide ? std::min(options.communicator->processors(), internal::AvailableProcessors())
             : options.threads);
  resources_->host = internal::MakeHostBackend(*resources_->threads);
  if (options.memory_limit == 0) {
    resources_->host_budget.emplace(*resources_->host, internal::HostMemoryBudget(0));
  }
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
      internal::CurrentGpuScope::BeforeChange();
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
  internal::CurrentGpuScope::BeforeChange();
  resources_->gpu->Activate();
  return *resources_->gpu;
}

internal::Backend& Context::opencl() {
  if (resources_->opencl == nullptr) {
    const internal::ScopedTimer timer(resources_->start_up_seconds);
    resources_->opencl = LoadOpenClModule().open(*resources_->threads);
  }
  return *resources_->opencl;
}

}  // namespace piazzi
