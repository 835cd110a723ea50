// Where each number of a Cholesky factor lies on a GPU, and the work that computes it.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cholesky/frontal_kernels.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"

namespace piazzi::internal {

// The fronts at one depth of the tree do not depend on each other. Their update matrices are needed
// only by the next level, so the levels take turns in two arrays.
struct FrontalLayout {
  // Fills in the fronts and the sizes, which is enough to tell the time and the memory.
  FrontalLayout(const BlockPatternView& pattern, const SparseAnalysis& analysis);
  // Fills in the rest.
  void ListRowsAndTasks(ThreadPool& threads, const BlockPatternView& pattern,
                        const SparseAnalysis& analysis);

  int64_t Bytes() const;

  struct Level {
    Range tasks;  // Column by column of tiles, across its fronts.
    int64_t first_column_end = 0;
    int32_t widest = 0;  // Of its fronts.
  };
  std::vector<Level> levels;  // From the leaves to the roots.
  std::vector<Front> fronts;
  std::vector<int32_t> parent, level_of;     // For each front.
  std::vector<int32_t> front_of, column_of;  // For each block.
  int64_t order = 0, row_count = 0, tile_count = 0, task_count = 0;
  int64_t factor_size = 0, update_size = 0;

  std::vector<int32_t> children, rows, places;
  std::vector<FrontTask> tasks;
};

}  // namespace piazzi::internal
