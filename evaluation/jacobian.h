// The storage of a block-sparse Jacobian on one back end. See JacobianView for its layout.
#pragma once

#include <cstdint>
#include <vector>

#include "evaluation/joined_blocks.h"
#include "evaluation/ordered_batch.h"
#include "kernels/sparse/crs_kernels.h"
#include "kernels/vector/block_diagonal_kernels.h"
#include "kernels/vector/index_kernels.h"
#include "piazzi/kernels/internal/jacobian_view.h"

namespace piazzi::internal {

enum class JacobianForm {
  kBlocks,      // Every column is in the reduced system.
  kEliminated,  // The eliminated group's columns are eliminated.
  kCrs,         // Every column is in the reduced system, and the values lie in CRS order.
};

struct JacobianLayout {
  JacobianForm form = JacobianForm::kBlocks;
  bool single_precision = false;
  int pages = 1;                        // Several only with kEliminated.
  int64_t max_panel_entries = 1 << 29;  // So that places in a panel take 32 bits.
};

class Jacobian {
 public:
  // `batches` are on the back end, and outlive this. Blocks are joined unless the form is kCrs.
  Jacobian(Backend& backend, const Program& program, const std::vector<OrderedBatch>& batches,
           const JacobianLayout& layout);

  const JacobianLayout& layout() const { return layout_; }
  int page_count() const { return static_cast<int>(pages_.size()); }
  const JacobianView& page(int index) const { return pages_[index].view; }

  // The cells of a slot of the program's batch, or null if its variables are constant.
  const CellView* Cells(int page, int batch, int slot) const;
  // Where the slot's columns start in those cells, which joined slots share.
  int Offset(int batch, int slot) const {
    return joined_.groups[program_.batches[batch].slots[slot].group].offset;
  }
  const JoinedBlocks& joined() const { return joined_; }
  // For each block of the reduced system, whether any of its variables can change.
  std::vector<uint8_t> FreeBlocks() const;
  void* Address(int64_t value) const { return values_ + value * value_bytes(); }
  int64_t bytes() const { return storage_.bytes(); }
  int value_bytes() const { return layout_.single_precision ? 4 : 8; }

  // The diagonal blocks of the reduced columns.
  const std::vector<BlockRun>& diagonal_runs() const { return diagonal_runs_; }
  // On a GPU, for kCrs.
  Span<const CrsPanel> panels() const { return panels_; }
  TrackPairs CountPairs(int32_t max_track) const;

  // Makes room for FP64 values. False, with nothing changed, if the memory limit leaves none.
  bool RaisePrecision();

 private:
  struct Page {
    JacobianView view;
    std::vector<BatchView> batches;
    std::vector<CellView> slots;
    Array<BatchView> backend_batches;
    Array<CellView> backend_slots;
  };
  static constexpr int kNoCells = -1, kEliminatedCells = -2;

  void PlaceSlots();
  JacobianView CutTiles(const std::vector<OrderedBatch>& batches);
  void AddPage(const JacobianView& whole, int index, const std::vector<OrderedBatch>& batches);
  void AddBatch(Page& page, int index, const OrderedBatch& ordered, Range residuals);
  ColumnIndex IndexColumns(const int32_t* index, int32_t count, int32_t variables);
  void BuildPanels();
  void AllocateValues();

  Backend& backend_;
  const Program& program_;
  JacobianLayout layout_;
  std::vector<std::vector<int>> places_;  // Of each batch's slots, among its reduced ones.
  JoinedBlocks joined_;
  std::vector<BlockRun> diagonal_runs_;  // For each reduced group that leads its blocks.
  struct GroupPlace {
    int run;
    int32_t first_block;
  };
  std::vector<GroupPlace> group_places_;  // For each reduced group.
  std::vector<Page> pages_;
  std::vector<CrsPanel> panels_;
  Array<const int32_t*> track_starts_;
  Array<int32_t> tile_start_;
  std::vector<Array<int32_t>> index_storage_;
  Array<std::byte> storage_;
  std::byte* values_ = nullptr;
};

}  // namespace piazzi::internal
