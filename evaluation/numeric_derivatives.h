// Derivatives by finite differences, for a residual that can only be computed in doubles.
#pragma once

#include <cmath>
#include <type_traits>
#include <utility>

#include "piazzi/base/internal/function_ref.h"
#include "piazzi/base/span.h"

namespace piazzi {

struct Differences {
  enum class Method {
    kCentral,  // Two evaluations for each value; about 10 digits.
    kRidders,  // Sixteen, extrapolated to a step of zero; about 13 digits.
  };
  Method method = Method::kCentral;
  // Roughly how far a value must move to bend the residual. Steps follow this and not the size of
  // the value, which depends on where the origin is.
  double scale = 1;
};

namespace internal {

// Writes the residual for a step along some direction, and returns the step as it was rounded.
using Probe = FunctionRef<double(double step, double* residual)>;

// The step of a central difference that balances the error of the formula with that of rounding.
double CentralStep(double value, double scale);

// Ridders' method. Gives the derivative of each row at a step of 0, and an estimate of its error.
// Steps at which the residual is not finite are passed over.
void ExtrapolateDifferences(Probe probe, double scale, Span<double> derivative, Span<double> error);

// Fills the row-major derivative of `rows` residuals by `values`, which `evaluate` reads.
void DifferentiateNumerically(FunctionRef<void(double* residual)> evaluate, int rows,
                              Span<double> values, const Differences& differences,
                              double* jacobian);

}  // namespace internal

// Wraps a functor of the single form whose call operator takes doubles. kSizes are its variables':
//
//   problem.AddResidual(NumericDerivatives<Drag, 3, 1>{Drag{speed}}, velocity, coefficient);
template <typename F, int... kSizes>
struct NumericDerivatives {
  static constexpr int kResiduals = F::kResiduals;
  template <int>
  using Values = const double*;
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

  template <typename S>
  void Linearize(Values<kSizes>... variables, S* residual, Jacobian<kSizes>... jacobians) const {
    (*this)(variables..., residual);
    Differentiate({variables...}, {jacobians...}, std::make_index_sequence<kSlots>());
  }

 private:
  static constexpr size_t kSlots = sizeof...(kSizes);

  template <size_t... kSlot>
  void Differentiate(const double* const (&variables)[kSlots], double* const (&jacobians)[kSlots],
                     std::index_sequence<kSlot...> /*slots*/) const {
    constexpr int kSize[] = {kSizes...};
    for (size_t slot = 0; slot < kSlots; ++slot) {
      double moved[(kSizes + ...)];
      for (int i = 0; i < kSize[slot]; ++i) moved[i] = variables[slot][i];
      const auto evaluate = [&](double* residual) {
        (*this)((kSlot == slot ? moved : variables[kSlot])..., residual);
      };
      internal::DifferentiateNumerically(evaluate, kResiduals, {moved, kSize[slot]}, differences,
                                         jacobians[slot]);
    }
  }
};

}  // namespace piazzi
