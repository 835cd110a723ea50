#pragma once

namespace piazzi::internal {

// Finds an upper triangular `root` with root' root = information. Both hold the upper triangle of a
// matrix of 1, 2, 3, 6 or 7 rows, row by row. Negative eigenvalues are taken as 0. Returns false if
// one was too negative to come from rounding.
bool SquareRootOfInformation(const double* information, int size, double* root);

}  // namespace piazzi::internal
