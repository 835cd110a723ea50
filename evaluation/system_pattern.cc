#include "evaluation/system_pattern.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>
#include <vector>

#include "evaluation/evaluator.h"
#include "kernels/sparse/assembly_kernels.h"
#include "linear_solvers/cholesky/clique_pattern.h"

namespace piazzi::internal {
namespace {

std::vector<int> BlockSizes(const Evaluator& evaluator) {
  std::vector<int> sizes;
  for (const BlockRun& run : evaluator.diagonal_runs())
    sizes.insert(sizes.end(), run.count, run.size);
  return sizes;
}

// The sets of blocks that are all linked to each other: those of a track, or of one residual.
class Cliques {
 public:
  Cliques(const Evaluator& evaluator, int32_t max_track)
      : max_track_(max_track), free_(evaluator.jacobian().FreeBlocks()) {
    const auto on_host = [&](const int32_t*& array, int64_t size) {
      const ArrayView view(array, array != nullptr ? size : 0, &evaluator.backend());
      array = downloads_.emplace_back(view, evaluator.host()).data();
    };
    for (int index = 0; index < evaluator.jacobian().page_count(); ++index) {
      const JacobianView& view = evaluator.jacobian().page(index);
      Page& page = pages_.emplace_back(Page{view.eliminated_width > 0 ? view.points : Range(),
                                            {view.batches.begin(), view.batches.end()},
                                            {view.slots.begin(), view.slots.end()}});
      for (BatchView& batch : page.batches) {
        on_host(batch.track_start, int64_t{evaluator.eliminated_count()} + 1);
        for (int k = 0; k < batch.slot_count; ++k)
          on_host(page.slots[batch.first_slot + k].index, batch.count);
        residuals_ += batch.count;
      }
    }
  }

  int64_t residuals() const { return residuals_; }

  // Calls visit(blocks) for one of `parts` equal shares of them, which are at most residuals().
  template <typename Visit>
  void ForPart(int64_t part, int64_t parts, const Visit& visit) const {
    std::vector<int32_t> blocks;
    const auto flush = [&] {
      if (!blocks.empty()) visit(blocks);
      blocks.clear();
    };
    for (const Page& page : pages_) {
      const auto add = [&](const BatchView& batch, Range residuals, bool apart) {
        for (int64_t first = residuals.begin, end = 0; first < residuals.end; first = end) {
          end = apart ? first + 1 : residuals.end;
          for (int k = 0; k < batch.slot_count; ++k)
            Add(page.slots[batch.first_slot + k], {first, end}, blocks);
          if (apart) flush();
        }
      };
      const Range points = page.points.Part(part, parts);
      for (int64_t point = points.begin; point < points.end; ++point) {
        const bool apart = IsLongTrack(page.batches, point, max_track_);
        for (const BatchView& batch : page.batches) {
          if (batch.eliminated.width > 0) add(batch, batch.Tracks({point, point + 1}), apart);
        }
        flush();
      }
      for (const BatchView& batch : page.batches) {
        if (batch.eliminated.width == 0) add(batch, Range{0, batch.count}.Part(part, parts), true);
      }
    }
  }

 private:
  struct Page {
    Range points;
    std::vector<BatchView> batches;
    std::vector<CellView> slots;
  };

  void Add(const CellView& slot, Range residuals, std::vector<int32_t>& blocks) const {
    for (int64_t i = residuals.begin; i < residuals.end; ++i) {
      const int32_t block = slot.first_block + slot.index[i];
      if (free_[block] != 0 && (blocks.empty() || blocks.back() != block)) blocks.push_back(block);
    }
  }

  int32_t max_track_;
  std::vector<uint8_t> free_;
  std::vector<Placed<const int32_t>> downloads_;
  std::vector<Page> pages_;
  int64_t residuals_ = 0;
};

// Where there are many cliques for each block, as in a bundle, all threads mark one table of bits.
BlockPattern PatternByTable(ThreadPool& threads, const std::vector<int>& sizes,
                            const Cliques& cliques) {
  constexpr int64_t kResidualsPerTask = 1 << 14;
  const int64_t words = DivideUp(static_cast<int64_t>(sizes.size()), 64);
  std::vector<std::atomic<uint64_t>> table(words * sizes.size());
  const int64_t tasks = 1 + cliques.residuals() / kResidualsPerTask;
  threads.For(tasks, [&](int64_t task, int) {
    cliques.ForPart(task, tasks, [&](const std::vector<int32_t>& blocks) {
      for (size_t a = 1; a < blocks.size(); ++a) {
        for (size_t b = 0; b < a; ++b) {
          const auto [column, row] = std::minmax({blocks[a], blocks[b]});
          std::atomic<uint64_t>& word = table[row * words + (column >> 6)];
          const uint64_t bit = uint64_t{1} << (column & 63);
          if ((word.load(std::memory_order_relaxed) & bit) == 0)
            word.fetch_or(bit, std::memory_order_relaxed);
        }
      }
    });
  });
  BlockPattern pattern;
  std::vector<int32_t> before;
  for (const int size : sizes) {
    const int32_t row = pattern.blocks();
    before.clear();
    for (int32_t word = 0; word <= row / 64; ++word) {
      for (uint64_t bits = table[row * words + word]; bits != 0; bits &= bits - 1) {
        if (const int32_t column = 64 * word + __builtin_ctzll(bits); column < row)
          before.push_back(column);
      }
    }
    pattern.AddRow(size, before);
  }
  return pattern;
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

BlockPattern SparsePattern(const Evaluator& evaluator, int32_t max_track) {
  constexpr int64_t kBitsPerResidual = 128;
  ThreadPool& threads = evaluator.host().threads();
  const std::vector<int> sizes = BlockSizes(evaluator);
  const auto blocks = static_cast<int64_t>(sizes.size());
  const Cliques cliques(evaluator, max_track);
  const auto list = [&](const auto& add) {
    int64_t clique = 0;
    cliques.ForPart(0, 1, [&](const std::vector<int32_t>& members) {
      for (const int32_t block : members) add(clique, block);
      ++clique;
    });
  };
  BlockPattern pattern = blocks * blocks <= kBitsPerResidual * cliques.residuals()
                             ? PatternByTable(threads, sizes, cliques)
                             : PatternOfCliques(threads, sizes, {cliques.residuals(), list});
  if (evaluator.ranks().size() > 1) pattern = Unite(evaluator.ranks(), sizes, pattern);
  return pattern;
}

BlockPattern FullPattern(const Evaluator& evaluator) {
  BlockPattern pattern;
  std::vector<int32_t> before;
  for (const int size : BlockSizes(evaluator)) {
    pattern.AddRow(size, before);
    before.push_back(pattern.blocks() - 1);
  }
  return pattern;
}

}  // namespace piazzi::internal
