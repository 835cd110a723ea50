// Many small fits at once, each solved on its own.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "piazzi/base/context.h"
#include "piazzi/base/span.h"
#include "piazzi/evaluation/compile.h"
#include "piazzi/math/internal/batch_fit.h"

#ifdef __CUDACC__
#include "piazzi/evaluation/internal/launch_fits.cuh"
#endif

namespace piazzi {

// The settings of SolveBatch. The tolerances mean what those of Options do.
struct BatchOptions {
  Device device = Device::kAuto;
  int max_iterations = 200;  // Of each fit. Rejected steps count.
  double function_tolerance = 1e-8;
  double gradient_tolerance = 1e-8;
  double parameter_tolerance = 1e-8;

  Loss loss;  // Of each residual.
  // These three are empty, or hold the numbers of one fit, which then serve for all, or those of
  // every fit. A weight multiplies the cost of a residual, and one of 0 switches it off. A start
  // outside the bounds is moved onto them.
  Span<const double> weights, lower, upper;

  bool covariances = false;
  // When another thread or a signal handler sets this, the call ends with an error.
  const std::atomic<bool>* interrupt = nullptr;
};

// The outcome of SolveBatch, with an entry for each fit.
struct BatchSummary {
  Device device = Device::kCpu;
  std::vector<FitStatus> status;
  std::vector<double> costs;
  std::vector<int32_t> iterations;
  // If they were asked for: N x N for each fit, for weighted residuals of unit variance. They are
  // NaN where a fit has not converged, or does not determine all its values.
  std::vector<double> covariances;
};

namespace internal {

template <typename F, int N>
struct GpuFitKey {
  using Function = void (*)(GpuBackend&, const void* functor, const FitBatch&);
};
using GpuFitLaunch = GpuFitKey<void, 0>::Function;

Result<BatchSummary> SolveFunctorBatch(const ResidualKernel& kernel, int size,
                                       GpuFitLaunch (*find)(const Backend&), Span<double> x,
                                       Span<const double> data, const BatchOptions& options,
                                       Context& context);

inline namespace PIAZZI_ISA {

template <typename F, int N>
bool CompileFit() {
#ifdef __CUDACC__
  return Register<GpuFitKey<F, N>>(&FunctorModel<F, N>::Launch);
#else
  CompileFunctor<F, Slots<N>, false>();
  return true;
#endif
}

}  // namespace PIAZZI_ISA
}  // namespace internal

// Solves a fit for each N numbers of `x`, from there and in place. Every fit has its own damping
// and its own end, so one that fails harms no other.
//
// The functor is of the batch form that Problem describes, with one variable of N values, at most
// 32. All fits have the same number of residuals, and `data` holds kData numbers for each residual
// of each fit in turn. Without PIAZZI_COMPILE_FIT, it runs on the CPU in portable code.
template <int N, typename F>
Result<BatchSummary> SolveBatch(const F& functor, Span<double> x, Span<const double> data,
                                const BatchOptions& options, Context& context) {
  static_assert(N <= internal::kMaxFitSize && F::kData > 0);
  static_assert(!internal::kHasLoss<F> && !internal::kHasTangentJacobians<F>,
                "the fits of a batch take their loss from the options, and have no manifold");
  const auto find = [](const internal::Backend& gpu) {
    return internal::Find<internal::GpuFitKey<F, N>>(gpu);
  };
  return internal::SolveFunctorBatch(internal::SharedFunctor<F, internal::Slots<N>>(functor), N,
                                     find, x, data, options, context);
}

// The same, in a Context of its own.
template <int N, typename F>
Result<BatchSummary> SolveBatch(const F& functor, Span<double> x, Span<const double> data,
                                const BatchOptions& options = {}) {
  Context context;
  return SolveBatch<N>(functor, x, data, options, context);
}

}  // namespace piazzi

// Opts a functor's batches of fits in to the GPU, AVX2 and AVX-512. It takes the functor and the
// number of parameters, at most 16, and goes where PIAZZI_COMPILE_RESIDUAL does.
#define PIAZZI_COMPILE_FIT(...)                                                   \
  [[maybe_unused]] static const bool PIAZZI_JOIN(piazzi_compiled_, __COUNTER__) = \
      ::piazzi::internal::CompileFit<__VA_ARGS__>()
