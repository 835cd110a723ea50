// A batch's entry points on the host and on a GPU. Those of a functor are all that a user's
// translation unit compiles: gathering, losses, manifolds and sums are the library's.
#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "piazzi/base/internal/isa.h"
#include "piazzi/base/internal/registry.h"
#include "piazzi/base/lanes.h"
#include "piazzi/evaluation/internal/differentiate.h"
#include "piazzi/math/internal/residual_chunk.h"

namespace piazzi::internal {

struct KernelTraits {
  const std::type_info* type = nullptr;
  int rows = 0, data_size = 0;
  int slot_count = 0;
  const int* tangent_sizes = nullptr;  // Set if the Jacobians are by the tangent vectors.
  bool has_loss = false;
  bool may_run_on_gpu = false;  // Whether OnGpu() can ever give an entry point.
  int shared_bytes = 0;         // The size of a functor that the whole batch shares.
  bool by_differences = false;  // Its derivatives have at most about ten digits.
};

struct ResidualLaunch;

// Queues a kernel's work on a GPU.
struct GpuEntry {
  void (*launch)(const void* state, const ResidualLaunch&) = nullptr;
  const void* state = nullptr;

  explicit operator bool() const { return launch != nullptr; }
  void operator()(const ResidualLaunch& arguments) const { launch(state, arguments); }
};

class ResidualKernel : public ChunkFunction {
 public:
  explicit ResidualKernel(const KernelTraits& traits) : traits_(traits) {}
  const KernelTraits& traits() const { return traits_; }

  // Empty if there is no code for this GPU.
  virtual GpuEntry OnGpu(const Backend& /*gpu*/) const { return {}; }
  // The functor that the whole batch shares, if there is one.
  virtual const void* shared() const { return nullptr; }
  // The batch's Guess functor, if it has one.
  virtual const ResidualKernel* guess() const { return nullptr; }
  // Where each residual has a functor of its own: moves one to the end, or the last to a position.
  virtual void Append(void* /*functor*/) {}
  virtual void MoveLastTo(int32_t /*position*/) {}

 private:
  KernelTraits traits_;
};

template <typename F, typename SlotList, Isa kIsa>
struct WideResidualKey {
  using Function = void (*)(const F&, const ResidualChunk&);
};

template <typename F, typename SlotList, bool kGuess>
struct GpuResidualKey {
  using Function = void (*)(const void* functor, const ResidualLaunch&);
};

template <typename F, typename SlotList>
KernelTraits TraitsOf() {
  KernelTraits traits;
  traits.type = &typeid(F);
  traits.rows = F::kResiduals;
  traits.slot_count = SlotList::kCount;
  traits.has_loss = kHasLoss<F>;
  traits.by_differences = kIsByDifferences<F>;
  if constexpr (kHasTangentJacobians<F>) traits.tangent_sizes = &F::kTangentSizes[0];
  if constexpr (kIsBatched<F>) {
    traits.data_size = F::kData;
    traits.may_run_on_gpu = true;
    traits.shared_bytes = std::is_empty_v<F> ? 0 : sizeof(F);
  }
  return traits;
}

inline namespace PIAZZI_ISA {

template <typename S>
inline __attribute__((always_inline)) void LoadValue(const double* source, S& value) {
  if constexpr (std::is_same_v<S, double>) {
    value = *source;
  } else {
    value = LoadLanes(source);
  }
}

template <typename S>
inline __attribute__((always_inline)) void StoreValue(const S& value, double* target) {
  if constexpr (std::is_same_v<S, double>) {
    *target = value;
  } else {
    StoreLanes(value, target);
  }
}

// Evaluates the residuals of a chunk that start at `lane`: one if S is double, else kLanes.
// Derivatives are by the values from kFirst on.
template <typename F, typename SlotList, int kFirst = 0, typename S>
inline __attribute__((always_inline)) void EvaluateLanes(const F& functor, int data_size,
                                                         const ResidualChunk& chunk, int lane,
                                                         S* data) {
  constexpr int kRows = F::kResiduals, kColumns = SlotList::kTotal;
  const auto load = [lane](const double* rows, int count, S* values) {
    PIAZZI_UNROLL
    for (int i = 0; i < count; ++i) LoadValue(rows + i * kChunk + lane, values[i]);
  };
  const auto store = [lane](const S* values, int count, double* rows) {
    PIAZZI_UNROLL
    for (int i = 0; i < count; ++i) StoreValue(values[i], rows + i * kChunk + lane);
  };
  S x[kColumns], residual[kRows];
  load(chunk.data, data_size, data);
  load(chunk.variables, kColumns, x);
  if (chunk.jacobian == nullptr) {
    Differentiator<F, SlotList, S>::Call(functor, data, x, residual);
  } else {
    S jacobian[kRows * kColumns];
    if constexpr (kHasTangentJacobians<F>) {
      for (S& entry : jacobian) entry = 0.0;
    }
    Differentiator<F, SlotList, S>::template Linearize<kFirst, kColumns - kFirst>(
        functor, data, x, residual, jacobian);
    PIAZZI_UNROLL
    for (int first = kFirst; first < kRows * kColumns; first += kColumns) {
      store(jacobian + first, kColumns - kFirst, chunk.jacobian + first * kChunk);
    }
  }
  store(residual, kRows, chunk.residuals);
}

template <typename S, typename F>
void EvaluateOwnLoss(const F& functor, int lane, const double* squared_norm, double* rho,
                     double* slope) {
  if constexpr (kHasLoss<F>) {
    S square;
    LoadValue(squared_norm + lane, square);
    const Dual<S, 1> loss = functor.loss(Dual<S, 1>(square, 0));
    StoreValue(loss.value, rho + lane);
    StoreValue(loss.partial[0], slope + lane);
  }
}

template <typename F, typename SlotList, int kFirst = 0>
__attribute__((flatten)) void EvaluateChunk(const F& functor, const ResidualChunk& chunk) {
  for (int lane = 0; lane < chunk.count; lane += kLanes) {
    Lanes data[F::kData > 0 ? F::kData : 1];
    EvaluateLanes<F, SlotList, kFirst>(functor, F::kData, chunk, lane, data);
  }
}

// One functor for the whole batch, run on lanes.
template <typename F, typename SlotList, bool kGuess = false>
class SharedFunctor final : public ResidualKernel {
  static_assert(std::is_trivially_copyable_v<F>, "a functor with kData must be trivially copyable");

 public:
  explicit SharedFunctor(const F& functor)
      : ResidualKernel(TraitsOf<F, SlotList>()), functor_(functor) {
    if constexpr (kHasGuess<F>) {
      using Guess = typename F::Guess;
      if constexpr (std::is_constructible_v<Guess, const F&>) {
        guess_ = std::make_unique<SharedFunctor<Guess, SlotList, true>>(Guess(functor));
      } else {
        guess_ = std::make_unique<SharedFunctor<Guess, SlotList, true>>(Guess{});
      }
    }
    const auto wide =
        ForBestIsa(decltype(evaluate_){nullptr}, Find<WideResidualKey<F, SlotList, Isa::kAvx2>>(),
                   Find<WideResidualKey<F, SlotList, Isa::kAvx512>>());
    if (wide != nullptr) evaluate_ = wide;
  }

  void Evaluate(const ResidualChunk& chunk) const override { evaluate_(functor_, chunk); }
  void EvaluateLoss(const ResidualChunk& chunk, const double* squared_norm, double* rho,
                    double* slope) const override {
    for (int lane = 0; lane < chunk.count; lane += kLanes) {
      EvaluateOwnLoss<Lanes>(functor_, lane, squared_norm, rho, slope);
    }
  }
  GpuEntry OnGpu(const Backend& gpu) const override {
    return {Find<GpuResidualKey<F, SlotList, kGuess>>(gpu), &functor_};
  }
  const void* shared() const override { return &functor_; }
  const ResidualKernel* guess() const override { return guess_.get(); }

 private:
  F functor_;
  void (*evaluate_)(const F&, const ResidualChunk&) = &EvaluateChunk<F, SlotList>;
  std::unique_ptr<ResidualKernel> guess_;
};

// A functor for each residual, run one at a time.
template <typename F, typename SlotList>
class OwnFunctors final : public ResidualKernel {
 public:
  OwnFunctors() : ResidualKernel(TraitsOf<F, SlotList>()) {}

  void Evaluate(const ResidualChunk& chunk) const override {
    for (int lane = 0; lane < chunk.count; ++lane) {
      EvaluateLanes<F, SlotList, 0, double>(At(chunk.positions[lane]), 0, chunk, lane, nullptr);
    }
  }
  void EvaluateLoss(const ResidualChunk& chunk, const double* squared_norm, double* rho,
                    double* slope) const override {
    for (int lane = 0; lane < chunk.count; ++lane) {
      EvaluateOwnLoss<double>(At(chunk.positions[lane]), lane, squared_norm, rho, slope);
    }
  }
  void Append(void* functor) override {
    F& added = *static_cast<F*>(functor);
    if constexpr (kInPlace) {
      functors_.push_back(std::move(added));
    } else {
      functors_.push_back(std::make_unique<F>(std::move(added)));
    }
  }
  void MoveLastTo(int32_t position) override {
    Kept* target = &functors_[position];
    if (target != &functors_.back()) {  // Functors often have const members, and no assignment.
      target->~Kept();
      new (target) Kept(std::move(functors_.back()));
    }
    functors_.pop_back();
  }

 private:
  // Removing must not fail, and moving a functor that has a const container allocates.
  static constexpr bool kInPlace =
      std::is_nothrow_move_constructible_v<F> || std::is_trivially_destructible_v<F>;
  using Kept = std::conditional_t<kInPlace, F, std::unique_ptr<F>>;

  const F& At(int32_t position) const {
    if constexpr (kInPlace) {
      return functors_[position];
    } else {
      return *functors_[position];
    }
  }

  std::vector<Kept> functors_;
};

template <typename F, typename SlotList>
std::unique_ptr<ResidualKernel> MakeResidualKernel(const void* functor) {
  if constexpr (kIsBatched<F>) {
    return std::make_unique<SharedFunctor<F, SlotList>>(*static_cast<const F*>(functor));
  } else {
    return std::make_unique<OwnFunctors<F, SlotList>>();
  }
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
