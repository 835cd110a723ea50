// A factor in panels, with its triangular solves.
#include <atomic>
#include <cfloat>
#include <cmath>
#include <thread>

#include "kernels/cholesky/substitution_kernels.h"
#include "linear_solvers/cholesky/panel_cholesky.h"

namespace piazzi::internal {
namespace {

template <typename T>
class PanelFactorization final : public Factorization {
 public:
  PanelFactorization(Backend& host, const BlockPatternView& pattern, const SparseAnalysis& analysis,
                     double min_pivot)
      : threads_(host.threads()),
        kernels_(host.kernels<SubstitutionKernels<T>>()),
        min_pivot_(min_pivot),
        cholesky_(host, pattern, analysis),
        layout_(cholesky_.layout()),
        solution_(host, layout_.order()) {
    // A smaller factor stays in one core's cache. A dense one is a chain, which threads cannot
    // share.
    constexpr int64_t kMinSharedValues = 1 << 19, kSlack = Backend::kSlack / sizeof(double);
    int64_t size = layout_.greatest_height + kSlack;
    if (!cholesky_.tasks().empty() && layout_.value_count >= kMinSharedValues &&
        analysis.first_position.size() > 2) {
      size = 0;
      for (const Panel& panel : layout_.panels) {
        first_scratch_.push_back(std::exchange(size, size + RoundUp(panel.height + kSlack, 8)));
      }
      solved_ = std::vector<std::atomic<bool>>(layout_.panels.size());
    }
    scratch_ = {host, size};
    scratch_.Zero();
  }

  bool Factor(const double* values, double shift, FunctionRef<bool()> stop) override {
    return cholesky_.Factor(values, shift, min_pivot_, &stop);
  }

  void Solve(const double* b, double* x) override {
    constexpr int64_t kGrain = 1 << 14;
    threads_.ForRanges(layout_.order(), kGrain, [&](Range range) {
      for (int64_t i = range.begin; i < range.end; ++i)
        solution_[i] = b[layout_.unknowns[i].row] * cholesky_.scale(i);
    });
    if (solved_.empty()) {
      kernels_.SolveLower(layout_.view(), cholesky_.factor(), solution_.data(), scratch_.data());
      kernels_.SolveUpper(layout_.view(), cholesky_.factor(), solution_.data(), scratch_.data());
    } else {
      SolveOnThreads();
    }
    threads_.ForRanges(layout_.order(), kGrain, [&](Range range) {
      for (int64_t i = range.begin; i < range.end; ++i)
        x[layout_.unknowns[i].row] = solution_[i] * cholesky_.scale(i);
    });
  }

 private:
  // By the tasks of the factorisation, forwards and then backwards. A panel adds what earlier ones
  // have left for it in their order, so the bits are those of one thread.
  void SolveOnThreads() {
    const std::vector<PanelTask>& tasks = cholesky_.tasks();
    const auto count = static_cast<int64_t>(tasks.size());
    threads_.For(count, [&](int64_t index, int) {
      const PanelTask& task = tasks[index];
      for (int64_t p = task.panels.begin; task.slice == 0 && p < task.panels.end; ++p)
        SolveLower(p);
    });
    threads_.For(count, [&](int64_t index, int) {
      const PanelTask& task = tasks[count - 1 - index];
      for (int64_t p = task.panels.end - 1; task.slice == 0 && p >= task.panels.begin; --p)
        SolveUpper(p);
    });
  }

  void SolveLower(int64_t index) {
    const Panel& panel = layout_.panels[index];
    for (int64_t k = panel.updates.begin; k < panel.updates.end; ++k) {
      const PanelUpdate& update = layout_.updates[k];
      Await(update.source, true);
      const int32_t first = layout_.runs[update.runs.begin].source;
      const int32_t* rows = layout_.rows.data() + layout_.panels[update.source].first_row;
      const double* left = Scratch(update.source);
      for (int32_t r = first; r < first + update.columns; ++r) solution_[rows[r]] += left[r];
    }
    kernels_.SolveLower(panel, cholesky_.factor(), solution_.data(), Scratch(index));
    solved_[index].store(true, std::memory_order_release);
  }

  // It clears the marks that the first sweep has set.
  void SolveUpper(int64_t index) {
    const Panel& panel = layout_.panels[index];
    if (panel.height > panel.width) {
      Await(layout_.unknowns[layout_.rows[panel.first_row + panel.width]].panel, false);
    }
    kernels_.SolveUpper(layout_.view(), panel, cholesky_.factor(), solution_.data(),
                        Scratch(index));
    solved_[index].store(false, std::memory_order_release);
  }

  double* Scratch(int64_t panel) { return scratch_.data() + first_scratch_[panel]; }
  void Await(int32_t panel, bool mark) const {
    while (solved_[panel].load(std::memory_order_acquire) != mark) std::this_thread::yield();
  }

  ThreadPool& threads_;
  const SubstitutionKernels<T>& kernels_;
  double min_pivot_;
  PanelCholesky<T> cholesky_;
  const PanelLayout& layout_;
  Array<double> solution_, scratch_;
  // For each panel, if threads share the solves.
  std::vector<int64_t> first_scratch_;
  std::vector<std::atomic<bool>> solved_;
};

}  // namespace

std::unique_ptr<Factorization> MakePanelCholesky(Backend& host, const BlockPatternView& pattern,
                                                 const SparseAnalysis& analysis,
                                                 FactorPrecision precision) {
  if (precision != FactorPrecision::kDouble) {
    const float min_pivot = precision == FactorPrecision::kWaryFloat ? std::sqrt(FLT_EPSILON) : 0;
    return std::make_unique<PanelFactorization<float>>(host, pattern, analysis, min_pivot);
  }
  return std::make_unique<PanelFactorization<double>>(host, pattern, analysis, 0);
}

}  // namespace piazzi::internal
