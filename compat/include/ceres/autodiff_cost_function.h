#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>

#include "ceres/internal/autodiff.h"
#include "ceres/internal/ownership.h"
#include "ceres/sized_cost_function.h"
#include "ceres/types.h"

// In an optimised build a functor is inlined whole into its derivative. On x86 that copy is
// compiled for AVX2 whatever the program's flags, and used where the processor has it. Defining
// PIAZZI_CERES_PLAIN_JETS leaves the copy out.
#if defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(PIAZZI_CERES_PLAIN_JETS)
#if defined(__x86_64__) && !(defined(__AVX2__) && defined(__FMA__))
#define PIAZZI_WIDE_JETS __attribute__((flatten, target("avx2,fma")))
#define PIAZZI_WIDE_JETS_RUN ::ceres::internal::ProcessorHasAvx2()
#else
#define PIAZZI_WIDE_JETS __attribute__((flatten))
#define PIAZZI_WIDE_JETS_RUN true
#endif
#else
#define PIAZZI_WIDE_JETS
#define PIAZZI_WIDE_JETS_RUN false
#endif

namespace ceres {

// Differentiates `template <typename T> bool operator()(const T* block, ..., T* residuals) const`.
template <typename CostFunctor, int kNumResiduals, int... Ns>
class AutoDiffCostFunction : public SizedCostFunction<kNumResiduals, Ns...> {
 public:
  explicit AutoDiffCostFunction(CostFunctor* functor, Ownership ownership = TAKE_OWNERSHIP)
      : functor_(functor, {ownership}) {
    static_assert(kNumResiduals != DYNAMIC, "DYNAMIC needs the number of residuals");
  }
  AutoDiffCostFunction(CostFunctor* functor, int num_residuals,
                       Ownership ownership = TAKE_OWNERSHIP)
      : functor_(functor, {ownership}) {
    static_assert(kNumResiduals == DYNAMIC, "only DYNAMIC takes a number of residuals");
    this->set_num_residuals(num_residuals);
  }
  explicit AutoDiffCostFunction(std::unique_ptr<CostFunctor> functor)
      : AutoDiffCostFunction(functor.release()) {}
  AutoDiffCostFunction(std::unique_ptr<CostFunctor> functor, int num_residuals)
      : AutoDiffCostFunction(functor.release(), num_residuals) {}
  // Makes the functor from these arguments.
  template <typename... Arguments, internal::IfMakes<CostFunctor, Arguments...> = 0>
  explicit AutoDiffCostFunction(Arguments&&... arguments)
      : AutoDiffCostFunction(new CostFunctor(std::forward<Arguments>(arguments)...)) {}

  bool Evaluate(double const* const* parameters, double* residuals,
                double** jacobians) const final {
    if (jacobians == nullptr)
      return internal::CallWithBlocks<Dims>(*functor_, parameters, residuals);
    return internal::DifferentiateBlocks<kNumResiduals, Dims>(
        parameters, this->num_residuals(), jacobians, [&](const double* values, double* jacobian) {
          return strided_evaluator()(*this, values, residuals, jacobian, 1);
        });
  }

  const CostFunctor& functor() const { return *functor_; }

 private:
  using Dims = internal::StaticParameterDims<Ns...>;
  // Longer Jets do not fit in registers, and inlining them costs compile time for little.
  using IsShort = std::integral_constant<bool, Dims::kNumParameters <= 32>;

  internal::StridedEvaluator strided_evaluator() const final { return Choose(IsShort()); }
  static internal::StridedEvaluator Choose(std::false_type /*is_short*/) { return &Plain; }
  static internal::StridedEvaluator Choose(std::true_type /*is_short*/) {
    return PIAZZI_WIDE_JETS_RUN ? &Wide : &Plain;
  }

  PIAZZI_WIDE_JETS static bool Wide(const CostFunction& function, const double* values,
                                    double* residuals, double* jacobian, std::ptrdiff_t stride) {
    return Plain(function, values, residuals, jacobian, stride);
  }

  static bool Plain(const CostFunction& function, const double* values, double* residuals,
                    double* jacobian, std::ptrdiff_t stride) {
    const CostFunctor& functor = static_cast<const AutoDiffCostFunction&>(function).functor();
    const int rows = kNumResiduals == DYNAMIC ? function.num_residuals() : kNumResiduals;
    if (jacobian != nullptr) {
      return internal::DifferentiateStrided<kNumResiduals, Dims>(functor, rows, values, residuals,
                                                                 jacobian, stride);
    }
    internal::Scratch<double, Dims::kNumParameters> inputs(Dims::kNumParameters);
    internal::Scratch<double, kNumResiduals> outputs(rows);
    for (int k = 0; k < Dims::kNumParameters; ++k) inputs[k] = values[k * stride];
    std::fill_n(outputs.data(), rows, std::numeric_limits<double>::quiet_NaN());
    if (!internal::CallWithValues<Dims>(functor, inputs.data(), outputs.data())) return false;
    for (int row = 0; row < rows; ++row) residuals[row * stride] = outputs[row];
    return true;
  }

  internal::MaybeOwned<CostFunctor> functor_;
};

}  // namespace ceres

#undef PIAZZI_WIDE_JETS
#undef PIAZZI_WIDE_JETS_RUN
