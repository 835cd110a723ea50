// Cholesky factorisations of a symmetric block-sparse matrix.
#pragma once

#include "linear_solvers/cholesky/block_pattern.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

// The matrix comes in FP64, laid out by the pattern that the factorisation was made for. It is
// scaled to a unit diagonal, and then rounded to the precision of the factor. Pointers are on the
// back end that the factorisation was made on. Neither call allocates.
class Factorization {
 public:
  virtual ~Factorization() = default;
  // Factors the scaled matrix plus `shift` times the identity. False if that is not positive
  // definite in the precision of the factor.
  // A long one asks `stop` now and then, on the calling thread, and gives up if that says so.
  virtual bool Factor(const double* values, double shift, FunctionRef<bool()> stop) = 0;
  bool Factor(const double* values, double shift) {
    return Factor(values, shift, [] { return false; });
  }
  virtual void Solve(const double* b, double* x) = 0;
};

// Only the host has FP32 factors. kWaryFloat fails at the first pivot that has lost half its
// digits: refinement would then be slow, or would miss the matrix's weakest directions.
enum class FactorPrecision { kFloat, kWaryFloat, kDouble };

}  // namespace piazzi::internal
