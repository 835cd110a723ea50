// Solves a batch of small fits, from a functor or from a trace, on either device.
#pragma once

#include <functional>
#include <string>

#include "base/array_view.h"
#include "kernels/sparse/fit_kernels.h"
#include "piazzi/solver/batch.h"

namespace piazzi::internal {

class FitFunction {
 public:
  using Launch = std::function<void(const FitBatch&)>;

  virtual ~FitFunction() = default;
  virtual HostFitModel OnHost() const = 0;
  // For batches that have the loss, weights and bounds that this one has, or lacks. It throws a
  // Failure that is kUnavailable if there is no code for the GPU.
  virtual Launch OnGpu(GpuBackend& gpu, const FitBatch& like) const = 0;
};

// The arrays may lie on either device. An input holds the numbers of every fit, or of one for all.
struct FitArrays {
  int64_t count = 0;
  int size = 0, residuals = 0;
  int64_t rows = 0, data_size = 0;  // Of a whole fit.
  ArrayView<const double> start, data, weights, lower, upper;
  ArrayView<double> x, cost, covariances;
  ArrayView<int32_t> iterations;
  ArrayView<FitStatus> status;
};

struct FitPlan {
  Device device = Device::kCpu;
  std::string why_not_gpu;  // Set if the GPU was wanted and has no code.
};

// It reads no array of the options. `start` may be `x`.
FitPlan SolveFits(const FitFunction& function, const FitArrays& arrays, const BatchOptions& options,
                  Context& context);

}  // namespace piazzi::internal
