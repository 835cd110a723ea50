// Rotations, rigid motions and similarities, over double, Lanes or dual numbers.
//
// Every group has the same members, and the same conventions:
//
//   kAmbient, kTangent, kSpace   The sizes of its storage, of a tangent vector and of a point.
//   Load(values), Store(values)  Translation first, then rotation, then scale.
//   a * b, a * point             A pose maps its own frame to the world: a * b applies b first.
//   Identity(), Inverse()
//   a.Between(b), a.Local(p)     a^-1 b and a^-1 p. They subtract positions before they rotate, so
//                                they lose nothing to the distance from the origin.
//   Exp(tangent), Log()          A tangent vector is ordered like the storage, in radians.
//   Adjoint()                    x * Exp(d) is Exp(x.Adjoint() * d) * x.
//   LogJacobian()                The derivative of (x * Exp(d)).Log() by d at 0, which is the
//                                inverse right Jacobian. It is for double and Lanes only.
#pragma once

#include "piazzi/math/internal/rotation_series.h"
#include "piazzi/math/matrix.h"

namespace piazzi {

// A rotation of the plane, stored as its anticlockwise angle. Only Log() wraps it, to [-pi, pi].
template <typename T>
struct SO2 {
  static constexpr int kAmbient = 1, kTangent = 1, kSpace = 2;

  T angle;

  static PIAZZI_INLINE SO2 Identity() { return {T(0.0)}; }
  template <typename U>
  static PIAZZI_INLINE SO2 Load(const U* values) {
    return {T(values[0])};
  }
  PIAZZI_INLINE void Store(T* values) const { values[0] = angle; }

  static PIAZZI_INLINE SO2 Exp(const Vector<T, 1>& tangent) { return {tangent[0]}; }
  PIAZZI_INLINE Vector<T, 1> Log() const {
    constexpr double kTurn = 2 * internal::kPi;
    return {angle - kTurn * floor(ValueOf(angle) * (1 / kTurn) + 0.5)};
  }

  PIAZZI_INLINE SO2 operator*(const SO2& other) const { return {angle + other.angle}; }
  PIAZZI_INLINE Vector<T, 2> operator*(const Vector<T, 2>& point) const {
    return ToMatrix() * point;
  }
  PIAZZI_INLINE SO2 Inverse() const { return {-angle}; }
  PIAZZI_INLINE SO2 Between(const SO2& other) const { return {other.angle - angle}; }
  PIAZZI_INLINE Vector<T, 2> Local(const Vector<T, 2>& point) const {
    return ToMatrix().Transposed() * point;
  }

  // The rotation matrix.
  PIAZZI_INLINE Matrix<T, 2, 2> ToMatrix() const {
    T sine, cosine;
    SinCos(angle, &sine, &cosine);
    return {cosine, -sine, sine, cosine};
  }
  PIAZZI_INLINE Matrix<T, 1, 1> Adjoint() const { return {T(1.0)}; }
  PIAZZI_INLINE Matrix<T, 1, 1> LogJacobian() const { return {T(1.0)}; }
};

// A rigid motion of the plane, stored as (x, y, angle).
template <typename T>
struct SE2 {
  static constexpr int kAmbient = 3, kTangent = 3, kSpace = 2;

  Vector<T, 2> translation;
  SO2<T> rotation;

  static PIAZZI_INLINE SE2 Identity() { return {{}, SO2<T>::Identity()}; }
  template <typename U>
  static PIAZZI_INLINE SE2 Load(const U* values) {
    return {Vector<T, 2>::Load(values), SO2<T>::Load(values + 2)};
  }
  PIAZZI_INLINE void Store(T* values) const {
    translation.Store(values);
    rotation.Store(values + 2);
  }

  static PIAZZI_INLINE SE2 Exp(const Vector<T, 3>& tangent) {
    const T half = 0.5 * tangent[2];
    T sinc, cosine;
    internal::SincCos(half * half, &sinc, &cosine);
    const T a = sinc * cosine, b = sinc * sinc * half;
    return {{a * tangent[0] - b * tangent[1], b * tangent[0] + a * tangent[1]}, {tangent[2]}};
  }
  PIAZZI_INLINE Vector<T, 3> Log() const {
    const T angle = rotation.Log()[0], half = 0.5 * angle, a = HalfCotangent(angle);
    return {a * translation[0] + half * translation[1], a * translation[1] - half * translation[0],
            angle};
  }

  PIAZZI_INLINE SE2 operator*(const SE2& other) const {
    return {*this * other.translation, rotation * other.rotation};
  }
  PIAZZI_INLINE Vector<T, 2> operator*(const Vector<T, 2>& point) const {
    return rotation * point + translation;
  }
  PIAZZI_INLINE SE2 Inverse() const { return {-rotation.Local(translation), rotation.Inverse()}; }
  PIAZZI_INLINE SE2 Between(const SE2& other) const {
    return {Local(other.translation), rotation.Between(other.rotation)};
  }
  PIAZZI_INLINE Vector<T, 2> Local(const Vector<T, 2>& point) const {
    return rotation.Local(point - translation);
  }

  PIAZZI_INLINE Matrix<T, 3, 3> Adjoint() const {
    auto result = Matrix<T, 3, 3>::Identity();
    result.SetBlock(0, 0, rotation.ToMatrix());
    result.SetBlock(0, 2, Vector<T, 2>{translation[1], -translation[0]});
    return result;
  }
  PIAZZI_INLINE Matrix<T, 3, 3> LogJacobian() const {
    const T angle = rotation.Log()[0], half = 0.5 * angle;
    const Dual<T, 1> a = HalfCotangent(Dual<T, 1>(angle, 0));
    auto result = Matrix<T, 3, 3>::Identity();
    result.SetBlock(0, 0, Matrix<T, 2, 2>{a.value, -half, half, a.value});
    result(0, 2) = a.partial[0] * translation[0] + 0.5 * translation[1];
    result(1, 2) = a.partial[0] * translation[1] - 0.5 * translation[0];
    return result;
  }

 private:
  // (angle / 2) cot(angle / 2).
  template <typename U>
  static PIAZZI_INLINE U HalfCotangent(const U& angle) {
    U sinc, cosine;
    internal::SincCos(U(0.25 * angle * angle), &sinc, &cosine);
    return cosine / sinc;
  }
};

// A rotation of space, stored as a Hamilton quaternion (x, y, z, w), as in Eigen, g2o and ROS.
// The members have unit length, which Load sees to. q and -q are the same rotation.
template <typename T>
struct SO3 {
  static constexpr int kAmbient = 4, kTangent = 3, kSpace = 3;

  Vector<T, 3> imaginary;
  T real;

  static PIAZZI_INLINE SO3 Identity() { return {{}, T(1.0)}; }
  // A zero quaternion gives NaN.
  template <typename U>
  static PIAZZI_INLINE SO3 Load(const U* values) {
    const auto q = Vector<U, 4>::Load(values), unit = U(1.0 / sqrt(Dot(q, q))) * q;
    return {Vector<T, 3>::Load(unit.entries), T(unit[3])};
  }
  PIAZZI_INLINE void Store(T* values) const {
    imaginary.Store(values);
    values[3] = real;
  }

  // Converts a matrix that is a rotation, or near one.
  static PIAZZI_INLINE SO3 FromMatrix(const Matrix<T, 3, 3>& m) {
    // Each row of 4 q q' is a multiple of q. The one with the largest diagonal is the best.
    const T trace = m(0, 0) + m(1, 1) + m(2, 2);
    T best[4] = {m(2, 1) - m(1, 2), m(0, 2) - m(2, 0), m(1, 0) - m(0, 1), 1.0 + trace};
    T largest = best[3];
    for (int i = 0; i < 3; ++i) {
      const int j = (i + 1) % 3, k = (i + 2) % 3;
      const T diagonal = 1.0 + 2.0 * m(i, i) - trace;
      const auto better = diagonal > largest;
      largest = Select(better, diagonal, largest);
      best[i] = Select(better, diagonal, best[i]);
      best[j] = Select(better, m(i, j) + m(j, i), best[j]);
      best[k] = Select(better, m(i, k) + m(k, i), best[k]);
      best[3] = Select(better, m(k, j) - m(j, k), best[3]);
    }
    return Load(best);
  }

  static PIAZZI_INLINE SO3 Exp(const Vector<T, 3>& tangent) {
    T sinc, cosine;
    internal::SincCos(T(0.25 * Dot(tangent, tangent)), &sinc, &cosine);
    return {T(0.5 * sinc) * tangent, cosine};
  }
  // The angle is at most pi.
  PIAZZI_INLINE Vector<T, 3> Log() const {
    const T sign = Select(real < 0.0, T(-1.0), T(1.0));
    return T(2.0 * sign * internal::AngleOverSine(Dot(imaginary, imaginary), sign * real)) *
           imaginary;
  }

  PIAZZI_INLINE SO3 operator*(const SO3& other) const {
    return {real * other.imaginary + other.real * imaginary + Cross(imaginary, other.imaginary),
            real * other.real - Dot(imaginary, other.imaginary)};
  }
  PIAZZI_INLINE Vector<T, 3> operator*(const Vector<T, 3>& point) const {
    const Vector<T, 3> cross = Cross(imaginary + imaginary, point);
    return point + real * cross + Cross(imaginary, cross);
  }
  PIAZZI_INLINE SO3 Inverse() const { return {-imaginary, real}; }
  PIAZZI_INLINE SO3 Between(const SO3& other) const { return Inverse() * other; }
  PIAZZI_INLINE Vector<T, 3> Local(const Vector<T, 3>& point) const { return Inverse() * point; }

  // The rotation matrix.
  PIAZZI_INLINE Matrix<T, 3, 3> ToMatrix() const {
    const Vector<T, 3>&v = imaginary, twice = v + v, w = real * twice;
    const T xx = twice[0] * v[0], yy = twice[1] * v[1], zz = twice[2] * v[2];
    const T xy = twice[0] * v[1], xz = twice[0] * v[2], yz = twice[1] * v[2];
    return {1.0 - yy - zz, xy - w[2],     xz + w[1],  //
            xy + w[2],     1.0 - xx - zz, yz - w[0],  //
            xz - w[1],     yz + w[0],     1.0 - xx - yy};
  }
  PIAZZI_INLINE Matrix<T, 3, 3> Adjoint() const { return ToMatrix(); }
  PIAZZI_INLINE Matrix<T, 3, 3> LogJacobian() const {
    const Vector<T, 3> tangent = Log();
    const T square = Dot(tangent, tangent);
    return internal::MeanRotation(square).Inverse(square).ToMatrix(-tangent);
  }
};

// A rigid motion of space, stored as (x, y, z, qx, qy, qz, qw).
template <typename T>
struct SE3 {
  static constexpr int kAmbient = 7, kTangent = 6, kSpace = 3;

  Vector<T, 3> translation;
  SO3<T> rotation;

  static PIAZZI_INLINE SE3 Identity() { return {{}, SO3<T>::Identity()}; }
  template <typename U>
  static PIAZZI_INLINE SE3 Load(const U* values) {
    return {Vector<T, 3>::Load(values), SO3<T>::Load(values + 3)};
  }
  PIAZZI_INLINE void Store(T* values) const {
    translation.Store(values);
    rotation.Store(values + 3);
  }

  static PIAZZI_INLINE SE3 Exp(const Vector<T, 6>& tangent) {
    const auto shift = Vector<T, 3>::Load(&tangent[0]), turn = Vector<T, 3>::Load(&tangent[3]);
    return {internal::MeanRotation(Dot(turn, turn)).Apply(turn, shift), SO3<T>::Exp(turn)};
  }
  PIAZZI_INLINE Vector<T, 6> Log() const {
    const Vector<T, 3> turn = rotation.Log();
    const Vector<T, 3> shift = Unwind(turn).Apply(turn, translation);
    return {shift[0], shift[1], shift[2], turn[0], turn[1], turn[2]};
  }

  PIAZZI_INLINE SE3 operator*(const SE3& other) const {
    return {*this * other.translation, rotation * other.rotation};
  }
  PIAZZI_INLINE Vector<T, 3> operator*(const Vector<T, 3>& point) const {
    return rotation * point + translation;
  }
  PIAZZI_INLINE SE3 Inverse() const { return {-rotation.Local(translation), rotation.Inverse()}; }
  PIAZZI_INLINE SE3 Between(const SE3& other) const {
    return {Local(other.translation), rotation.Between(other.rotation)};
  }
  PIAZZI_INLINE Vector<T, 3> Local(const Vector<T, 3>& point) const {
    return rotation.Local(point - translation);
  }

  PIAZZI_INLINE Matrix<T, 6, 6> Adjoint() const {
    const Matrix<T, 3, 3> matrix = rotation.ToMatrix();
    return BlockTriangle(matrix, CrossMatrix(translation) * matrix);
  }
  PIAZZI_INLINE Matrix<T, 6, 6> LogJacobian() const {
    const Vector<T, 3> turn = rotation.Log();
    const Dual<T, 1> square(Dot(turn, turn), 0);
    const Dual<T, 1> c = internal::MeanRotation(square).Inverse(square).c;
    const Matrix<T, 3, 3> by_rotation =
        internal::RotationPolynomial<T>{T(1.0), T(0.5), c.value}.ToMatrix(turn);
    // The derivative by `turn` of Log()'s shift, which is t - turn x t / 2 + c turn x (turn x t).
    const Vector<T, 3> cross = Cross(turn, translation);
    const Matrix<T, 3, 3> by_turn =
        CrossMatrix(T(0.5) * translation - c.value * cross) -
        CrossMatrix(c.value * turn) * CrossMatrix(translation) +
        (T(2.0 * c.partial[0]) * Cross(turn, cross)) * turn.Transposed();
    return BlockTriangle(by_rotation, by_turn * by_rotation);
  }

 private:
  static PIAZZI_INLINE internal::RotationPolynomial<T> Unwind(const Vector<T, 3>& turn) {
    const T square = Dot(turn, turn);
    return internal::MeanRotation(square).Inverse(square);
  }
  static PIAZZI_INLINE Matrix<T, 6, 6> BlockTriangle(const Matrix<T, 3, 3>& diagonal,
                                                     const Matrix<T, 3, 3>& corner) {
    Matrix<T, 6, 6> result{};
    result.SetBlock(0, 0, diagonal);
    result.SetBlock(0, 3, corner);
    result.SetBlock(3, 3, diagonal);
    return result;
  }
};

// The similarity p -> scale * rotation * p + translation, stored as (x, y, z, qx, qy, qz, qw,
// scale). The scale is positive, and the last entry of a tangent vector is its logarithm.
template <typename T>
struct Sim3 {
  static constexpr int kAmbient = 8, kTangent = 7, kSpace = 3;

  Vector<T, 3> translation;
  SO3<T> rotation;
  T scale;

  static PIAZZI_INLINE Sim3 Identity() { return {{}, SO3<T>::Identity(), T(1.0)}; }
  template <typename U>
  static PIAZZI_INLINE Sim3 Load(const U* values) {
    return {Vector<T, 3>::Load(values), SO3<T>::Load(values + 3), T(values[7])};
  }
  PIAZZI_INLINE void Store(T* values) const {
    translation.Store(values);
    rotation.Store(values + 3);
    values[7] = scale;
  }

  static PIAZZI_INLINE Sim3 Exp(const Vector<T, 7>& tangent) {
    const auto shift = Vector<T, 3>::Load(&tangent[0]), turn = Vector<T, 3>::Load(&tangent[3]);
    return {internal::MeanScaledRotation(Dot(turn, turn), tangent[6]).Apply(turn, shift),
            SO3<T>::Exp(turn), exp(tangent[6])};
  }
  PIAZZI_INLINE Vector<T, 7> Log() const {
    const Vector<T, 3> turn = rotation.Log();
    const T growth = log(scale);
    const Vector<T, 3> shift = Unwind(turn, growth).Apply(turn, translation);
    return {shift[0], shift[1], shift[2], turn[0], turn[1], turn[2], growth};
  }

  PIAZZI_INLINE Sim3 operator*(const Sim3& other) const {
    return {*this * other.translation, rotation * other.rotation, scale * other.scale};
  }
  PIAZZI_INLINE Vector<T, 3> operator*(const Vector<T, 3>& point) const {
    return scale * (rotation * point) + translation;
  }
  PIAZZI_INLINE Sim3 Inverse() const { return Between(Identity()); }
  PIAZZI_INLINE Sim3 Between(const Sim3& other) const {
    return {Local(other.translation), rotation.Between(other.rotation), other.scale / scale};
  }
  PIAZZI_INLINE Vector<T, 3> Local(const Vector<T, 3>& point) const {
    return T(1.0 / scale) * rotation.Local(point - translation);
  }

  PIAZZI_INLINE Matrix<T, 7, 7> Adjoint() const {
    const Matrix<T, 3, 3> matrix = rotation.ToMatrix();
    auto result = Matrix<T, 7, 7>::Identity();
    result.SetBlock(0, 0, scale * matrix);
    result.SetBlock(0, 3, CrossMatrix(translation) * matrix);
    result.SetBlock(0, 6, -translation);
    result.SetBlock(3, 3, matrix);
    return result;
  }
  PIAZZI_INLINE Matrix<T, 7, 7> LogJacobian() const {
    using D = Dual<T, 4>;
    const Vector<T, 3> turn = rotation.Log();
    const Vector<D, 3> seeded{D(turn[0], 0), D(turn[1], 1), D(turn[2], 2)};
    const internal::RotationPolynomial<D> unwind = Unwind(seeded, D(log(scale), 3));
    const Vector<D, 3> shift = unwind.Apply(seeded, Vector<D, 3>::Load(translation.entries));
    Matrix<T, 3, 3> by_turn;
    auto result = Matrix<T, 7, 7>::Identity();
    for (int i = 0; i < 3; ++i) {
      by_turn.SetBlock(i, 0, Matrix<T, 1, 3>::Load(shift[i].partial));
      result(i, 6) = shift[i].partial[3];
    }
    const internal::RotationPolynomial<T> plain{unwind.a.value, unwind.b.value, unwind.c.value};
    const Matrix<T, 3, 3> by_rotation = rotation.LogJacobian();
    result.SetBlock(0, 0, scale * (plain.ToMatrix(turn) * rotation.ToMatrix()));
    result.SetBlock(0, 3, by_turn * by_rotation);
    result.SetBlock(3, 3, by_rotation);
    return result;
  }

 private:
  template <typename U>
  static PIAZZI_INLINE internal::RotationPolynomial<U> Unwind(const Vector<U, 3>& turn,
                                                              const U& growth) {
    const U square = Dot(turn, turn);
    return internal::MeanScaledRotation(square, growth).Inverse(square);
  }
};

}  // namespace piazzi
