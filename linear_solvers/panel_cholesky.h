// The host's numeric Cholesky factorisation. A dense matrix is the case of one supernode.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>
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
  // Factor() fails at a pivot of the scaled matrix that is not above `least_pivot`.
  PanelCholesky(Backend& host, const BlockPatternView& pattern, const SparseAnalysis& analysis,
                T least_pivot = 0);

  bool Factor(const double* values, double shift) override;
  void Solve(const double* b, double* x) override;

  // For a finite, positive semidefinite matrix. Unknowns are held at zero if they are marked in
  // `held`, by row of the matrix, or if their pivot is not above `least_pivot`.
  void FactorSemidefinite(const double* values, const std::vector<bool>& held, T least_pivot);

  const PanelLayout& layout() const { return layout_; }
  const std::vector<PanelTask>& tasks() const { return tasks_; }
  // These take the unknowns in the order of elimination, and concern the scaled matrix.
  const T* factor() const { return factor_.data(); }
  double scale(int64_t unknown) const { return scale_[unknown]; }
  void SolveLower(double* x);
  // Nothing can be solved until the next factorisation, which then allocates.
  Array<T> TakeFactor() { return std::move(factor_); }

 private:
  struct Job {
    const double* values;
    double shift;
    T least_pivot;
    bool must_be_definite;
  };

  void FindScale(const double* values);
  bool Run(const Job& job);
  void RunAlone(const Job& job);
  void RunTask(const PanelTask& task, const Job& job);
  // False if the factorisation fails first.
  bool Await(int32_t panel, int slices) const;

  Backend& host_;
  const PanelKernels<T>& kernels_;
  T least_pivot_;
  PanelLayout layout_;
  std::vector<PanelTask> tasks_;
  Array<T> factor_;
  Array<double> scale_, solution_, scratch_;
  // The first slice of a panel, with its diagonal square, is always the first to be finished.
  std::vector<std::atomic<int>> finished_slices_;
  std::atomic<bool> failed_ = false;
};

}  // namespace piazzi::internal
