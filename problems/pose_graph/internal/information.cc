#include "piazzi/problems/pose_graph/internal/information.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <algorithm>
#include <cmath>

namespace piazzi::internal {
namespace {

constexpr double kRounding = 1e-13;

// Cholesky's method, on the packed rows. False unless every pivot is clearly positive.
bool FactorDefinite(const double* information, int size, double* root) {
  std::copy_n(information, size * (size + 1) / 2, root);
  for (int width = size; width > 0; information += width, root += width, --width) {
    if (!(root[0] > kRounding * std::abs(information[0]))) return false;
    const double scale = 1 / std::sqrt(root[0]);
    for (int i = 0; i < width; ++i) root[i] *= scale;
    double* later = root + width;
    for (int i = 1; i < width; ++i) {
      for (int j = i; j < width; ++j) *later++ -= root[i] * root[j];
    }
  }
  return true;
}

}  // namespace

bool SquareRootOfInformation(const double* information, int size, double* root) {
  if (FactorDefinite(information, size, root)) return true;

  using Square = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, 6, 6>;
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
