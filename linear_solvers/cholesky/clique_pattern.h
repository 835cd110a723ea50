// The pattern of J'J, from the blocks that each residual reads.
#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "linear_solvers/cholesky/block_pattern.h"
#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

// Lists of numbers, one after another.
struct IndexLists {
  std::vector<int64_t> start;
  std::vector<int32_t> items;

  // for_pairs(add) calls add(list, item) for each item, and runs twice. Negative items are left
  // out.
  template <typename ForPairs>
  IndexLists(int64_t count, const ForPairs& for_pairs) : start(count + 2) {
    for_pairs([&](int64_t list, int64_t item) { start[list + 2] += item >= 0 ? 1 : 0; });
    std::partial_sum(start.begin(), start.end(), start.begin());
    items.resize(start.back());
    for_pairs([&](int64_t list, int64_t item) {
      if (item >= 0) items[start[list + 1]++] = static_cast<int32_t>(item);
    });
    start.pop_back();
  }

  int64_t count() const { return static_cast<int64_t>(start.size()) - 1; }
  Span<const int32_t> operator[](int64_t list) const {
    return {items.data() + start[list], start[list + 1] - start[list]};
  }
};

// For blocks of these sizes, where each clique lists blocks that are all linked to each other.
BlockPattern PatternOfCliques(ThreadPool& threads, const std::vector<int>& sizes,
                              const IndexLists& cliques);

}  // namespace piazzi::internal
