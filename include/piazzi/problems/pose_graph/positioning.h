// Ready residuals for position fixes, ranges and bearings, in the batch form. Poses are as in
// residuals.h.
#pragma once

#include "piazzi/evaluation/manifolds.h"
#include "piazzi/math/lie_groups.h"

namespace piazzi {

// A position fix, as from GPS. Variable: a pose X of SE2 or SE3. Data: the measured place z of an
// antenna, which is at `lever` in the pose's frame. Residual: (X lever - z) / sigma.
template <template <typename> class Group>
struct Position {
  static constexpr int kResiduals = Group<double>::kSpace, kData = kResiduals;

  double sigma = 1;
  double lever[kResiduals] = {};

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* pose, T* residual) const {
    using V = Vector<T, kData>;
    const Group<T> x = Group<T>::Load(pose);
    (T(1 / sigma) * (x.rotation * V::Load(lever) + (x.translation - V::Load(data))))
        .Store(residual);
  }
};

// A measured distance in N dimensions. Variables: two poses or points, whose first N values are
// their positions a and b. Data: the distance z. Residual: (|b - a| - z) / sigma.
template <int N>
struct Distance {
  static constexpr int kResiduals = 1, kData = 1;

  double sigma = 1;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* a, const T* b, T* residual) const {
    // The distance has no derivative where the two coincide, so they part along x from there.
    Vector<T, N> apart = Vector<T, N>::Load(b) - Vector<T, N>::Load(a);
    apart[0] += Select(Dot(apart, apart) == 0.0, T(1e-100), T(0.0));
    residual[0] = (sqrt(Dot(apart, apart)) - data[0]) * (1 / sigma);
  }
};

// A measured direction. Variables: a pose X of SE2 or SE3, and a point p. In the plane, the data is
// the angle z of the point in the pose's frame, and the residual is that of X^-1 p less z, within
// [-pi, pi], over sigma. In space, the data is a direction, and the residual is the difference of
// the two unit vectors over sigma.
template <template <typename> class Group>
struct Bearing {
  static constexpr int kSpace = Group<double>::kSpace;
  static constexpr int kResiduals = kSpace == 2 ? 1 : 3, kData = kResiduals;

  double sigma = 1;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* pose, const T* point, T* residual) const {
    using V = Vector<T, kSpace>;
    const V local = Group<T>::Load(pose).Local(V::Load(point));
    if constexpr (kSpace == 2) {
      residual[0] = SO2<T>{atan2(local[1], local[0]) - data[0]}.Log()[0] * (1 / sigma);
    } else {
      const auto scaled = [this](const V& v) { return T(1 / sigma / sqrt(Dot(v, v))) * v; };
      (scaled(local) - scaled(V::Load(data))).Store(residual);
    }
  }
};

}  // namespace piazzi
