// Opts functors and manifolds in to the GPU, AVX2 and AVX-512. Put the lines in a .cu file, outside
// any namespace, and give the file to the CMake function piazzi_add_residuals():
//
//   PIAZZI_COMPILE_RESIDUAL(Reprojection, 9, 3);  // The functor, and its variables' sizes.
//   PIAZZI_COMPILE_MANIFOLD(Circle);
//
// The types must not be in an unnamed namespace, since they are found again by name. A shared
// library that holds such lines must stay loaded; link a plug-in with `-z nodelete`.
#pragma once

#include <algorithm>

#include "piazzi/base/internal/registry.h"
#include "piazzi/evaluation/internal/residual_kernel.h"
#include "piazzi/evaluation/manifold.h"

#ifdef __CUDACC__
#include "piazzi/evaluation/internal/launch_residual.cuh"
#include "piazzi/evaluation/internal/manifold_kernels.cuh"
#endif

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// Inner iterations, and a solve with fixed cameras, want only the derivatives by a point that comes
// last.
template <typename F, typename SlotList>
void EvaluateWantedSlots(const F& functor, const ResidualChunk& chunk) {
  constexpr int kLast = SlotList::kCount - 1, kBefore = SlotList::Start(kLast);
  if constexpr (!kIsAnalytic<F> && kBefore >= 2 * SlotList::Size(kLast)) {
    if (chunk.jacobian != nullptr && std::count(chunk.wanted, chunk.wanted + kLast, true) == 0) {
      return EvaluateChunk<F, SlotList, kBefore>(functor, chunk);
    }
  }
  EvaluateChunk<F, SlotList>(functor, chunk);
}

template <typename F, typename SlotList, bool kGuess>
void CompileFunctor() {
#if defined(__CUDACC__)
  Register<GpuResidualKey<F, SlotList, kGuess>>(&CompiledResidual<F, SlotList, kGuess>::Launch);
#elif defined(PIAZZI_VARIANT)
  Register<WideResidualKey<F, SlotList, Isa::PIAZZI_VARIANT>>(&EvaluateWantedSlots<F, SlotList>);
#endif
}

template <typename F, int... kSizes>
bool CompileResidual() {
  CompileFunctor<F, Slots<kSizes...>, false>();
  if constexpr (kHasGuess<F>) CompileFunctor<typename F::Guess, Slots<kSizes...>, true>();
  return true;
}

template <typename M>
bool CompileManifold() {
#ifdef __CUDACC__
  Register<GpuManifoldKey<M>>(&LaunchManifold<M>);
#endif
  return true;
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal

// Compiles a functor of the batch form. The arguments are its type and its variables' sizes.
#define PIAZZI_COMPILE_RESIDUAL(...)                                              \
  [[maybe_unused]] static const bool PIAZZI_JOIN(piazzi_compiled_, __COUNTER__) = \
      ::piazzi::internal::CompileResidual<__VA_ARGS__>()

// Compiles a manifold type for the GPU.
#define PIAZZI_COMPILE_MANIFOLD(...)                                              \
  [[maybe_unused]] static const bool PIAZZI_JOIN(piazzi_compiled_, __COUNTER__) = \
      ::piazzi::internal::CompileManifold<__VA_ARGS__>()
