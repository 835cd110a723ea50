#include "problems/pose_graph/information.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <algorithm>
#include <cmath>
#include <iterator>

#include "piazzi/base/macros.h"

namespace piazzi::internal {
namespace {

constexpr double kRounding = 1e-13;

// Cholesky's method, on the packed rows. False unless every pivot is clearly positive. The next
// pivot waits for a division, but not for the square root.
template <int kSize>
bool FactorDefinite(const double* information, double* root) {
  double rest[kSize * (kSize + 1) / 2];
  std::copy_n(information, std::size(rest), rest);
  double* row = rest;
  PIAZZI_UNROLL
  for (int width = kSize; width > 0; --width) {
    if (!(row[0] > kRounding * std::abs(information[row - rest]))) return false;
    const double inverse = 1 / row[0], scale = std::sqrt(inverse);
    double* later = row + width;
    PIAZZI_UNROLL
    for (int i = 0; i < width; ++i) {
      *root++ = row[i] * scale;
      for (int j = i; i > 0 && j < width; ++j) *later++ -= row[i] * inverse * row[j];
    }
    row += width;
  }
  return true;
}

}  // namespace

bool SquareRootOfInformation(const double* information, int size, double* root) {
  const auto factor = size == 2   ? FactorDefinite<2>
                      : size == 3 ? FactorDefinite<3>
                      : size == 6 ? FactorDefinite<6>
                      : size == 7 ? FactorDefinite<7>
                                  : FactorDefinite<1>;
  if (factor(information, root)) return true;

  using Square = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, 7, 7>;
  Square lower = Square::Zero(size, size);
  for (int row = 0; row < size; ++row) {
    for (int column = row; column < size; ++column) lower(column, row) = *information++;
  }
  const Eigen::SelfAdjointEigenSolver<Square> eigen(lower);
  const auto& values = eigen.eigenvalues();  // Ascending.
  const Eigen::HouseholderQR<Square> qr(values.cwiseMax(0).cwiseSqrt().asDiagonal() *
                                        eigen.eigenvectors().transpose());
  for (int row = 0; row < size; ++row) {
    for (int column = row; column < size; ++column) *root++ = qr.matrixQR()(row, column);
  }
  return values[0] >= -kRounding * values[size - 1];
}

}  // namespace piazzi::internal
