// Derivatives by finite differences, for a residual that can only be computed in doubles.
#pragma once

#include <cmath>
#include <type_traits>
#include <utility>

#include "piazzi/base/internal/function_ref.h"
#include "piazzi/base/span.h"

namespace piazzi {

// How NumericDerivatives takes its differences.
struct Differences {
  // The formula, which trades evaluations for digits.
  enum class Method {
    kCentral,  // Usually two evaluations for each value; about 10 digits.
    kRidders,  // Sixteen more, extrapolated to a step of zero; about 13 digits.
  };
  Method method = Method::kCentral;
  // A first guess at how far a value must move to bend the residual. Each step is checked against
  // what the residual does, so a poor guess costs only further evaluations.
  double scale = 1;
};

namespace internal {

// Writes the residual for a step along some direction, and returns the step as it was rounded.
using Probe = FunctionRef<double(double step, double* residual)>;

struct RiddersSteps {
  double first = 0, shrink = 2;
  int count = 8;
  double enough = 0;  // It stops once each row's error is below this, and this share of the slope.
};

// Ridders' method. Gives the derivative of each row at a step of 0, and an estimate of its error.
// Steps at which the residual is not finite are passed over.
void ExtrapolateDifferences(Probe probe, const RiddersSteps& steps, Span<double> derivative,
                            Span<double> error);

// Fills the row-major derivative by `values`, which `evaluate` reads. `residual` is its result for
// the values as they are.
void DifferentiateNumerically(FunctionRef<void(double* residual)> evaluate,
                              Span<const double> residual, Span<double> values,
                              const Differences& differences, double* jacobian);

}  // namespace internal

// Wraps a functor of the single form whose call operator takes doubles. kSizes are its variables':
//
//   problem.AddResidual(NumericDerivatives<Drag, 3, 1>{Drag{speed}}, velocity, coefficient);
template <typename F, int... kSizes>
struct NumericDerivatives {
  static constexpr int kResiduals = F::kResiduals;
  static constexpr bool kByDifferences = true;
  // The type of the argument that holds one variable.
  template <int>
  using Values = const double*;
  // The type of the argument that gets one variable's Jacobian.
  template <int>
  using Jacobian = double*;

  F functor;
  Differences differences = {};

  void operator()(Values<kSizes>... variables, double* residual) const {
    if constexpr (std::is_void_v<decltype(functor(variables..., residual))>) {
      functor(variables..., residual);
    } else if (!functor(variables..., residual)) {
      for (int row = 0; row < kResiduals; ++row) residual[row] = NAN;
    }
  }

  // Gives the residual and its row-major Jacobian by each variable.
  template <typename S>
  void Linearize(Values<kSizes>... variables, S* residual, Jacobian<kSizes>... jacobians) const {
    (*this)(variables..., residual);
    Differentiate({variables...}, residual, {jacobians...}, std::make_index_sequence<kSlots>());
  }

 private:
  static constexpr size_t kSlots = sizeof...(kSizes);

  template <size_t... kSlot>
  void Differentiate(const double* const (&variables)[kSlots], const double* base,
                     double* const (&jacobians)[kSlots],
                     std::index_sequence<kSlot...> /*slots*/) const {
    constexpr int kSize[] = {kSizes...};
    for (size_t slot = 0; slot < kSlots; ++slot) {
      double moved[(kSizes + ...)];
      for (int i = 0; i < kSize[slot]; ++i) moved[i] = variables[slot][i];
      const auto evaluate = [&](double* residual) {
        (*this)((kSlot == slot ? moved : variables[kSlot])..., residual);
      };
      internal::DifferentiateNumerically(evaluate, {base, kResiduals}, {moved, kSize[slot]},
                                         differences, jacobians[slot]);
    }
  }
};

}  // namespace piazzi
