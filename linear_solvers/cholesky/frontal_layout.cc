#include "linear_solvers/cholesky/frontal_layout.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace piazzi::internal {
namespace {

constexpr int32_t kNone = -1;

int TilesOf(const Front& front) { return static_cast<int>(DivideUp(front.height(), kFrontTile)); }

// Gives each front its columns and its parent.
void FindFronts(const BlockPatternView& pattern, const SparseAnalysis& analysis,
                FrontalLayout& layout) {
  const auto count = static_cast<int32_t>(analysis.first_position.size() - 1);
  layout.fronts.resize(count);
  layout.parent.assign(count, kNone);
  layout.front_of.resize(pattern.blocks);
  layout.column_of.resize(pattern.blocks);
  std::vector<int32_t> size_at(pattern.blocks);
  int32_t column = 0;
  for (int32_t node = 0; node < count; ++node) {
    Front& front = layout.fronts[node];
    front.first_column = column;
    for (int32_t p = analysis.first_position[node]; p < analysis.first_position[node + 1]; ++p) {
      const int32_t block = analysis.block_at[p];
      layout.front_of[block] = node;
      layout.column_of[block] = column;
      column += size_at[p] = pattern.size(block);
    }
    front.width = column - front.first_column;
  }
  for (int32_t node = 0; node < count; ++node) {
    const Range below{analysis.below_start[node], analysis.below_start[node + 1]};
    for (int64_t k = below.begin; k < below.end; ++k) {
      layout.fronts[node].below += size_at[analysis.below[k]];
    }
    if (below.size() == 0) continue;
    layout.parent[node] = layout.front_of[analysis.block_at[analysis.below[below.begin]]];
  }
}

void FindLevels(FrontalLayout& layout) {
  const auto count = static_cast<int32_t>(layout.fronts.size());
  layout.level_of.resize(count);
  int32_t deepest = -1;
  for (int32_t node = count - 1; node >= 0; --node) {
    const int32_t parent = layout.parent[node];
    layout.level_of[node] = parent == kNone ? 0 : layout.level_of[parent] + 1;
    deepest = std::max(deepest, layout.level_of[node]);
  }
  for (int32_t& level : layout.level_of) level = deepest - level;
  layout.levels.resize(deepest + 1);
}

void PlaceFronts(FrontalLayout& layout) {
  std::vector<int64_t> updates(layout.levels.size());
  for (size_t node = 0; node < layout.fronts.size(); ++node) {
    Front& front = layout.fronts[node];
    const int32_t level = layout.level_of[node];
    const auto take = [](int64_t& end, int64_t size) { return std::exchange(end, end + size); };
    const int64_t tiles = TilesOf(front);
    front.first_row = take(layout.row_count, front.below);
    front.first_tile = static_cast<int32_t>(take(layout.tile_count, tiles));
    front.first_factor = take(layout.factor_size, int64_t{front.height()} * front.pivots());
    front.first_update = take(updates[level], int64_t{front.rest()} * front.rest());
    layout.task_count += tiles * (tiles + 1) / 2;
    layout.levels[level].widest = std::max(layout.levels[level].widest, front.width);
  }
  // Odd levels lie at the end of the array, so it need only hold any two levels in a row.
  for (size_t level = 1; level < updates.size(); ++level) {
    layout.update_size = std::max(layout.update_size, updates[level - 1] + updates[level]);
  }
  for (size_t node = 0; node < layout.fronts.size(); ++node) {
    const int32_t level = layout.level_of[node];
    if (level % 2 == 1) layout.fronts[node].first_update += layout.update_size - updates[level];
  }
}

void ListChildren(FrontalLayout& layout) {
  for (const int32_t parent : layout.parent) {
    if (parent != kNone) ++layout.fronts[parent].end_child;
  }
  int32_t total = 0;
  for (Front& front : layout.fronts) {
    front.first_child = std::exchange(total, total + front.end_child);
    front.end_child = front.first_child;
  }
  layout.children.resize(total);
  for (int32_t node = 0; node < static_cast<int32_t>(layout.fronts.size()); ++node) {
    const int32_t parent = layout.parent[node];
    if (parent != kNone) layout.children[layout.fronts[parent].end_child++] = node;
  }
}

// All fronts of a level advance together, the large ones first.
void ListTasks(FrontalLayout& layout) {
  std::vector<std::vector<int32_t>> members(layout.levels.size());
  for (int32_t node = 0; node < static_cast<int32_t>(layout.fronts.size()); ++node) {
    members[layout.level_of[node]].push_back(node);
  }
  const auto tiles = [&](int32_t node) { return TilesOf(layout.fronts[node]); };
  layout.tasks.reserve(layout.task_count);
  for (size_t index = 0; index < members.size(); ++index) {
    std::vector<int32_t>& nodes = members[index];
    const auto small =
        std::stable_partition(nodes.begin(), nodes.end(), [&](int32_t n) { return tiles(n) > 1; });
    std::stable_sort(nodes.begin(), small,
                     [&](int32_t a, int32_t b) { return tiles(a) > tiles(b); });
    FrontalLayout::Level& level = layout.levels[index];
    level.tasks.begin = static_cast<int64_t>(layout.tasks.size());
    for (int column = 0; column < tiles(nodes.front()); ++column) {
      for (auto node = nodes.begin(); node != nodes.end() && column < tiles(*node); ++node) {
        for (int row = column; row < tiles(*node); ++row) {
          layout.tasks.push_back({*node, static_cast<int16_t>(row), static_cast<int16_t>(column)});
        }
      }
      level.tasks.end = static_cast<int64_t>(layout.tasks.size());
      if (column == 0) level.first_column_end = level.tasks.end;
    }
  }
}

}  // namespace

FrontalLayout::FrontalLayout(const BlockPatternView& pattern, const SparseAnalysis& analysis)
    : order(pattern.first_row[pattern.blocks]) {
  if (order > std::numeric_limits<int32_t>::max()) {
    throw Failure(Unavailable("a Cholesky factorisation takes fewer than 2^31 unknowns"));
  }
  if (order == 0) return;
  FindFronts(pattern, analysis, *this);
  FindLevels(*this);
  PlaceFronts(*this);
}

int64_t FrontalLayout::Bytes() const {
  return 8 * (factor_size + update_size + 2 * order + 2 * row_count + task_count) +
         12 * tile_count + 64 * static_cast<int64_t>(fronts.size() + levels.size()) +
         8 * static_cast<int64_t>(front_of.size());
}

void FrontalLayout::ListRowsAndTasks(ThreadPool& threads, const BlockPatternView& pattern,
                                     const SparseAnalysis& analysis) {
  constexpr int64_t kGrain = 512;
  rows.resize(row_count);
  places.resize(row_count);
  const auto count = static_cast<int64_t>(fronts.size());
  threads.ForRanges(count, kGrain, [&](Range nodes) {
    for (int64_t node = nodes.begin; node < nodes.end; ++node) {
      int32_t* next = rows.data() + fronts[node].first_row;
      for (int64_t k = analysis.below_start[node]; k < analysis.below_start[node + 1]; ++k) {
        const int32_t block = analysis.block_at[analysis.below[k]];
        std::iota(next, next + pattern.size(block), column_of[block]);
        next += pattern.size(block);
      }
    }
  });
  threads.ForRanges(count, kGrain, [&](Range nodes) {
    for (int64_t node = nodes.begin; node < nodes.end; ++node) {
      if (parent[node] == kNone) continue;
      const Front &front = fronts[node], &above = fronts[parent[node]];
      const int32_t *first = rows.data() + above.first_row, *next = first;
      for (int64_t k = front.first_row; k < front.first_row + front.below; ++k) {
        places[k] = rows[k] - above.first_column;
        if (places[k] < above.width) continue;
        if (*next != rows[k]) next = std::lower_bound(next, first + above.below, rows[k]);
        places[k] = above.pivots() + static_cast<int32_t>(next++ - first);
      }
    }
  });
  ListChildren(*this);
  ListTasks(*this);
}

}  // namespace piazzi::internal
