// Orders of elimination that keep a Cholesky factor sparse.
#pragma once

#include <cstdint>
#include <vector>

#include "math/block_pattern.h"
#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

// The blocks of a symmetric matrix, joined where it has an off-diagonal block.
struct BlockGraph {
  explicit BlockGraph(const BlockPatternView& pattern);

  int32_t blocks() const { return static_cast<int32_t>(size.size()); }
  Span<const int32_t> Neighbours(int32_t block) const {
    return {neighbours.data() + start[block], start[block + 1] - start[block]};
  }

  std::vector<int32_t> size;        // [blocks]
  std::vector<int32_t> start;       // [blocks + 1]: into `neighbours`.
  std::vector<int32_t> neighbours;  // Ascending for each block.
};

// Each gives the block to eliminate at each position.
std::vector<int32_t> OrderByAmd(const BlockGraph& graph);
std::vector<int32_t> OrderByMetis(const BlockGraph& graph);
std::vector<int32_t> OrderByDissection(const BlockGraph& graph, ThreadPool& threads);

}  // namespace piazzi::internal
