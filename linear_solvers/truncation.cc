#include "piazzi/linear_solvers/truncation.h"

#include <Eigen/Eigenvalues>
#include <algorithm>

namespace piazzi::internal {

void DropLargestEigenvalues(int64_t order, int64_t count, double* matrix) {
  Eigen::Map<Eigen::MatrixXd> whole(matrix, order, order);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> spectrum(whole);
  whole.setZero();
  for (int64_t kept = 0; kept < order - count; ++kept) {
    const auto vector = spectrum.eigenvectors().col(kept);
    for (int64_t column = 0; column < order; ++column) {
      whole.col(column) += (spectrum.eigenvalues()[kept] * vector[column]) * vector;
    }
  }
}

}  // namespace piazzi::internal
