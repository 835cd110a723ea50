#pragma once

#include <memory>
#include <utility>

#include "ceres/dynamic_numeric_diff_cost_function.h"
#include "ceres/first_order_function.h"

namespace ceres {

// Differentiates `bool operator()(const double* parameters, double* cost) const` by finite
// differences.
template <typename FirstOrderFunctor, NumericDiffMethodType kMethod, int kNumParameters = DYNAMIC>
class NumericDiffFirstOrderFunction : public FirstOrderFunction {
 public:
  explicit NumericDiffFirstOrderFunction(FirstOrderFunctor* functor,
                                         Ownership ownership = TAKE_OWNERSHIP,
                                         const NumericDiffOptions& options = {})
      : NumericDiffFirstOrderFunction(functor, kNumParameters, ownership, options) {
    static_assert(kNumParameters != DYNAMIC, "DYNAMIC needs the number of parameters");
  }
  NumericDiffFirstOrderFunction(FirstOrderFunctor* functor, int num_parameters,
                                Ownership ownership = TAKE_OWNERSHIP,
                                const NumericDiffOptions& options = {})
      : function_(new OneBlock{{functor, {ownership}}}, TAKE_OWNERSHIP, options) {
    function_.AddParameterBlock(num_parameters);
    function_.SetNumResiduals(1);
  }
  explicit NumericDiffFirstOrderFunction(std::unique_ptr<FirstOrderFunctor> functor,
                                         const NumericDiffOptions& options = {})
      : NumericDiffFirstOrderFunction(functor.release(), TAKE_OWNERSHIP, options) {}
  NumericDiffFirstOrderFunction(std::unique_ptr<FirstOrderFunctor> functor, int num_parameters,
                                const NumericDiffOptions& options = {})
      : NumericDiffFirstOrderFunction(functor.release(), num_parameters, TAKE_OWNERSHIP, options) {}
  // Makes the functor from these arguments.
  template <typename... Arguments, internal::IfMakes<FirstOrderFunctor, Arguments...> = 0>
  explicit NumericDiffFirstOrderFunction(Arguments&&... arguments)
      : NumericDiffFirstOrderFunction(
            new FirstOrderFunctor(std::forward<Arguments>(arguments)...)) {}

  bool Evaluate(const double* parameters, double* cost, double* gradient) const override {
    return function_.Evaluate(&parameters, cost, gradient != nullptr ? &gradient : nullptr);
  }
  int NumParameters() const override { return function_.parameter_block_sizes()[0]; }

  const FirstOrderFunctor& functor() const { return *function_.functor().functor; }

 private:
  struct OneBlock {
    bool operator()(double const* const* blocks, double* cost) const {
      return (*functor)(blocks[0], cost);
    }
    internal::MaybeOwned<FirstOrderFunctor> functor;
  };

  DynamicNumericDiffCostFunction<OneBlock, kMethod> function_;
};

}  // namespace ceres
