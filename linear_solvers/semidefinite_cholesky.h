// A sparse Cholesky factorisation that finds the rank of its matrix, on the host.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "piazzi/cpu_kernels/assembly_kernels.h"
#include "piazzi/cpu_kernels/vector_kernels.h"
#include "piazzi/linear_solvers/panel_cholesky.h"

namespace piazzi::internal {

// Factors a positive semidefinite A, holding one unknown at zero for each direction of its null
// space. That gives a generalised inverse G: A G A = A. With A scaled to a unit diagonal, a
// direction v is null if v'A v is below `tolerance` times v'v.
class SemidefiniteCholesky {
 public:
  // The pattern and the values are borrowed. The values are finite.
  SemidefiniteCholesky(Backend& host, const BlockPatternView& pattern, const double* values,
                       double tolerance);

  int64_t order() const { return cholesky_.layout().order(); }
  // Ascending rows of the matrix, as many as its nullity.
  const std::vector<int64_t>& held() const { return held_; }
  // Factors again, holding these unknowns and any more that it takes.
  void Hold(const std::vector<int64_t>& rows);

  // x = G b. They may be the same array.
  void Solve(const double* b, double* x) { cholesky_.Solve(b, x); }
  // y = H b, where H'H = G.
  void SolveHalf(const double* b, double* y);
  // Makes x the null vector that agrees with it in the held unknowns.
  void CompleteNullVector(double* x);
  // One that is about 1 / ColumnNorm() in these held unknowns, and 0 in the other held ones.
  std::vector<double> RandomNullVector(const std::vector<int64_t>& moved, std::mt19937& random);
  // For each row, whether any such null vector moves it.
  std::vector<bool> FreeRows(const std::vector<int64_t>& moved);
  // The length that A gives to a unit step of this unknown, or 1 if that is zero.
  double ColumnNorm(int64_t row) const { return column_norms_[row]; }

  PanelCholesky<double>& cholesky() { return cholesky_; }

 private:
  bool MarkNullPivots(std::vector<bool>& held);

  BlockPatternView pattern_;
  const double* values_;
  double tolerance_;
  VectorKernels<double>& vectors_;
  AssemblyKernels& products_;
  PanelCholesky<double> cholesky_;
  std::vector<double> column_norms_;
  std::vector<int64_t> held_;
};

}  // namespace piazzi::internal
