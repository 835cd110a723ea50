#include "linear_solvers/cholesky/clique_pattern.h"

#include <algorithm>
#include <utility>

namespace piazzi::internal {

BlockPattern PatternOfCliques(ThreadPool& threads, const std::vector<int>& sizes,
                              const IndexLists& cliques) {
  constexpr int64_t kItemsPerTask = 1 << 15;
  const auto blocks = static_cast<int64_t>(sizes.size());
  const IndexLists cliques_of(blocks, [&](const auto& add) {
    for (int64_t clique = 0; clique < cliques.count(); ++clique) {
      for (const int32_t block : cliques[clique]) add(block, clique);
    }
  });

  // Each task lists its rows, with the length of each before it.
  const int64_t tasks = 1 + static_cast<int64_t>(cliques.items.size()) / kItemsPerTask;
  std::vector<std::vector<int32_t>> found(tasks), seen_in_row(threads.size());
  threads.For(tasks, [&](int64_t task, int worker) {
    std::vector<int32_t>&seen = seen_in_row[worker], &list = found[task];
    seen.resize(blocks, -1);
    list.reserve(2 * cliques.items.size() / tasks);
    const Range rows = Range{0, blocks}.Part(task, tasks);
    for (auto row = static_cast<int32_t>(rows.begin); row < rows.end; ++row) {
      list.push_back(0);
      const auto first = static_cast<int64_t>(list.size());
      for (const int32_t clique : cliques_of[row]) {
        for (const int32_t other : cliques[clique]) {
          if (other < row && std::exchange(seen[other], row) != row) list.push_back(other);
        }
      }
      std::sort(list.begin() + first, list.end());
      list[first - 1] = static_cast<int32_t>(list.size() - first);
    }
  });

  size_t stored = 0;
  for (const std::vector<int32_t>& list : found) stored += list.size();
  BlockPattern pattern;
  pattern.first_row.reserve(blocks + 1);
  pattern.row_start.reserve(blocks + 1);
  pattern.column.reserve(stored);
  pattern.value_start.reserve(stored + 1);
  std::vector<int32_t> before;
  for (const std::vector<int32_t>& list : found) {
    for (auto next = list.begin(); next != list.end(); next += 1 + *next) {
      before.assign(next + 1, next + 1 + *next);
      pattern.AddRow(sizes[pattern.blocks()], before);
    }
  }
  return pattern;
}

}  // namespace piazzi::internal
