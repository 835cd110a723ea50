#include "piazzi/linear_solvers/selected_inverse.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

#include "piazzi/cpu_kernels/inverse_kernels.h"

namespace piazzi::internal {
namespace {

// For each panel the updates that it gives. The first goes to its parent in the tree.
class Links {
 public:
  explicit Links(const PanelLayout& layout)
      : start_(layout.panels.size() + 1), links_(layout.updates.size()) {
    for (const PanelUpdate& update : layout.updates) ++start_[update.source + 1];
    std::partial_sum(start_.begin(), start_.end(), start_.begin());
    std::vector<int64_t> next = start_;
    for (int32_t target = 0; target < static_cast<int32_t>(layout.panels.size()); ++target) {
      const Range updates = layout.panels[target].updates;
      for (int64_t k = updates.begin; k < updates.end; ++k) {
        links_[next[layout.updates[k].source]++] = {target, k};
      }
    }
  }

  Span<const PanelLink> Of(int64_t panel) const {
    return {links_.data() + start_[panel], start_[panel + 1] - start_[panel]};
  }

 private:
  std::vector<int64_t> start_;
  std::vector<PanelLink> links_;
};

}  // namespace

// It runs the factorisation's tasks backwards, from the roots of the tree to its leaves.
SelectedInverse::SelectedInverse(Backend& host, const PanelCholesky<double>& cholesky)
    : cholesky_(cholesky),
      unknown_of_row_(cholesky.layout().order()),
      inverse_(host, cholesky.layout().value_count) {
  const PanelLayout& layout = cholesky.layout();
  for (int32_t i = 0; i < layout.order(); ++i) unknown_of_row_[layout.unknowns[i].row] = i;
  const PanelsView view = layout.view();
  const Links links(layout);
  std::vector<PanelTask> tasks(cholesky.tasks().rbegin(), cholesky.tasks().rend());
  if (tasks.empty()) tasks.push_back({{0, view.count}});

  const InverseKernels& kernels = host.kernels<InverseKernels>();
  const int64_t scratch_size = InverseKernels::ScratchSize(layout.greatest_height);
  Array<double> scratch(host, scratch_size * (tasks.size() > 1 ? host.threads().size() : 1));
  std::vector<std::atomic<bool>> done(view.count);
  host.threads().For(static_cast<int64_t>(tasks.size()), [&](int64_t task, int worker) {
    if (tasks[task].slice > 0) return;
    for (int64_t p = tasks[task].panels.end - 1; p >= tasks[task].panels.begin; --p) {
      const Span<const PanelLink> own = links.Of(p);
      while (!own.empty() && !done[own[0].target].load(std::memory_order_acquire)) {
        std::this_thread::yield();
      }
      kernels.Invert(view, view.panels[p], own, cholesky.factor(), inverse_.data(),
                     scratch.data() + worker * scratch_size);
      done[p].store(true, std::memory_order_release);
    }
  });
}

bool SelectedInverse::Read(Range rows, Range columns, double* target, int64_t stride) const {
  const PanelLayout& layout = cholesky_.layout();
  for (int64_t r = 0; r < rows.size(); ++r) {
    for (int64_t c = 0; c < columns.size(); ++c) {
      const auto [column, row] =
          std::minmax(unknown_of_row_[rows.begin + r], unknown_of_row_[columns.begin + c]);
      const Panel& panel = layout.panels[layout.unknowns[column].panel];
      const int32_t* stored = layout.rows.data() + panel.first_row;
      int64_t place = row - panel.first_column;
      if (place >= panel.width) place = LowerBound(stored, {panel.width, panel.height}, row);
      if (place == panel.height || stored[place] != row) return false;
      target[r * stride + c] = inverse_[panel.first_value + place +
                                        int64_t{column - panel.first_column} * panel.stride] *
                               cholesky_.scale(row) * cholesky_.scale(column);
    }
  }
  return true;
}

}  // namespace piazzi::internal
