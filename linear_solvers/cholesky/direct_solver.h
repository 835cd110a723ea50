// An explicit symmetric matrix and its Cholesky factor.
#pragma once

#include <memory>
#include <optional>

#include "kernels/sparse/assembly_kernels.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "linear_solvers/iterative/refinement.h"

namespace piazzi::internal {

struct DirectMethod {
  BlockPattern pattern;
  SparseAnalysis analysis;
  FactorPrecision precision = FactorPrecision::kDouble;
  Backend* factor_backend = nullptr;  // If it is not that of the matrix.
  int32_t max_track = kAnyTrack;      // See SymmetricView.
  // How many steps CG may take with an earlier factor, before a new one is the cheaper way.
  int max_reuse_steps = 0;
};

// An FP32 factor is refined against the FP64 matrix, and gives way to an FP64 one for good when
// that stalls.
class DirectSolver {
 public:
  DirectSolver(Backend& backend, DirectMethod method);

  // The matrix, on the back end, with all its values set to 0.
  const SymmetricView& Clear();
  // False if the matrix is not positive definite, or once `stop` says so. The vectors are on the
  // back end.
  bool Solve(const double* b, double* x, FunctionRef<bool()> stop);
  // With the factor of the latest Solve(), and no refinement.
  void SolveAgain(const double* b, double* x) { factorization_->Solve(b, x); }
  const DirectMethod& method() const { return method_; }
  bool fell_back() const { return fell_back_; }

 private:
  void MakeFactorization();

  Backend& backend_;
  DirectMethod method_;
  PlacedPattern pattern_;
  Array<double> values_;
  SymmetricView matrix_;
  std::unique_ptr<Factorization> factorization_;
  std::optional<Refinement> refinement_;
  bool fell_back_ = false;
};

}  // namespace piazzi::internal
