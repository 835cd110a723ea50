// The ready manifolds. See manifold.h for writing your own.
#pragma once

#include <memory>
#include <type_traits>

#include "piazzi/base/span.h"
#include "piazzi/base/status.h"
#include "piazzi/evaluation/manifold.h"
#include "piazzi/math/lie_groups.h"

namespace piazzi {

// The manifold of a Lie group. Plus(x, delta) is x * Exp(delta): a step is taken in the variable's
// own frame. So store a pose as the map from its own frame to the world. It then turns about its
// own position, and the problem is equally well conditioned at any distance from the origin. Plus
// gives unit quaternions.
template <template <typename> class Group>
struct LieManifold {
  static constexpr int kAmbient = Group<double>::kAmbient, kTangent = Group<double>::kTangent;

  // Moves x by the tangent vector delta.
  template <typename T>
  PIAZZI_INLINE void Plus(const T* x, const T* delta, T* result) const {
    (Group<T>::Load(x) * Group<T>::Exp(Vector<T, kTangent>::Load(delta))).Store(result);
  }
  // Gives the tangent vector that leads from x to y.
  template <typename T>
  PIAZZI_INLINE void Minus(const T* y, const T* x, T* delta) const {
    Group<T>::Load(x).Between(Group<T>::Load(y)).Log().Store(delta);
  }

  // The derivative of Plus by delta at 0: ambient x tangent, row-major.
  PIAZZI_INLINE void PlusJacobian(const double* x, double* jacobian) const {
    using G = Group<double>;
    [[maybe_unused]] const G point = G::Load(x);
    Matrix<double, kAmbient, kTangent> result{};
    if constexpr (std::is_same_v<G, SO2<double>>) {
      result[0] = 1;
    } else if constexpr (std::is_same_v<G, SE2<double>>) {
      result.SetBlock(0, 0, point.rotation.ToMatrix());
      result(2, 2) = 1;
    } else if constexpr (std::is_same_v<G, SO3<double>>) {
      result = QuaternionJacobian(x);
    } else if constexpr (std::is_same_v<G, SE3<double>>) {
      result.SetBlock(0, 0, point.rotation.ToMatrix());
      result.SetBlock(3, 3, QuaternionJacobian(x + 3));
    } else {
      static_assert(std::is_same_v<G, Sim3<double>>);
      result.SetBlock(0, 0, point.scale * point.rotation.ToMatrix());
      result.SetBlock(3, 3, QuaternionJacobian(x + 3));
      result(7, 6) = point.scale;
    }
    result.Store(jacobian);
  }

 private:
  // Of the quaternion as it is stored, whatever its length: that is where residuals are
  // differentiated, and a step of one radian moves a longer quaternion further.
  static PIAZZI_INLINE Matrix<double, 4, 3> QuaternionJacobian(const double* quaternion) {
    const Vector<double, 3> v = 0.5 * Vector<double, 3>::Load(quaternion);
    const double w = 0.5 * quaternion[3];
    return {w, -v[2], v[1], v[2], w, -v[0], -v[1], v[0], w, -v[0], -v[1], -v[2]};
  }
};

using SO2Manifold = LieManifold<SO2>;    // angle
using SE2Manifold = LieManifold<SE2>;    // x, y, angle
using SO3Manifold = LieManifold<SO3>;    // qx, qy, qz, qw
using SE3Manifold = LieManifold<SE3>;    // x, y, z, qx, qy, qz, qw
using Sim3Manifold = LieManifold<Sim3>;  // x, y, z, qx, qy, qz, qw, scale

// These five are compiled once, in the library, and every variable shares one instance.
std::shared_ptr<const Manifold> MakeManifold(const SO2Manifold& manifold);
std::shared_ptr<const Manifold> MakeManifold(const SE2Manifold& manifold);
std::shared_ptr<const Manifold> MakeManifold(const SO3Manifold& manifold);
std::shared_ptr<const Manifold> MakeManifold(const SE3Manifold& manifold);
std::shared_ptr<const Manifold> MakeManifold(const Sim3Manifold& manifold);

// Vectors of N entries that keep their length, which is not zero: directions, gravity, homogeneous
// points. A step follows a great circle, and its length is the angle in radians.
template <int N>
struct SphereManifold {
  static_assert(N >= 2);
  static constexpr int kAmbient = N, kTangent = N - 1;

  // Moves x by the tangent vector delta.
  template <typename T>
  PIAZZI_INLINE void Plus(const T* x, const T* delta, T* result) const {
    const auto point = Vector<T, N>::Load(x);
    const T length = sqrt(Dot(point, point));
    Vector<T, N> step{};
    step.SetBlock(0, 0, Vector<T, N - 1>::Load(delta));
    T sinc, cosine;
    internal::SincCos(Dot(step, step), &sinc, &cosine);
    (cosine * point + (sinc * length) * Reflect(point, length, step)).Store(result);
  }

  // Gives the tangent vector that leads from x to y.
  template <typename T>
  PIAZZI_INLINE void Minus(const T* y, const T* x, T* delta) const {
    const auto point = Vector<T, N>::Load(x), target = Vector<T, N>::Load(y);
    const T length = sqrt(Dot(point, point)), along = Dot(point, target) / length;
    const auto across = Vector<T, N - 1>::Load(Reflect(point, length, target).entries);
    const T square = Dot(across, across), ratio = internal::AngleOverSine(square, along);
    const auto opposite = square == 0.0 && along < 0.0;  // Every great circle leads there.
    for (int i = 0; i < N - 1; ++i) {
      delta[i] = Select(opposite, T(i == 0 ? internal::kPi : 0.0), ratio * across[i]);
    }
  }

 private:
  // The Householder reflection that swaps the last axis with the line of `point`. It takes the
  // other axes to a basis of the tangent space.
  template <typename T>
  static PIAZZI_INLINE Vector<T, N> Reflect(Vector<T, N> point, const T& length,
                                            const Vector<T, N>& v) {
    point[N - 1] += Select(point[N - 1] < 0.0, -length, length);
    return v - T(2.0 * Dot(point, v) / Dot(point, point)) * point;
  }
};

// N numbers, of which those at the indices kFixed stay as they are.
template <int N, int... kFixed>
struct SubsetManifold {
  static constexpr int kAmbient = N, kTangent = N - static_cast<int>(sizeof...(kFixed));

  // Moves x by the tangent vector delta.
  template <typename T>
  PIAZZI_INLINE void Plus(const T* x, const T* delta, T* result) const {
    static_assert(CountFree() == kTangent, "the fixed indices must differ, and be less than N");
    for (int a = 0, t = 0; a < N; ++a) result[a] = IsFree(a) ? x[a] + delta[t++] : x[a];
  }
  // Gives the tangent vector that leads from x to y.
  template <typename T>
  PIAZZI_INLINE void Minus(const T* y, const T* x, T* delta) const {
    for (int a = 0, t = 0; a < N; ++a) {
      if (IsFree(a)) delta[t++] = y[a] - x[a];
    }
  }

 private:
  static PIAZZI_INLINE constexpr bool IsFree([[maybe_unused]] int a) {
    return ((a != kFixed) && ...);
  }
  static PIAZZI_INLINE constexpr int CountFree() {
    int count = 0;
    for (int a = 0; a < N; ++a) count += IsFree(a) ? 1 : 0;
    return count;
  }
};

// Plain numbers, as a part of a product.
template <int N>
using EuclideanManifold = SubsetManifold<N>;

// Makes a SubsetManifold whose fixed indices are chosen at run time. At least one of the `size`
// numbers must stay free.
Result<std::shared_ptr<const Manifold>> MakeSubsetManifold(int size, Span<const int> fixed);

// Manifolds without members, side by side. For example, a rotation and a position that step apart
// are ProductManifold<SO3Manifold, EuclideanManifold<3>>.
template <typename... Parts>
struct ProductManifold {
  static_assert((std::is_empty_v<Parts> && ...), "the parts of a product must have no members");
  static constexpr int kAmbient = (Parts::kAmbient + ...), kTangent = (Parts::kTangent + ...);

  // Moves x by the tangent vector delta.
  template <typename T>
  PIAZZI_INLINE void Plus(const T* x, const T* delta, T* result) const {
    int a = 0, t = 0;
    ((Parts{}.Plus(x + a, delta + t, result + a), a += Parts::kAmbient, t += Parts::kTangent), ...);
  }

  // Gives the tangent vector that leads from x to y.
  template <typename T, bool kAll = (internal::kHasMinus<Parts> && ...),
            typename = std::enable_if_t<kAll>>
  PIAZZI_INLINE void Minus(const T* y, const T* x, T* delta) const {
    int a = 0, t = 0;
    ((Parts{}.Minus(y + a, x + a, delta + t), a += Parts::kAmbient, t += Parts::kTangent), ...);
  }

  // The derivative of Plus by delta at 0: ambient x tangent, row-major.
  PIAZZI_INLINE void PlusJacobian(const double* x, double* jacobian) const {
    Matrix<double, kAmbient, kTangent> result{};
    int a = 0, t = 0;
    ((result.SetBlock(a, t, JacobianOf<Parts>(x + a)), a += Parts::kAmbient, t += Parts::kTangent),
     ...);
    result.Store(jacobian);
  }

 private:
  template <typename Part>
  static PIAZZI_INLINE Matrix<double, Part::kAmbient, Part::kTangent> JacobianOf(const double* x) {
    Matrix<double, Part::kAmbient, Part::kTangent> result;
    internal::PlusJacobianOf(Part{}, x, result.entries);
    return result;
  }
};

}  // namespace piazzi
