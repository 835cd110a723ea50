#pragma once

#include <cstdint>
#include <vector>

#include "base/array.h"
#include "linear_solvers/cholesky/panel_cholesky.h"

namespace piazzi::internal {

// The entries of a matrix's inverse wherever its factor has one, which includes wherever the matrix
// has one. The rows and columns of fixed unknowns are zero.
class SelectedInverse {
 public:
  // `cholesky` has been factored, and outlives this. The inverse takes the place of its factor.
  // T is double or DoubleDouble.
  template <typename T>
  SelectedInverse(Backend& host, PanelCholesky<T>& cholesky);

  // Writes the entries in these rows and columns of the matrix, each those of one of its blocks,
  // with `stride` between rows. False if they are not among the selected ones.
  bool Read(Range rows, Range columns, double* target, int64_t stride) const;

 private:
  const PanelLayout& layout_;
  std::vector<int32_t> unknown_of_row_;
  std::vector<double> scale_;  // By row.
  Array<double> inverse_;
};

}  // namespace piazzi::internal
