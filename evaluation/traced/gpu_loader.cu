#ifdef __CUDACC__  // The build also compiles the .cu files of this layer for AVX2 and AVX-512.
#include <dlfcn.h>

#include "cuda_kernels/cuda_backend.cuh"
#include "evaluation/traced/gpu_loader.h"
#include "piazzi/evaluation/internal/launch_fits.cuh"
#include "piazzi/evaluation/internal/launch_residual.cuh"

#if CUDART_VERSION >= 12080  // Earlier runtimes cannot load code, and traces then run on the host.
namespace piazzi::internal {
namespace {

class CudaLoader final : public GpuLoader {
 public:
  explicit CudaLoader(CudaBackend& gpu) : gpu_(gpu) {
    Check(cudaGetDevice(&device_), "selecting the GPU");
  }

  int device() const override { return device_; }

  void* OpenCompiler() const override {
    const std::string name = "libnvrtc.so." + std::to_string(CUDART_VERSION / 1000);
    void* library = dlopen(name.c_str(), RTLD_LAZY);
    if (library == nullptr)
      throw Failure(Unavailable(std::string("NVRTC did not load: ") + dlerror()));
    return library;
  }

  const void* Load(const std::string& cubin, const std::string& symbol) const override {
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    Check(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
          "loading a kernel");
    Check(cudaLibraryGetKernel(&kernel, library, symbol.c_str()), "loading a kernel");
    return kernel;
  }

  std::shared_ptr<const double> Keep(Span<const double> table) const override {
    double* memory = nullptr;
    Check(cudaMalloc(&memory, table.size() * sizeof(double)), "allocating GPU memory");
    std::shared_ptr<const double> kept(
        memory, [](const double* copy) { cudaFree(const_cast<double*>(copy)); });
    gpu_.Upload(memory, table.data(), table.size() * sizeof(double));
    gpu_.Synchronize();
    return kept;
  }

  bool CanStage(int rows, int widest_slot) const override {
    int bytes = 0;
    Check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device_),
          "reading the GPU's properties");
    constexpr int kStaticBytes = 1 << 10;
    return int64_t{rows} * widest_slot <= kMaxStagingDoubles &&
           StagingDoubles(rows, widest_slot) <=
               std::min<int>(kMaxStagingDoubles, (bytes - kStaticBytes) / sizeof(double));
  }

  void LaunchResidual(const void* const* kernels, Span<const double> functor,
                      const ResidualLaunch& launch) const override {
    int widest = 0;
    for (const SlotInput& slot : launch.batch.slots) widest = std::max(widest, slot.size);
    const ResidualCode code{kernels[0],
                            kernels[1],
                            kernels + 2,
                            StagingDoubles(launch.batch.rows, widest),
                            static_cast<int>(functor.size() * sizeof(double)),
                            alignof(double)};
    internal::LaunchResidual(code, functor.data(), launch);
  }

  void LaunchFits(const void* kernel, const void* model, const FitBatch& batch) const override {
    internal::LaunchFits(gpu_, kernel, model, batch);
  }

  void Launch(const void* kernel, int64_t items, const void* const* arguments) const override {
    LaunchKernel(gpu_.cuda_stream(), kernel, GridFor(items, kWarpsPerBlock * kWarp), arguments);
  }

 private:
  CudaBackend& gpu_;
  int device_ = 0;
};

}  // namespace

PIAZZI_GPU_KERNELS(GpuLoader, CudaLoader);

}  // namespace piazzi::internal
#endif
#endif
