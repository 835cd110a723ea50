#include "evaluation/system_pattern.h"

#include <algorithm>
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
      }
    }
  }

  // Calls visit(blocks) for each. There are at most as many as residuals.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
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
      for (int64_t point = page.points.begin; point < page.points.end; ++point) {
        const bool apart = IsLongTrack(page.batches, point, max_track_);
        for (const BatchView& batch : page.batches) {
          if (batch.eliminated.width > 0) add(batch, batch.Tracks({point, point + 1}), apart);
        }
        flush();
      }
      for (const BatchView& batch : page.batches) {
        if (batch.eliminated.width == 0) add(batch, {0, batch.count}, true);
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
};

// Where there are many cliques for each block, as in a bundle, the back end marks a table of bits.
BlockPattern PatternByTable(const Evaluator& evaluator, const std::vector<int>& sizes,
                            int32_t max_track) {
  Backend& backend = evaluator.backend();
  const auto blocks = static_cast<int64_t>(sizes.size());
  const int64_t words = DivideUp(blocks, 32);
  const std::vector<uint8_t> flags = evaluator.jacobian().FreeBlocks();
  const Array<uint8_t> free(backend, flags);
  Array<uint32_t> marked(backend, words * blocks);
  marked.Zero();
  for (int page = 0; page < evaluator.jacobian().page_count(); ++page) {
    backend.kernels<AssemblyKernels>().MarkLinks(evaluator.jacobian().page(page),
                                                 {marked.data(), words, free.data(), max_track});
  }
  const std::vector<uint32_t> table = marked.ToVector();
  BlockPattern pattern;
  std::vector<int32_t> before;
  for (const int size : sizes) {
    const int32_t row = pattern.blocks();
    before.clear();
    for (int32_t word = 0; word <= row / 32; ++word) {
      for (uint32_t bits = table[row * words + word]; bits != 0; bits &= bits - 1) {
        if (const int32_t column = 32 * word + __builtin_ctz(bits); column < row)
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
  const std::vector<int> sizes = BlockSizes(evaluator);
  const auto blocks = static_cast<int64_t>(sizes.size());
  int64_t residuals = 0;
  for (const ProgramBatch& batch : evaluator.program().batches) residuals += batch.count;
  const int64_t bits = blocks * RoundUp(blocks, 32);
  BlockPattern pattern;
  if (bits <= kBitsPerResidual * residuals &&
      bits / 8 + blocks <= evaluator.backend().available_bytes()) {
    pattern = PatternByTable(evaluator, sizes, max_track);
  } else {
    const Cliques cliques(evaluator, max_track);
    const auto list = [&](const auto& add) {
      int64_t clique = 0;
      cliques.ForEach([&](const std::vector<int32_t>& members) {
        for (const int32_t block : members) add(clique, block);
        ++clique;
      });
    };
    pattern = PatternOfCliques(evaluator.host().threads(), sizes, {residuals, list});
  }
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
