// The residuals of a PoseGraph's edges, and the manifold of its poses.
#pragma once

#include "piazzi/problems/pose_graph/residuals.h"

namespace piazzi::internal {

// The tangents of the group's own manifold, but a pose moves along a straight line and not along a
// screw. An edge's error is linear in the positions, so each step lands several times closer.
template <template <typename> class Group>
struct StraightSteps : LieManifold<Group> {
  static constexpr int kSpace = Group<double>::kSpace;

  template <typename T>
  PIAZZI_INLINE void Plus(const T* x, const T* delta, T* result) const {
    using Rotation = decltype(Group<T>::rotation);
    const Group<T> step{Vector<T, kSpace>::Load(delta),
                        Rotation::Exp(Vector<T, Rotation::kTangent>::Load(delta + kSpace))};
    (Group<T>::Load(x) * step).Store(result);
  }
  template <typename T>
  PIAZZI_INLINE void Minus(const T* y, const T* x, T* delta) const {
    const Group<T> step = Group<T>::Load(x).Between(Group<T>::Load(y));
    step.translation.Store(delta);
    step.rotation.Log().Store(delta + kSpace);
  }
};

struct PlanarError {
  static constexpr int kResiduals = 3, kData = 3;
  static constexpr int kTangentSizes[] = {3, 3};

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* a, const T* b, T* residual) const {
    const SE2<T> z = SE2<T>::Load(data), from = SE2<T>::Load(a), to = SE2<T>::Load(b);
    const SE2<T> error = z.Between(from.Between(to));
    error.translation.Store(residual);
    residual[2] = error.rotation.Log()[0];
  }
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* a, const S* b, S* residual, S* by_a,
                               S* by_b) const {
    const SE2<S> z = SE2<S>::Load(data), relative = SE2<S>::Load(a).Between(SE2<S>::Load(b));
    const SO2<S> turn = z.rotation.Between(relative.rotation);
    const Matrix<S, 2, 2> back = z.rotation.ToMatrix().Transposed();
    (back * (relative.translation - z.translation)).Store(residual);
    residual[2] = turn.Log()[0];

    auto jacobian = Matrix<S, 3, 3>::Identity();
    jacobian.SetBlock(0, 0, turn.ToMatrix());
    jacobian.Store(by_b);
    jacobian.SetBlock(0, 0, back);
    jacobian.SetBlock(0, 2, back * Vector<S, 2>{-relative.translation[1], relative.translation[0]});
    (-jacobian).Store(by_a);
  }
};

struct SpatialError {
  static constexpr int kResiduals = 6, kData = 7;
  static constexpr int kTangentSizes[] = {6, 6};

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* a, const T* b, T* residual) const {
    Store(SE3<T>::Load(data).Between(SE3<T>::Load(a).Between(SE3<T>::Load(b))), residual);
  }
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* a, const S* b, S* residual, S* by_a,
                               S* by_b) const {
    const SE3<S> z = SE3<S>::Load(data), relative = SE3<S>::Load(a).Between(SE3<S>::Load(b));
    const SE3<S> error = z.Between(relative);
    const S half = 0.5 * Store(error, residual);
    Matrix<S, 3, 3> by_turn = CrossMatrix(half * error.rotation.imaginary);
    by_turn(0, 0) = by_turn(1, 1) = by_turn(2, 2) = half * error.rotation.real;

    Matrix<S, 6, 6> jacobian{};
    jacobian.SetBlock(0, 0, error.rotation.ToMatrix());
    jacobian.SetBlock(3, 3, by_turn);
    jacobian.Store(by_b);
    const Matrix<S, 3, 3> back = z.rotation.ToMatrix().Transposed();
    jacobian.SetBlock(0, 0, -back);
    jacobian.SetBlock(0, 3, back * CrossMatrix(relative.translation));
    jacobian.SetBlock(3, 3, -(by_turn * relative.rotation.ToMatrix().Transposed()));
    jacobian.Store(by_a);
  }

 private:
  // Returns the sign that makes qw positive.
  template <typename T>
  static PIAZZI_INLINE T Store(const SE3<T>& error, T* residual) {
    const T sign = Select(error.rotation.real < 0.0, T(-1.0), T(1.0));
    error.translation.Store(residual);
    (sign * error.rotation.imaginary).Store(residual + 3);
    return sign;
  }
};

// An error of two variables, times an upper triangular matrix whose rows follow the error's data.
// So a whole edge is one record, and is weighted while it is still in registers.
template <typename Error>
struct Whitened {
  static constexpr int kResiduals = Error::kResiduals;
  static constexpr int kData = Error::kData + kResiduals * (kResiduals + 1) / 2;
  static constexpr int kFrom = Error::kTangentSizes[0], kTo = Error::kTangentSizes[1];
  static constexpr int kTangentSizes[2] = {kFrom, kTo};

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* a, const T* b, T* residual) const {
    Error{}(data, a, b, residual);
    Whiten<1>(data, residual);
  }
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* a, const S* b, S* residual, S* by_a,
                               S* by_b) const {
    Error{}.Linearize(data, a, b, residual, by_a, by_b);
    Whiten<1>(data, residual);
    Whiten<kFrom>(data, by_a);
    Whiten<kTo>(data, by_b);
  }

 private:
  template <int kWidth, typename S, typename T>
  static PIAZZI_INLINE void Whiten(const S* data, T* matrix) {
    const S* weights = data + Error::kData;
    PIAZZI_UNROLL
    for (int row = 0; row < kResiduals; ++row) {
      PIAZZI_UNROLL
      for (int column = 0; column < kWidth; ++column) {
        T sum = weights[0] * matrix[row * kWidth + column];
        PIAZZI_UNROLL
        for (int k = row + 1; k < kResiduals; ++k) {
          sum += weights[k - row] * matrix[k * kWidth + column];
        }
        matrix[row * kWidth + column] = sum;
      }
      weights += kResiduals - row;
    }
  }
};

using PlanarEdge = Whitened<PlanarError>;
using LandmarkEdge = Whitened<Landmark<SE2>>;
using SpatialLandmarkEdge = Whitened<Landmark<SE3>>;
using SpatialEdge = Whitened<SpatialError>;

}  // namespace piazzi::internal
