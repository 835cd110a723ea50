#pragma once

#include <vector>

#include "base/array.h"
#include "linear_solvers/cholesky/frontal_layout.h"

namespace piazzi::internal {

// A GPU's numeric Cholesky factorisation, always in FP64.
class FrontalCholesky final : public Factorization {
 public:
  FrontalCholesky(Backend& gpu, const BlockPatternView& pattern, const SparseAnalysis& analysis);

  bool Factor(const double* values, double shift, FunctionRef<bool()> stop) override;
  void Solve(const double* b, double* x) override;

 private:
  template <typename T>
  T* Allocate(int64_t count);
  template <typename T>
  const T* Upload(const std::vector<T>& values);

  Backend& gpu_;
  FrontalKernels& kernels_;
  PlacedPattern pattern_;
  int64_t stored_blocks_, tile_count_ = 0;
  std::vector<FrontalLayout::Level> levels_;
  std::vector<Array<std::byte>> storage_;
  Array<double> factor_;
  // The verdict, and then for each of two sweeps the tiles' progress and the launches' tickets.
  Array<int32_t> counters_;
  FrontsView view_ = {};
};

}  // namespace piazzi::internal
