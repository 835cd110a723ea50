// What the CUDA module does for kernels that are compiled at run time.
#pragma once

#include <memory>
#include <string>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

struct FitBatch;
struct ResidualLaunch;

class GpuLoader : public Kernels {
 public:
  virtual int device() const = 0;
  // NVRTC as dlopen gives it, from where the module finds the rest of CUDA.
  virtual void* OpenCompiler() const = 0;
  // The kernel stays loaded for good, and serves every GPU of its architecture.
  virtual const void* Load(const std::string& cubin, const std::string& symbol) const = 0;
  // A copy on this GPU, which may outlive the back end.
  virtual std::shared_ptr<const double> Keep(Span<const double> table) const = 0;

  // Whether a residual's cells fit in shared memory.
  virtual bool CanStage(int rows, int widest_slot) const = 0;
  // `kernels` are those of the cost, of the linearisation, and of each slot's gradient.
  virtual void LaunchResidual(const void* const* kernels, Span<const double> functor,
                              const ResidualLaunch& launch) const = 0;
  virtual void LaunchFits(const void* kernel, const void* model, const FitBatch& batch) const = 0;
  // With a thread for each item.
  virtual void Launch(const void* kernel, int64_t items, const void* const* arguments) const = 0;
};

inline GpuLoader& LoaderOf(Backend& gpu) { return gpu.gpu_kernels<GpuLoader>(); }

}  // namespace piazzi::internal
