// A Cholesky factorisation without supernodes, on one thread and in FP64. With small blocks and
// little fill, as planar pose graphs have, laying out panels takes longer than the arithmetic.
#pragma once

#include <vector>

#include "base/array.h"
#include "kernels/cholesky/simplicial_kernels.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"

namespace piazzi::internal {

class SimplicialCholesky final : public Factorization {
 public:
  // The analysis is of the form kSimplicial.
  SimplicialCholesky(Backend& host, const BlockPatternView& pattern,
                     const SparseAnalysis& analysis);

  bool Factor(const double* values, double shift, FunctionRef<bool()> stop) override;
  void Solve(const double* b, double* x) override;

 private:
  void ListEntries(const BlockPatternView& pattern, const SparseAnalysis& analysis);
  SimplicialView view();

  const SimplicialKernels& kernels_;
  std::vector<SimplicialColumn> columns_;
  Array<int32_t> rows_;
  Array<SimplicialEntry> entries_;
  Array<SimplicialBlock> blocks_;
  Array<SimplicialLinks> links_;
  Array<double> scratch_;
};

}  // namespace piazzi::internal
