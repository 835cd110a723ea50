#include "evaluation/system_pattern.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "linear_solvers/cholesky/clique_pattern.h"

namespace piazzi::internal {
namespace {

std::vector<int> BlockSizes(const Program& program, bool eliminate) {
  std::vector<int> sizes;
  for (int index = 0; index < static_cast<int>(program.groups.size()); ++index) {
    const VariableGroup& group = program.groups[index];
    if (!group.free || (eliminate && index == program.eliminated_group)) break;
    sizes.insert(sizes.end(), group.count, group.tangent);
  }
  return sizes;
}

// The sets of blocks that are all linked to each other: those of a track, or of one residual.
IndexLists FindCliques(const Program& program, bool eliminate) {
  const auto by_track = [&](const ProgramBatch& batch) {
    return eliminate && batch.eliminated_slot >= 0;
  };
  const int64_t tracks = eliminate ? program.eliminated_count() : 0;
  int64_t count = tracks;
  for (const ProgramBatch& batch : program.batches) count += by_track(batch) ? 0 : batch.count;
  return {count, [&](const auto& add) {
            int64_t first = tracks;
            for (const ProgramBatch& batch : program.batches) {
              const ProgramSlot* track =
                  by_track(batch) ? &batch.slots[batch.eliminated_slot] : nullptr;
              for (const ProgramSlot& slot : batch.slots) {
                const VariableGroup& group = program.groups[slot.group];
                const int32_t* index = slot.IndexOnHost();
                const int32_t* tracks_of = track != nullptr ? track->IndexOnHost() : nullptr;
                for (int32_t i = 0; &slot != track && group.free && i < batch.count; ++i) {
                  if (group.IsConstant(index[i])) continue;
                  add(track != nullptr ? tracks_of[i] : first + i, group.first_block + index[i]);
                }
              }
              first += track != nullptr ? 0 : batch.count;
            }
          }};
}

// The blocks that any rank has. The ranks show their patterns in turn.
BlockPattern Unite(const Ranks& ranks, const std::vector<int>& sizes, const BlockPattern& own) {
  BlockPattern united = own;
  std::vector<int32_t> before;
  for (int root = 0; root < ranks.size(); ++root) {
    std::vector<int64_t> row_start = own.row_start;
    std::vector<int32_t> column = own.column;
    ranks.Broadcast(root, row_start);
    ranks.Broadcast(root, column);
    BlockPattern next;
    for (int32_t row = 0; row < own.blocks(); ++row) {
      before.clear();
      std::set_union(&column[row_start[row]], &column[row_start[row + 1] - 1],
                     &united.column[united.row_start[row]],
                     &united.column[united.row_start[row + 1] - 1], std::back_inserter(before));
      next.AddRow(sizes[row], before);
    }
    united = std::move(next);
  }
  return united;
}

}  // namespace

BlockPattern SparsePattern(ThreadPool& threads, const Program& program, bool eliminate) {
  const std::vector<int> sizes = BlockSizes(program, eliminate);
  BlockPattern pattern = PatternOfCliques(threads, sizes, FindCliques(program, eliminate));
  if (program.ranks.size() > 1) pattern = Unite(program.ranks, sizes, pattern);
  return pattern;
}

BlockPattern FullPattern(const Program& program, bool eliminate) {
  BlockPattern pattern;
  std::vector<int32_t> before;
  for (const int size : BlockSizes(program, eliminate)) {
    pattern.AddRow(size, before);
    before.push_back(pattern.blocks() - 1);
  }
  return pattern;
}

}  // namespace piazzi::internal
