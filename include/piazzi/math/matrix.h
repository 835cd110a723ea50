// Small vectors and matrices over double, Lanes or dual numbers, on the host and the GPU.
#pragma once

#include "piazzi/math/dual.h"

namespace piazzi {

// A row-major matrix of fixed size. It is an aggregate: `Vector<T, 3> v{x, y, z}` lists the
// entries, and `{}` is zero.
template <typename T, int kRows, int kColumns>
struct Matrix {
  static constexpr int kSize = kRows * kColumns;

  T entries[kSize];

  // Reads the entries row by row. U is T, or a constant that converts to it.
  template <typename U>
  static PIAZZI_INLINE Matrix Load(const U* values) {
    Matrix result;
    PIAZZI_UNROLL
    for (int i = 0; i < kSize; ++i) result[i] = T(values[i]);
    return result;
  }
  // Writes the entries row by row.
  PIAZZI_INLINE void Store(T* values) const {
    PIAZZI_UNROLL
    for (int i = 0; i < kSize; ++i) values[i] = entries[i];
  }

  // The matrix with ones on its diagonal and zeros elsewhere.
  static PIAZZI_INLINE Matrix Identity() {
    Matrix result;
    PIAZZI_UNROLL
    for (int i = 0; i < kSize; ++i) result[i] = T(i / kColumns == i % kColumns ? 1.0 : 0.0);
    return result;
  }

  PIAZZI_INLINE T& operator[](int i) { return entries[i]; }
  PIAZZI_INLINE const T& operator[](int i) const { return entries[i]; }
  PIAZZI_INLINE T& operator()(int row, int column) { return entries[row * kColumns + column]; }
  PIAZZI_INLINE const T& operator()(int row, int column) const {
    return entries[row * kColumns + column];
  }

  // Overwrites the entries from (row, column) on.
  template <int kHeight, int kWidth>
  PIAZZI_INLINE void SetBlock(int row, int column, const Matrix<T, kHeight, kWidth>& block) {
    PIAZZI_UNROLL
    for (int i = 0; i < kHeight * kWidth; ++i) {
      (*this)(row + i / kWidth, column + i % kWidth) = block[i];
    }
  }

  // A copy with rows and columns swapped.
  PIAZZI_INLINE Matrix<T, kColumns, kRows> Transposed() const {
    Matrix<T, kColumns, kRows> result;
    PIAZZI_UNROLL
    for (int i = 0; i < kSize; ++i) result(i % kColumns, i / kColumns) = entries[i];
    return result;
  }

#define PIAZZI_ENTRYWISE(expression)                      \
  Matrix result;                                          \
  PIAZZI_UNROLL                                           \
  for (int i = 0; i < kSize; ++i) result[i] = expression; \
  return result
  friend PIAZZI_INLINE Matrix operator-(const Matrix& a) { PIAZZI_ENTRYWISE(-a[i]); }
  friend PIAZZI_INLINE Matrix operator+(const Matrix& a, const Matrix& b) {
    PIAZZI_ENTRYWISE(a[i] + b[i]);
  }
  friend PIAZZI_INLINE Matrix operator-(const Matrix& a, const Matrix& b) {
    PIAZZI_ENTRYWISE(a[i] - b[i]);
  }
  friend PIAZZI_INLINE Matrix operator*(const T& factor, const Matrix& a) {
    PIAZZI_ENTRYWISE(factor * a[i]);
  }
#undef PIAZZI_ENTRYWISE

  template <int kWidth>
  PIAZZI_INLINE Matrix<T, kRows, kWidth> operator*(const Matrix<T, kColumns, kWidth>& b) const {
    Matrix<T, kRows, kWidth> result;
    PIAZZI_UNROLL
    for (int i = 0; i < kRows * kWidth; ++i) {
      const int row = i / kWidth, column = i % kWidth;
      T sum = (*this)(row, 0) * b(0, column);
      PIAZZI_UNROLL
      for (int k = 1; k < kColumns; ++k) sum += (*this)(row, k) * b(k, column);
      result[i] = sum;
    }
    return result;
  }
};

// A column of N entries.
template <typename T, int N>
using Vector = Matrix<T, N, 1>;

// The scalar product.
template <typename T, int N>
PIAZZI_INLINE T Dot(const Vector<T, N>& a, const Vector<T, N>& b) {
  T sum = a[0] * b[0];
  PIAZZI_UNROLL
  for (int i = 1; i < N; ++i) sum += a[i] * b[i];
  return sum;
}

// The cross product.
template <typename T>
PIAZZI_INLINE Vector<T, 3> Cross(const Vector<T, 3>& a, const Vector<T, 3>& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

// CrossMatrix(a) * b is Cross(a, b).
template <typename T>
PIAZZI_INLINE Matrix<T, 3, 3> CrossMatrix(const Vector<T, 3>& a) {
  return {T(0.0), -a[2], a[1], a[2], T(0.0), -a[0], -a[1], a[0], T(0.0)};
}

}  // namespace piazzi
