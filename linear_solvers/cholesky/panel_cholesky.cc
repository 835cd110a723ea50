#include "linear_solvers/cholesky/panel_cholesky.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "linear_solvers/cholesky/flush_to_zero.h"

namespace piazzi::internal {
namespace {

Range SliceRows(const Panel& panel, int64_t slice) {
  return {slice * kSliceRows, std::min<int64_t>((slice + 1) * kSliceRows, panel.height)};
}

}  // namespace

template <typename T>
PanelCholesky<T>::PanelCholesky(Backend& host, const BlockPatternView& pattern,
                                const SparseAnalysis& analysis)
    : host_(host),
      kernels_(host.kernels<PanelKernels<T>>()),
      layout_(pattern, analysis),
      tasks_(host.threads().size() > 1 ? layout_.Schedule() : std::vector<PanelTask>()),
      factor_(host, layout_.value_count),
      scale_(host, layout_.order()),
      finished_slices_(tasks_.empty() ? 0 : layout_.panels.size()) {}

template <typename T>
bool PanelCholesky<T>::Factor(const MatrixValue<T>* values, double shift, double min_pivot,
                              const FunctionRef<bool()>* stop) {
  FindScale(values);
  return Run({values, shift, min_pivot, true, stop});
}

template <typename T>
void PanelCholesky<T>::FactorSemidefinite(const MatrixValue<T>* values,
                                          const std::vector<bool>& held, double min_pivot) {
  FindScale(values);
  for (int64_t i = 0; i < layout_.order(); ++i) {
    if (held[layout_.unknowns[i].row]) scale_[i] = 0;
  }
  Run({values, 0, min_pivot, false});
}

template <typename T>
void PanelCholesky<T>::FindScale(const MatrixValue<T>* values) {
  for (int64_t i = 0; i < layout_.order(); ++i) {
    const auto diagonal = static_cast<double>(values[layout_.unknowns[i].diagonal]);
    scale_[i] = diagonal > 0 ? 1 / std::sqrt(diagonal) : 1;
  }
}

template <typename T>
bool PanelCholesky<T>::Run(const Job& job) {
  factor_.Reserve(host_, layout_.value_count);
  failed_.store(false, std::memory_order_relaxed);
  if (tasks_.empty()) {
    RunAlone(job);
  } else {
    for (auto& finished : finished_slices_) finished.store(0, std::memory_order_relaxed);
    // The pool starts tasks in order, so whatever a task waits for is already running.
    host_.threads().For(static_cast<int64_t>(tasks_.size()), [&](int64_t task, int worker) {
      if (worker == 0) Heed(job, layout_.panels[tasks_[task].panels.end - 1]);
      RunTask(tasks_[task], job);
    });
  }
  return !failed_;
}

template <typename T>
void PanelCholesky<T>::RunAlone(const Job& job) {
  [[maybe_unused]] const ScopedFlushToZero flush;
  const PanelsView view = layout_.view();
  for (const Panel& panel : layout_.panels) {
    for (int slice = 0; slice < SliceCount(panel); ++slice) {
      Heed(job, panel);
      if (failed_) return;
      const Range rows = SliceRows(panel, slice);
      kernels_.Load(view, panel, rows, job.values, scale_.data(), job.shift, factor_.data());
      kernels_.Update(view, panel, rows, panel.updates, factor_.data());
      if (!kernels_.Eliminate(panel, rows, job.min_pivot, factor_.data()) && job.must_be_definite) {
        failed_ = true;
        return;
      }
    }
  }
}

template <typename T>
void PanelCholesky<T>::RunTask(const PanelTask& task, const Job& job) {
  [[maybe_unused]] const ScopedFlushToZero flush;
  const PanelsView view = layout_.view();
  for (auto index = static_cast<int32_t>(task.panels.begin); index < task.panels.end; ++index) {
    if (failed_) return;
    const Panel& panel = view.panels[index];
    const Range rows = SliceRows(panel, task.slice);
    kernels_.Load(view, panel, rows, job.values, scale_.data(), job.shift, factor_.data());
    // Sources ascend, and those within this task need no waiting.
    int64_t next = panel.updates.begin;
    for (; next < panel.updates.end && view.updates[next].source < task.panels.begin; ++next) {
      const int32_t source = view.updates[next].source;
      if (!Await(source, SliceCount(view.panels[source]))) return;
      kernels_.Update(view, panel, rows, {next, next + 1}, factor_.data());
    }
    kernels_.Update(view, panel, rows, {next, panel.updates.end}, factor_.data());
    if (task.slice > 0 && !Await(index, 1)) return;
    if (!kernels_.Eliminate(panel, rows, job.min_pivot, factor_.data()) && job.must_be_definite) {
      failed_ = true;
    }
    finished_slices_[index].fetch_add(1, std::memory_order_release);
  }
}

// Low panels take less time than a look at the clock.
template <typename T>
void PanelCholesky<T>::Heed(const Job& job, const Panel& panel) {
  if (job.stop != nullptr && panel.height > kWidestPanel && (*job.stop)()) failed_ = true;
}

template <typename T>
bool PanelCholesky<T>::Await(int32_t panel, int slices) const {
  while (finished_slices_[panel].load(std::memory_order_acquire) < slices) {
    if (failed_) return false;
    std::this_thread::yield();
  }
  return true;
}

template class PanelCholesky<float>;
template class PanelCholesky<double>;
template class PanelCholesky<DoubleDouble>;

}  // namespace piazzi::internal
