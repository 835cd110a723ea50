// Damped linear least squares by QR, for small or ill-conditioned problems, on the host.
#pragma once

#include <cstdint>

#include "base/array.h"
#include "kernels/vector/vector_kernels.h"

namespace piazzi::internal {

// Minimises |J x + r|^2 + sum(damping_i x_i^2). J is reduced once, by Householder reflections, and
// each damping then costs O(columns^3). Only the constructor allocates.
class DenseQr {
 public:
  DenseQr(Backend& host, int64_t rows, int64_t columns);
  static int64_t BytesNeeded(int64_t rows, int64_t columns) {
    return 8 * (columns + 1) * (rows + columns + 2);
  }

  // The caller fills all of both before each Factor(), which overwrites them. Entry (i, j) of J is
  // jacobian()[i + j * rows].
  double* jacobian() { return matrix_.data(); }
  double* residuals() { return matrix_.data() + rows_ * columns_; }
  void Factor();
  // Writes `columns` rows that stand for all of [J r], into a matrix of that layout with `rows`.
  void WriteReduced(double* target, int64_t rows) const;

  // `damping` is not negative, and may be null for none. False if x is not finite, as when a zero
  // column has no damping.
  bool Solve(const double* damping, double* x);

 private:
  void Reflect(int64_t column);
  void RotateIn(int64_t column, double weight);

  VectorKernels<double>& vectors_;
  int64_t rows_, columns_;
  Array<double> matrix_;    // [J r], and then [R Q'r] in its upper triangle.
  Array<double> triangle_;  // Row-major: the damped [R Q'r], and the row being rotated into it.
  Array<double> scale_;     // The power of two that each column of J was multiplied by.
};

}  // namespace piazzi::internal
