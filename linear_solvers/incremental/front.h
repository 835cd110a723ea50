// The dense arithmetic of a multifrontal factorisation, on the kernels of the panel factor.
#pragma once

#include <cstdint>
#include <vector>

#include "base/array.h"
#include "kernels/cholesky/substitution_kernels.h"

namespace piazzi::internal {

// The lower triangle of a symmetric matrix, with a gradient as one more row under it. Elimination
// turns the first `width` columns into those of the factor, and the others into their Schur
// complement. Each of the two parts is column-major, and starts at its first diagonal entry.
struct Front {
  Front() = default;
  Front(Backend& host, int eliminated, int all)
      : width(eliminated),
        order(all),
        values(host, factor_size() + int64_t{rest()} * (rest() + 1)) {}

  int rest() const { return order - width; }
  int stride() const { return order + 1; }
  int64_t factor_size() const { return int64_t{width} * stride(); }
  const double* complement() const { return values.data() + factor_size(); }
  // Entry `row` of the result is in that row of the whole matrix.
  double* Column(int64_t column) {
    return values.data() + (column < width
                                ? column * stride()
                                : factor_size() + (column - width) * (rest() + 1) - width);
  }
  // After elimination, the reciprocal of the factor's diagonal entry, or 0 for a null pivot.
  double InversePivot(int64_t column) const { return values[column * (stride() + 1)]; }

  int width = 0, order = 0;
  Array<double> values;
};

class FrontKernels {
 public:
  explicit FrontKernels(Backend& host);

  // Makes `square`, which has no eliminated columns, A A'. A has its rows and is column-major.
  void Square(const double* a, int columns, Front& square) const;
  // Adds the complement of `part`, whose rows and then gradient go where the runs say.
  static void AddComplement(const Front& part, const std::vector<RowRun>& runs, Front& front);
  // A column whose pivot is not positive becomes zero.
  void Eliminate(Front& front) const;

  // `x` has an entry for each column. From those of the rest, it finds the first `width`, which
  // minimise the quadratic.
  void SubstituteBack(const Front& front, double* x);
  // Forward substitution for `count` vectors, which lie as [column][vector].
  void SubstituteForward(const Front& front, int count, double* x);

 private:
  // target -= A A' for its first `columns` columns, where both have `rows` rows.
  void SubtractSquare(const double* a, int a_stride, int depth, int rows, int columns,
                      double* target, int stride) const;
  PanelsView ViewOf(const Front& front, Panel& panel);

  const PanelKernels<double>& panels_;
  const SubstitutionKernels<double>& substitution_;
  const BlockSubstitutionKernels<double>& block_substitution_;
  std::vector<int32_t> rows_;  // 0, 1, 2 and so on.
  std::vector<double> scratch_;
};

}  // namespace piazzi::internal
