#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "ceres/dynamic_cost_function.h"
#include "ceres/internal/numeric_diff.h"
#include "ceres/internal/ownership.h"

namespace ceres {

// Differentiates `bool operator()(double const* const* blocks, double* residuals) const`, or the
// residuals of a CostFunction, by finite differences.
template <typename CostFunctor, NumericDiffMethodType kMethod = CENTRAL>
class DynamicNumericDiffCostFunction : public DynamicCostFunction {
 public:
  explicit DynamicNumericDiffCostFunction(const CostFunctor* functor,
                                          Ownership ownership = TAKE_OWNERSHIP,
                                          const NumericDiffOptions& options = {})
      : functor_(functor, {ownership}), options_(options) {}
  explicit DynamicNumericDiffCostFunction(std::unique_ptr<const CostFunctor> functor,
                                          const NumericDiffOptions& options = {})
      : DynamicNumericDiffCostFunction(functor.release(), TAKE_OWNERSHIP, options) {}
  // Makes the functor from these arguments.
  template <typename... Arguments, internal::IfMakes<CostFunctor, Arguments...> = 0>
  explicit DynamicNumericDiffCostFunction(Arguments&&... arguments)
      : DynamicNumericDiffCostFunction(new CostFunctor(std::forward<Arguments>(arguments)...)) {}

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
    return functor(parameters, residuals);
  }

  internal::MaybeOwned<const CostFunctor> functor_;
  NumericDiffOptions options_;
};

}  // namespace ceres
