// The host's numeric Cholesky factorisation. A dense matrix is the case of one supernode.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "piazzi/base/internal/array.h"
#include "piazzi/linear_solvers/factorization.h"
#include "piazzi/linear_solvers/panel_layout.h"

namespace piazzi::internal {

// Left-looking: a panel takes the updates of earlier panels in a fixed order, waiting for each if
// another thread is still at it. So the bits do not depend on the threads.
template <typename T>
class PanelCholesky final : public Factorization {
 public:
  PanelCholesky(Backend& host, const BlockPatternView& pattern, const SparseAnalysis& analysis);

  bool Factor(const double* values, double shift) override;
  void Solve(const double* b, double* x) override;

 private:
  void FactorAlone(const double* values, double shift);
  void RunTask(const PanelTask& task, const double* values, double shift);
  // False if the factorisation fails first.
  bool Await(int32_t panel, int slices) const;

  ThreadPool& threads_;
  const PanelKernels<T>& kernels_;
  PanelLayout layout_;
  std::vector<PanelTask> tasks_;
  Array<T> factor_;
  Array<double> scale_, solution_, scratch_;
  // The first slice of a panel, with its diagonal square, is always the first to be finished.
  std::vector<std::atomic<int>> finished_slices_;
  std::atomic<bool> failed_ = false;
};

}  // namespace piazzi::internal
