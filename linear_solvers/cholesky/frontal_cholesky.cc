#include "linear_solvers/cholesky/frontal_cholesky.h"

#include <algorithm>

namespace piazzi::internal {
namespace {

// After so many tiles the host looks whether it is to stop.
constexpr int64_t kTasksPerLook = 1 << 15;

}  // namespace

template <typename T>
T* FrontalCholesky::Allocate(int64_t count) {
  return reinterpret_cast<T*>(storage_.emplace_back(gpu_, count * int64_t{sizeof(T)}).data());
}

template <typename T>
const T* FrontalCholesky::Upload(const std::vector<T>& values) {
  const ArrayView<const T> host(values);
  T* copy = Allocate<T>(host.size());
  host.CopyTo({copy, host.size(), &gpu_});
  return copy;
}

FrontalCholesky::FrontalCholesky(Backend& gpu, const BlockPatternView& pattern,
                                 const SparseAnalysis& analysis)
    : gpu_(gpu),
      kernels_(gpu.gpu_kernels<FrontalKernels>()),
      pattern_(pattern, gpu),
      stored_blocks_(pattern.stored_blocks()) {
  FrontalLayout layout(pattern, analysis);
  layout.ListRowsAndTasks(gpu.threads(), pattern, analysis);
  levels_ = layout.levels;
  tile_count_ = layout.tile_count;
  const int64_t launches = static_cast<int64_t>(levels_.size()) + layout.task_count / kTasksPerLook;
  factor_ = {gpu, layout.factor_size};
  counters_ = {gpu, 1 + 2 * (tile_count_ + launches)};
  view_ = {layout.order,
           Upload(layout.fronts),
           Upload(layout.children),
           Upload(layout.rows),
           Upload(layout.places),
           Upload(layout.front_of),
           Upload(layout.column_of),
           Upload(layout.tasks),
           factor_.data(),
           Allocate<double>(layout.update_size),
           Allocate<double>(layout.order),
           Allocate<double>(layout.order),
           Allocate<double>(layout.row_count),
           counters_.data() + 1,
           counters_.data()};
}

bool FrontalCholesky::Factor(const double* values, double shift, FunctionRef<bool()> stop) {
  const auto has_failed = [&] {
    int32_t failed = 0;
    gpu_.Download(&failed, view_.failed, sizeof(failed));
    return failed != 0;
  };
  factor_.Zero();
  counters_.Zero();
  kernels_.Load(view_, pattern_.view(), stored_blocks_, values, shift);
  int32_t* tickets = view_.progress + tile_count_;
  for (const FrontalLayout::Level& level : levels_) {
    for (int64_t first = level.tasks.begin, end = 0; first < level.tasks.end; first = end) {
      end = std::min(RoundUp(first + 1, kTasksPerLook), level.tasks.end);
      kernels_.Factor(view_, {first, end}, tickets++);
      if (end % kTasksPerLook == 0 && (has_failed() || stop())) return false;
    }
  }
  return !has_failed();
}

void FrontalCholesky::Solve(const double* b, double* x) {
  counters_.Zero();
  kernels_.Permute(view_, pattern_.view(), b, nullptr);
  int32_t* tickets = view_.progress + 2 * tile_count_;
  for (const FrontalLayout::Level& level : levels_) {
    kernels_.SolveLower(view_, {level.tasks.begin, level.first_column_end}, tickets++);
  }
  FrontsView upper = view_;
  upper.progress += tile_count_;
  for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
    kernels_.SolveUpper(upper, {level->tasks.begin, level->first_column_end}, tickets++);
  }
  kernels_.Permute(view_, pattern_.view(), nullptr, x);
}

}  // namespace piazzi::internal
