// Launches a FitKernel, whether nvcc or NVRTC has compiled it.
#pragma once

#include <algorithm>

#include "piazzi/cuda_kernels/internal/launch.cuh"
#include "piazzi/evaluation/internal/differentiate.h"
#include "piazzi/evaluation/internal/fit_kernel.cuh"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// The more fits a thread has, the more evenly the lanes of a warp end.
inline void LaunchFits(GpuBackend& gpu, const void* kernel, const void* model,
                       const FitBatch& batch) {
  constexpr int64_t kBusyThreads = 2048,
                    kMaxFitsOfThread = 32;  // The first is for a multiprocessor.
  const int64_t each = std::clamp<int64_t>(
      batch.count / (kBusyThreads * gpu.info().multiprocessors), 1, kMaxFitsOfThread);
  const void* const arguments[] = {model, &batch};
  LaunchKernel(static_cast<cudaStream_t>(gpu.stream()), kernel,
               GridOfWarps(DivideUp(batch.count, each * kWarp)), arguments);
}

// The model of a functor, whose residuals' data lie one after another.
template <typename F, int N>
struct FunctorModel {
  static constexpr int kSize = N, kRows = F::kResiduals;
  static_assert(N <= kMaxGpuFitSize, "this fit has too many parameters for the GPU");

  template <typename Add>
  __device__ void ForResiduals(const double* data, int count, const double* x,
                               const Add& add) const {
    for (int index = 0; index < count; ++index, data += F::kData) {
      double values[kRows], jacobian[kRows * N];
      Differentiator<F, Slots<N>, double>::Linearize(functor, data, x, values, jacobian);
      add(index, values, jacobian);
    }
  }

  static void Launch(GpuBackend& gpu, const void* functor, const FitBatch& batch) {
    const bool plain = !batch.robust() && batch.lower.values == nullptr;
    const auto kernel = plain                           ? FitKernel<FunctorModel, false, false>
                        : batch.lower.values == nullptr ? FitKernel<FunctorModel, true, false>
                                                        : FitKernel<FunctorModel, true, true>;
    LaunchFits(gpu, reinterpret_cast<const void*>(kernel), functor, batch);
  }

  F functor;
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
