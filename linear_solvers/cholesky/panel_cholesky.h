// The host's numeric Cholesky factorisation. A dense matrix is the case of one supernode.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/array.h"
#include "linear_solvers/cholesky/panel_layout.h"

namespace piazzi::internal {

// The factor, in float, double or DoubleDouble, of a matrix that is scaled to a unit diagonal.
//
// Left-looking: a panel takes the updates of earlier panels in a fixed order, waiting for each if
// another thread is still at it. So the bits do not depend on the threads.
template <typename T>
class PanelCholesky {
 public:
  PanelCholesky(Backend& host, const BlockPatternView& pattern, const SparseAnalysis& analysis);

  // Of the scaled matrix plus `shift` times the identity. False at a pivot that is not above
  // `min_pivot`, or once `stop` says so.
  bool Factor(const MatrixValue<T>* values, double shift, double min_pivot = 0,
              const FunctionRef<bool()>* stop = nullptr);
  // For a finite, positive semidefinite matrix. Unknowns are held at zero if they are marked in
  // `held`, by row of the matrix, or if their pivot is not above `min_pivot`.
  void FactorSemidefinite(const MatrixValue<T>* values, const std::vector<bool>& held,
                          double min_pivot);

  const PanelLayout& layout() const { return layout_; }
  const std::vector<PanelTask>& tasks() const { return tasks_; }
  // These take the unknowns in the order of elimination.
  const T* factor() const { return factor_.data(); }
  double scale(int64_t unknown) const { return scale_[unknown]; }
  // The next factorisation then allocates.
  Array<T> TakeFactor() { return std::move(factor_); }

 private:
  struct Job {
    const MatrixValue<T>* values;
    double shift, min_pivot;
    bool must_be_definite;
    const FunctionRef<bool()>* stop = nullptr;
  };

  void FindScale(const MatrixValue<T>* values);
  bool Run(const Job& job);
  void RunAlone(const Job& job);
  void RunTask(const PanelTask& task, const Job& job);
  // For the calling thread.
  void Heed(const Job& job, const Panel& panel);
  // False if the factorisation fails first.
  bool Await(int32_t panel, int slices) const;

  Backend& host_;
  const PanelKernels<T>& kernels_;
  PanelLayout layout_;
  std::vector<PanelTask> tasks_;
  Array<T> factor_;
  Array<double> scale_;
  // The first slice of a panel, with its diagonal square, is always the first to be finished.
  std::vector<std::atomic<int>> finished_slices_;
  std::atomic<bool> failed_ = false;
};

std::unique_ptr<Factorization> MakePanelCholesky(Backend& host, const BlockPatternView& pattern,
                                                 const SparseAnalysis& analysis,
                                                 FactorPrecision precision);

}  // namespace piazzi::internal
