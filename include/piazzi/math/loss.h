// Robust losses. A residual r costs rho(|r|^2) / 2.
#pragma once

#include "piazzi/math/dual.h"

namespace piazzi {

// The ready losses. Loss gives their formulas.
enum class LossKind { kSquared, kHuber, kSoftL1, kCauchy, kArctan, kTukey, kGemanMcClure };

// `scale` is the length of residual, a, at which the loss leaves the plain square. With s = |r|^2:
//
//   Huber          s up to a^2, then 2 a sqrt(s) - a^2
//   soft L1        2 a^2 (sqrt(1 + s / a^2) - 1)
//   Cauchy         a^2 log(1 + s / a^2)
//   arctan         a^2 atan(s / a^2)
//   Tukey          a^2 (1 - (1 - s / a^2)^3) / 3 up to a^2, then a^2 / 3
//   Geman-McClure  a^2 s / (a^2 + s)
//
// A loss of your own is a type with the same call operator; see WithLoss.
struct Loss {
  LossKind kind = LossKind::kSquared;
  double scale = 1;

  template <typename T>
  PIAZZI_INLINE T operator()(const T& squared_norm) const {
    const double unit = scale * scale;
    const T s = squared_norm * (1 / unit);
    switch (kind) {
      case LossKind::kSquared:
        break;
      case LossKind::kHuber:
        return Select(s > 1.0, unit * (2.0 * sqrt(s) - 1.0), squared_norm);
      case LossKind::kSoftL1:
        return 2.0 * squared_norm / (sqrt(1.0 + s) + 1.0);
      case LossKind::kCauchy:
        return unit * log1p(s);
      case LossKind::kArctan:
        return unit * atan(s);
      case LossKind::kTukey:
        return Select(s > 1.0, T(unit / 3), squared_norm * (1.0 - s + s * s * (1.0 / 3)));
      case LossKind::kGemanMcClure:
        return squared_norm / (1.0 + s);
    }
    return squared_norm;
  }
};

// A residual functor joined to a loss of your own, which then runs wherever the functor runs.
// Any functor with a member named `loss` is treated in the same way. It takes the place of whatever
// Problem::SetLoss gives:
//
//   problem.AddResidual(WithLoss<Distance, Welsch>{Distance{}, Welsch{0.5}}, {range}, a, b);
template <typename Functor, typename CustomLoss>
struct WithLoss : Functor {
  CustomLoss loss;
};

}  // namespace piazzi
