#include "evaluation/traced/gpu_program.h"

#include <cstring>
#include <map>
#include <tuple>

#include "base/fork_safe_mutex.h"
#include "evaluation/traced/kernel_compiler.h"

namespace piazzi::internal {
namespace {

struct Loaded {
  CompiledKernel code;  // CUDA may read it at any later launch.
  const void* kernel = nullptr;
};

using LoadedKernels = std::map<std::tuple<int, std::string, std::string>, Loaded>;
LoadedKernels& TheLoadedKernels() {
  static auto* kernels = new LoadedKernels;
  return *kernels;
}

}  // namespace

GpuProgram::GpuProgram(Backend& gpu, const CudaSource& source,
                       const std::vector<std::string>& names)
    : device_(LoaderOf(gpu).device()), kernels_(names.size()) {
  const GpuLoader& loader = LoaderOf(gpu);
  const int architecture = static_cast<GpuBackend&>(gpu).info().compute_capability;
  std::vector<size_t> missing;
  for (size_t k = 0; k < names.size(); ++k) {
    const auto lock = ForkSafeMutex<Loaded>::Lock();
    kernels_[k] = TheLoadedKernels()[{architecture, names[k], source.text}].kernel;
    if (kernels_[k] == nullptr) missing.push_back(k);
  }
  std::vector<CompiledKernel> compiled(names.size());
  gpu.threads().For(static_cast<int64_t>(missing.size()), [&](int64_t task, int) {
    const size_t k = missing[task];
    compiled[k] =
        CompileKernel({source.text, names[k], architecture}, [&] { return loader.OpenCompiler(); });
  });
  for (const size_t k : missing) {
    const auto lock = ForkSafeMutex<Loaded>::Lock();
    Loaded& loaded = TheLoadedKernels()[{architecture, names[k], source.text}];
    if (loaded.kernel == nullptr) {
      loaded.code = std::move(compiled[k]);
      loaded.kernel = loader.Load(loaded.code.cubin, loaded.code.symbol);
    }
    kernels_[k] = loaded.kernel;
  }

  if (!source.table->empty()) table_ = loader.Keep(*source.table);
  const double* table = table_.get();
  functor_.resize(1);
  std::memcpy(functor_.data(), static_cast<const void*>(&table), sizeof(table));
  functor_.insert(functor_.end(), source.constants.begin(), source.constants.end());
}

}  // namespace piazzi::internal
