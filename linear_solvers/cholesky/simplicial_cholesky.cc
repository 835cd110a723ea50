#include "linear_solvers/cholesky/simplicial_cholesky.h"

#include <algorithm>

#include "linear_solvers/cholesky/flush_to_zero.h"

namespace piazzi::internal {

SimplicialCholesky::SimplicialCholesky(Backend& host, const BlockPatternView& pattern,
                                       const SparseAnalysis& analysis)
    : kernels_(host.kernels<SimplicialKernels>()),
      columns_(pattern.blocks + 1),
      rows_(host, pattern.blocks + analysis.below_start.back()),
      entries_(host, pattern.row_start[pattern.blocks]),
      blocks_(host, rows_.size()),
      links_(host, pattern.blocks),
      scratch_(host, int64_t{4} * pattern.blocks) {
  int32_t next = 0;
  for (int32_t j = 0; j < pattern.blocks; ++j) {
    const int32_t block = analysis.block_at[j];
    columns_[j] = {next, 0, static_cast<int32_t>(pattern.first_row[block]), pattern.size(block)};
    rows_[next++] = j;
    for (int64_t k = analysis.below_start[j]; k < analysis.below_start[j + 1]; ++k) {
      rows_[next++] = analysis.below[k];
    }
  }
  columns_.back().first_block = next;
  ListEntries(pattern, analysis);
}

// A counting sort by column, in which each column's start counts down from its end.
void SimplicialCholesky::ListEntries(const BlockPatternView& pattern,
                                     const SparseAnalysis& analysis) {
  std::vector<int32_t> position(pattern.blocks);
  for (int32_t j = 0; j < pattern.blocks; ++j) position[analysis.block_at[j]] = j;
  const auto for_each_block = [&](const auto& visit) {
    for (int32_t block = 0; block < pattern.blocks; ++block) {
      for (int64_t k = pattern.row_start[block]; k < pattern.row_start[block + 1]; ++k) {
        visit(position[block], position[pattern.column[k]], k);
      }
    }
  };
  for_each_block([&](int32_t i, int32_t j, int64_t) { ++columns_[std::min(i, j)].first_entry; });
  for (int32_t j = 0; j < pattern.blocks; ++j) {
    columns_[j + 1].first_entry += columns_[j].first_entry;
  }
  for_each_block([&](int32_t i, int32_t j, int64_t k) {
    constexpr uint8_t kAcross = 1, kDown = PaddedWidth(kLargestSimplicialBlock);
    const int32_t row = std::max(i, j);
    entries_[--columns_[std::min(i, j)].first_entry] = {
        static_cast<int32_t>(pattern.value_start[k]), row, i >= j ? kDown : kAcross,
        i >= j ? kAcross : kDown, static_cast<uint8_t>(columns_[row].size)};
  });
}

SimplicialView SimplicialCholesky::view() {
  return {static_cast<int32_t>(links_.size()), columns_.data(), rows_.data(), entries_.data(),
          blocks_.data()};
}

// Rounding in FP64 does not depend on the rows' scales, so they are left as they are.
bool SimplicialCholesky::Factor(const double* values, double shift, FunctionRef<bool()> /*stop*/) {
  [[maybe_unused]] const ScopedFlushToZero flush;
  return kernels_.Factor(view(), values, shift, links_.data());
}

void SimplicialCholesky::Solve(const double* b, double* x) {
  kernels_.Solve(view(), b, x, scratch_.data());
}

}  // namespace piazzi::internal
