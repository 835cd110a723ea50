#include "evaluation/system_pattern.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>
#include <vector>

#include "piazzi/base/span.h"

namespace piazzi::internal {
namespace {

// Lists of numbers, one after another.
struct Lists {
  std::vector<int64_t> start;
  std::vector<int32_t> items;

  // for_pairs(add) calls add(list, item) for each item, and runs twice.
  template <typename ForPairs>
  Lists(int64_t count, const ForPairs& for_pairs) : start(count + 2) {
    for_pairs([&](int64_t list, int64_t) { ++start[list + 2]; });
    std::partial_sum(start.begin(), start.end(), start.begin());
    items.resize(start.back());
    for_pairs(
        [&](int64_t list, int64_t item) { items[start[list + 1]++] = static_cast<int32_t>(item); });
    start.pop_back();
  }

  int64_t count() const { return static_cast<int64_t>(start.size()) - 1; }
  Span<const int32_t> operator[](int64_t list) const {
    return {items.data() + start[list], start[list + 1] - start[list]};
  }
};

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
Lists FindCliques(const Program& program, bool eliminate) {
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
  constexpr int64_t kItemsPerTask = 1 << 15;
  const std::vector<int> sizes = BlockSizes(program, eliminate);
  const auto blocks = static_cast<int64_t>(sizes.size());
  const Lists cliques = FindCliques(program, eliminate);
  const Lists cliques_of(blocks, [&](const auto& add) {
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

  BlockPattern pattern;
  std::vector<int32_t> before;
  for (const std::vector<int32_t>& list : found) {
    for (auto next = list.begin(); next != list.end(); next += 1 + *next) {
      before.assign(next + 1, next + 1 + *next);
      pattern.AddRow(sizes[pattern.blocks()], before);
    }
  }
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
