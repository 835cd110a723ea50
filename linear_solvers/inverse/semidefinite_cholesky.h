// A sparse Cholesky factorisation that finds the rank of its matrix, on the host.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/cholesky/substitution_kernels.h"
#include "linear_solvers/cholesky/panel_cholesky.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

// Factors a positive semidefinite A, holding one unknown at zero for each direction of its null
// space. That gives a generalised inverse G: A G A = A. T is double or DoubleDouble.
//
// Several vectors lie as [row][vector].
template <typename T>
class SemidefiniteCholesky {
 public:
  // The values are finite, and borrowed.
  SemidefiniteCholesky(Backend& host, const BlockPatternView& pattern,
                       const SparseAnalysis& analysis, const T* values);

  // Fixes these unknowns and any more that it takes. With A scaled to a unit diagonal, a direction
  // v is null if v'A v is below `tolerance` times v'v. False, and without a usable factor, if the
  // trace of that matrix's G seems to be above `max_trace`.
  bool Factor(const std::vector<int64_t>& fixed, double tolerance, double max_trace = HUGE_VAL);
  // Makes the last factor again, if it has been taken.
  void Restore();

  int64_t order() const { return cholesky_.layout().order(); }
  // Ascending rows of the matrix, as many as its nullity.
  const std::vector<int64_t>& fixed() const { return fixed_; }
  // By row, the diagonal of the scaled matrix's G, within a factor of a few.
  std::vector<double> EstimateDiagonal();

  // x = G x.
  void Solve(int count, T* x);
  // H x, where H'H = G.
  Array<T> SolveHalf(int count, const T* x);
  // Writes G's entry in rows[i] and columns[j] to targets[i][places[j]]. The work grows with the
  // number of rows.
  void SolveForEntries(Span<const int64_t> rows, double* const* targets,
                       Span<const int64_t> columns, const int64_t* places);

  PanelCholesky<T>& cholesky() { return cholesky_; }

 private:
  // Marks of the panels that take part in a solve. If there are none, all do.
  using Paths = std::vector<bool>;

  Paths PathsToRoots(Span<const int64_t> rows) const;
  // These take the unknowns in the order of elimination, and concern the scaled matrix.
  Array<T> RandomVectors(int count) const;
  void SolveLower(int count, T* x, const Paths& paths = {}) const;
  void SolveUpper(int count, T* x, T* scratch, const Paths& paths = {}) const;
  void SolveUpper(int count, T* x) const;

  // Returns the trace of the scaled G, as far as no null pivot has spoiled it.
  double MarkNullPivots(double tolerance, std::vector<bool>& fixed) const;

  Backend& host_;
  const BlockSubstitutionKernels<T>& kernels_;
  const T* values_;
  PanelCholesky<T> cholesky_;
  std::vector<int32_t> unknown_of_row_;
  std::vector<int64_t> fixed_;
};

}  // namespace piazzi::internal
