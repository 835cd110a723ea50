#include "linear_solvers/qr/dense_qr.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace piazzi::internal {

DenseQr::DenseQr(Backend& host, int64_t rows, int64_t columns)
    : vectors_(host.kernels<VectorKernels<double>>()),
      rows_(rows),
      columns_(columns),
      matrix_(host, rows * (columns + 1)),
      triangle_(host, (columns + 1) * (columns + 1)),
      scale_(host, columns) {}

void DenseQr::Factor() {
  // Exact scaling keeps the squared norms in range, whatever the units of x.
  for (int64_t j = 0; j < columns_; ++j) {
    double* column = jacobian() + j * rows_;
    const double largest = vectors_.MaxAbs(rows_, column);
    scale_[j] = std::isnormal(largest) ? std::ldexp(1.0, -std::ilogb(largest)) : 1.0;
    vectors_.Combine(rows_, scale_[j], column, 0, column);
  }
  for (int64_t j = 0; j < std::min(rows_, columns_); ++j) Reflect(j);
}

void DenseQr::WriteReduced(double* target, int64_t rows) const {
  for (int64_t j = 0; j <= columns_; ++j) {
    const double scale = j < columns_ ? scale_[j] : 1;
    for (int64_t i = 0; i < columns_; ++i) {
      target[i + j * rows] = i <= j ? matrix_[i + j * rows_] / scale : 0;
    }
  }
}

// Clears the column below its diagonal.
void DenseQr::Reflect(int64_t column) {
  constexpr int kLongestInlineColumn = 48;  // Up to here a kernel's call costs more than its work.
  const int64_t length = rows_ - column;
  double* normal = jacobian() + column * rows_ + column;
  const double norm = std::sqrt(vectors_.Dot(length, normal, normal));
  if (norm == 0) return;
  const double diagonal = -std::copysign(norm, normal[0]);
  normal[0] -= diagonal;
  for (int64_t later = 1; column + later <= columns_; ++later) {
    double* other = normal + later * rows_;
    if (length > kLongestInlineColumn) {
      const double along = vectors_.Dot(length, normal, other) / diagonal / normal[0];
      vectors_.Combine(length, along, normal, 1, other);
      continue;
    }
    const double along =
        std::transform_reduce(normal, normal + length, other, 0.0) / diagonal / normal[0];
    for (int64_t i = 0; i < length; ++i) other[i] += along * normal[i];
  }
  normal[0] = diagonal;
}

// Adds the equation weight * x[column] = 0. Givens rotations, unlike reflections, stay accurate
// when the weight is far above the entries of R.
void DenseQr::RotateIn(int64_t column, double weight) {
  const int64_t width = columns_ + 1;
  double* extra = triangle_.data() + columns_ * width;
  std::fill_n(extra, width, 0.0);
  extra[column] = weight;
  for (int64_t i = column; i < columns_; ++i) {
    if (extra[i] == 0) continue;
    double* row = triangle_.data() + i * width;
    // The columns are scaled, so only an extreme weight needs the slow, safe hypot.
    const double square = row[i] * row[i] + extra[i] * extra[i];
    const double radius = std::isnormal(square) ? std::sqrt(square) : std::hypot(row[i], extra[i]);
    const double cosine = row[i] / radius, sine = extra[i] / radius;
    for (int64_t j = i; j < width; ++j) {
      const double upper = row[j], lower = extra[j];
      row[j] = cosine * upper + sine * lower;
      extra[j] = cosine * lower - sine * upper;
    }
  }
}

bool DenseQr::Solve(const double* damping, double* x) {
  const int64_t width = columns_ + 1;
  for (int64_t i = 0; i < columns_; ++i) {
    for (int64_t j = i; j < width; ++j) {
      triangle_[i * width + j] = i < rows_ ? matrix_[i + j * rows_] : 0;
    }
  }
  for (int64_t j = 0; damping != nullptr && j < columns_; ++j) {
    RotateIn(j, std::sqrt(damping[j]) * scale_[j]);
  }
  for (int64_t i = columns_ - 1; i >= 0; --i) {
    const double* row = triangle_.data() + i * width;
    double sum = row[columns_];
    for (int64_t j = i + 1; j < columns_; ++j) sum += row[j] * x[j];
    x[i] = -sum / row[i];
  }
  for (int64_t j = 0; j < columns_; ++j) x[j] *= scale_[j];
  return std::all_of(x, x + columns_, [](double value) { return std::isfinite(value); });
}

}  // namespace piazzi::internal
