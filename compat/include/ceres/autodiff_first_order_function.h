#pragma once

#include <memory>
#include <utility>

#include "ceres/autodiff_cost_function.h"
#include "ceres/first_order_function.h"

namespace ceres {

// Differentiates `template <typename T> bool operator()(const T* parameters, T* cost) const`.
template <typename FirstOrderFunctor, int kNumParameters>
class AutoDiffFirstOrderFunction : public FirstOrderFunction {
 public:
  explicit AutoDiffFirstOrderFunction(FirstOrderFunctor* functor,
                                      Ownership ownership = TAKE_OWNERSHIP)
      : function_(functor, ownership) {}
  explicit AutoDiffFirstOrderFunction(std::unique_ptr<FirstOrderFunctor> functor)
      : function_(functor.release()) {}
  // Makes the functor from these arguments.
  template <typename... Arguments, internal::IfMakes<FirstOrderFunctor, Arguments...> = 0>
  explicit AutoDiffFirstOrderFunction(Arguments&&... arguments)
      : function_(std::forward<Arguments>(arguments)...) {}

  bool Evaluate(const double* parameters, double* cost, double* gradient) const override {
    return function_.Evaluate(&parameters, cost, gradient != nullptr ? &gradient : nullptr);
  }
  int NumParameters() const override { return kNumParameters; }

  const FirstOrderFunctor& functor() const { return function_.functor(); }

 private:
  AutoDiffCostFunction<FirstOrderFunctor, 1, kNumParameters> function_;
};

}  // namespace ceres
