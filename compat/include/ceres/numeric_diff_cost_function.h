#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "ceres/internal/numeric_diff.h"
#include "ceres/internal/ownership.h"
#include "ceres/sized_cost_function.h"

namespace ceres {

// Differentiates `bool operator()(const double* block, ..., double* residuals) const`, or the
// residuals of a CostFunction, by finite differences.
template <typename CostFunctor, NumericDiffMethodType kMethod, int kNumResiduals, int... Ns>
class NumericDiffCostFunction : public SizedCostFunction<kNumResiduals, Ns...> {
 public:
  explicit NumericDiffCostFunction(CostFunctor* functor, Ownership ownership = TAKE_OWNERSHIP,
                                   int num_residuals = kNumResiduals,
                                   const NumericDiffOptions& options = {})
      : functor_(functor, {ownership}), options_(options) {
    if (kNumResiduals == DYNAMIC) this->set_num_residuals(num_residuals);
  }
  explicit NumericDiffCostFunction(std::unique_ptr<CostFunctor> functor,
                                   int num_residuals = kNumResiduals,
                                   const NumericDiffOptions& options = {})
      : NumericDiffCostFunction(functor.release(), TAKE_OWNERSHIP, num_residuals, options) {}
  // Makes the functor from these arguments.
  template <typename... Arguments, internal::IfMakes<CostFunctor, Arguments...> = 0>
  explicit NumericDiffCostFunction(Arguments&&... arguments)
      : NumericDiffCostFunction(new CostFunctor(std::forward<Arguments>(arguments)...)) {}

  bool Evaluate(double const* const* parameters, double* residuals,
                double** jacobians) const override {
    if (jacobians == nullptr) {
      return Call(*functor_, parameters, residuals, std::is_base_of<CostFunction, CostFunctor>());
    }
    return internal::EvaluateByDifferences(*this, kMethod, options_, parameters, residuals,
                                           jacobians);
  }

  const CostFunctor& functor() const { return *functor_; }

 private:
  static bool Call(const CostFunction& function, double const* const* parameters, double* residuals,
                   std::true_type /*is_cost_function*/) {
    return function.Evaluate(parameters, residuals, nullptr);
  }
  template <typename Functor>
  static bool Call(const Functor& functor, double const* const* parameters, double* residuals,
                   std::false_type /*is_cost_function*/) {
    return internal::CallWithBlocks<internal::StaticParameterDims<Ns...>>(functor, parameters,
                                                                          residuals);
  }

  internal::MaybeOwned<CostFunctor> functor_;
  NumericDiffOptions options_;
};

}  // namespace ceres
