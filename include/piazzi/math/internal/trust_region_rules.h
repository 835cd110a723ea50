// The rules of Levenberg-Marquardt that the minimizer and batches of small fits have in common. T
// is double or Lanes. A step s has the `predicted` decrease, and |D s|^2 is its `scaled_square`.
#pragma once

#include "piazzi/base/lanes.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// So many in a row have shortened the step by more than 1e30.
inline constexpr int kMaxRejections = 20;

template <typename T>
PIAZZI_INLINE T Larger(const T& a, const T& b) {
  return Select(a < b, b, a);
}
template <typename T>
PIAZZI_INLINE T Smaller(const T& a, const T& b) {
  return Select(b < a, b, a);
}

// What an accepted step multiplies the damping by, after Nielsen (1999). Heavy damping is there to
// bound the step, which grows in proportion as it falls. Light damping only hides soft directions,
// and can go faster while the model is right.
template <typename T>
PIAZZI_INLINE T DampingFactor(const T& damping, const T& gain) {
  constexpr double kLightDamping = 1e-3, kMaxRightGain = 1.1;
  const T excess = 2.0 * gain - 1.0;
  const T least = Select(damping <= kLightDamping && gain <= kMaxRightGain, T(0.1), T(1.0 / 3));
  return Larger<T>(least, 1.0 - excess * excess * excess);
}

// Along a damped step, in units of D^2.
template <typename T>
PIAZZI_INLINE T CurvatureAlong(const T& damping, const T& predicted, const T& scaled_square) {
  return 2.0 * (predicted / scaled_square - damping);
}

// After a rejected step, as in More (1978): damping shortens a step by `factor` only once it is
// about as large as the curvature along that step.
template <typename T>
PIAZZI_INLINE T RaisedDamping(const T& damping, const T& factor, const T& curvature) {
  return factor * damping +
         Select(curvature > 0.0, (factor - 1.0) * Smaller(curvature, T(1.0)), T(0.0));
}

// A small fit's steps are cut to a `bound` times the length of their point, until one needs no
// cutting. As in More (1978) the first bound is 1. While an amplitude is far too small, a whole
// step would throw the values that it multiplies to where they have no effect.
//
// This is the share of a step to take. The squares are scaled by D, and `slope` is -g's. A bound or
// a point of 0 cuts nothing, and a step keeps enough for the cost to show.
template <typename T>
PIAZZI_INLINE T BoundedShare(const T& bound, const T& point_square, const T& step_square,
                             const T& slope, const T& cost) {
  constexpr double kVisibleShare = 1e-12;
  const T limit = bound * bound * point_square;
  const T share = Larger<T>(sqrt(limit / step_square), kVisibleShare * abs(cost) / slope);
  return Select(limit > 0.0 && share < 1.0, share, T(1.0));
}

// After a step that was cut. The bound grows quickly for as long as the fit proves linear.
template <typename T>
PIAZZI_INLINE T NextBound(const T& bound, const T& gain) {
  constexpr double kLinearGain = 1e-3, kCautiousBound = 0.5;
  return Select(abs(gain - 1.0) < kLinearGain, 4.0 * bound, T(kCautiousBound));
}

// At most how much more a step with only `least` damping would have predicted. Along an eigenvector
// of J'J, less damping lengthens the step by at most the dampings' ratio. `damping_term` is damping
// times |D s|^2.
template <typename T>
PIAZZI_INLINE T DecreaseHiddenBy(const T& damping, const T& damping_term, double least) {
  return Select(damping > 2 * least, damping_term * damping / least / 2.0, T(0.0));
}

// No comparison of two costs can show a smaller change than this share.
inline constexpr double kCostRounding = 0x1p-51;

// The share of the cost that is too large to leave for another solve to find. Steps near the end
// scatter about the tolerance, and those that follow add up to several.
PIAZZI_INLINE double SignificantShare(double function_tolerance) {
  constexpr double kTolerances = 100, kMaxShare = 1e-2;
  const double tolerance = Larger(function_tolerance, double{kCostRounding});
  return Larger(tolerance, Smaller(kTolerances * tolerance, double{kMaxShare}));
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
