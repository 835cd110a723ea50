// The inverse of J'J, or a generalised one, to the accuracy that J itself allows. On the host.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "linear_solvers/inverse/selected_inverse.h"
#include "linear_solvers/inverse/semidefinite_cholesky.h"

namespace piazzi::internal {

// A = J'J. What it points to is borrowed.
struct NormalMatrix {
  BlockPatternView pattern;
  const double* values = nullptr;  // Finite.
  int64_t max_terms = 1;           // The longest of the sums that gave a value.
  // The same sums in twice the digits. It is called once, if A is singular or ill-conditioned, and
  // never after Invert().
  std::function<Array<DoubleDouble>()> precise_values;
};

// A matrix G with A G A = A, which holds one unknown at zero for each null direction. With A scaled
// to a unit diagonal, a direction v is null if v'A v is below `tolerance` times v'v.
//
// The factor is FP64 if that leaves G about five digits, and if the directions that it takes for
// null prove so in twice the digits. Otherwise it is in double-double arithmetic.
//
// Several vectors lie as [row][vector].
class GeneralizedInverse {
 public:
  GeneralizedInverse(Backend& host, NormalMatrix matrix, double tolerance);

  int64_t order() const { return static_cast<int64_t>(column_norms_.size()); }
  double tolerance() const { return tolerance_; }
  bool is_double_double() const { return cholesky_.index() == 1; }
  // Ascending rows of the matrix, as many as its nullity.
  const std::vector<int64_t>& fixed() const;
  // The length that A gives to a unit step of this unknown, or 1 if that is zero.
  double ColumnNorm(int64_t row) const { return column_norms_[row]; }

  // Factors again, with these unknowns among the fixed ones. It throws if the nullity changes.
  void Fix(const std::vector<int64_t>& rows);
  // x = G x.
  void Solve(int count, std::vector<double>& x);
  // Makes x, which is zero outside the fixed unknowns, the null vectors that agree with it in
  // those.
  void CompleteNullVectors(int count, std::vector<double>& x);
  // kProbes of them, about 1 / ColumnNorm() in these fixed unknowns and 0 in the other fixed ones.
  // Each batch has others.
  std::vector<double> RandomNullVectors(const std::vector<int64_t>& moved, int64_t batch);
  // For each row, whether any such null vector moves it.
  std::vector<bool> FreeRows(const std::vector<int64_t>& moved);

  // Replaces the factor by the selected entries of G. Only the two calls below may follow.
  void Invert();
  // As SelectedInverse::Read.
  bool Read(Range rows, Range columns, double* target, int64_t stride) const {
    return selected_->Read(rows, columns, target, stride);
  }
  // As SemidefiniteCholesky::SolveForEntries. The first call factors again.
  void SolveForEntries(Span<const int64_t> rows, double* const* targets,
                       Span<const int64_t> columns, const int64_t* places);

 private:
  // Random null vectors, and for each its v'A v and, scaled, its v'v and largest element.
  struct NullProbes {
    std::vector<int64_t> moved;
    std::vector<double> vectors, curvatures, squared_lengths, largest;
  };

  bool FactorInDouble(const std::vector<int64_t>& rows);
  void FactorInDoubleDouble(const std::vector<int64_t>& rows, double tolerance);
  bool FixedDirectionsAreNull();
  const NullProbes& Probe(const std::vector<int64_t>& moved);
  const DoubleDouble* PreciseValues();
  Array<DoubleDouble> Widen(const std::vector<double>& x) const;
  Array<DoubleDouble> Multiply(int count, const std::vector<double>& x);
  std::vector<double> Solve(int count, Array<DoubleDouble> b);

  Backend& host_;
  NormalMatrix matrix_;
  double tolerance_;
  SparseAnalysis analysis_;
  std::vector<double> column_norms_;
  Array<DoubleDouble> precise_values_;
  std::variant<SemidefiniteCholesky<double>, SemidefiniteCholesky<DoubleDouble>> cholesky_;
  std::optional<NullProbes> probes_;  // The latest, of the present factor.
  std::optional<SelectedInverse> selected_;
};

}  // namespace piazzi::internal
