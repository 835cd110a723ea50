// The block-sparse Jacobian, as kernels see it.
//
// Each residual has one dense, row-major cell for each of its free variables. The cells of one slot
// of one batch form an array. A batch that reads the eliminated group is sorted by that variable,
// so each track is a range of it.
//
// A view covers one page: some consecutive tracks, and a share of the residuals that have none.
// Usually there is one page. Under a memory limit there are several, which take turns in `values`.
#pragma once

#include <cstdint>

#include "piazzi/base/internal/integer.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

// For each variable of a group, the residuals that read it, in ascending order. Only a GPU has it:
// there it gives sums over a column a fixed order.
struct ColumnIndex {
  int32_t entries = 0, variables = 0;
  // A warp takes one chunk of entries. Its sums for each variable that they cover go to place
  // (chunk + variable) of a table, which no other pair shares.
  int chunk_size = 1;

  const int32_t* order = nullptr;           // [entries]
  const int32_t* start = nullptr;           // [variables + 1]
  const int32_t* first_variable = nullptr;  // [chunks]
  // The chunks in the order of their first residuals, or null. Those that run at the same time then
  // gather from one region of a large array, which stays in the cache.
  const int32_t* schedule = nullptr;

  PIAZZI_INLINE int64_t chunks() const { return DivideUp(entries, chunk_size); }
  PIAZZI_INLINE int64_t table_size() const { return chunks() + variables; }
};

struct CellView {
  int width = 0;                   // 0 if there are no cells.
  const int32_t* index = nullptr;  // Each residual's variable, within its group.
  int64_t first_value = 0;
  int cell_stride = 0, row_stride = 0;
  ColumnIndex column_index;

  // Of the group.
  int32_t first_block = 0;
  int64_t first_column = 0;
  int64_t first_diagonal = 0;  // In a block-diagonal matrix.

  PIAZZI_INLINE int64_t Cell(int64_t residual) const {
    return first_value + residual * cell_stride;
  }
};

struct BatchView {
  int rows = 0;
  int32_t count = 0;
  int first_slot = 0, slot_count = 0;  // Its reduced slots, among the Jacobian's.
  int reduced_width = 0;               // Of those together.
  CellView eliminated;
  // For each variable of the eliminated group, its first residual in the whole batch; or null.
  const int32_t* track_start = nullptr;
  int32_t first_residual = 0;  // Of the page, in the whole batch.
  int64_t first_row = 0;       // In the page.

  PIAZZI_INLINE Range Tracks(Range points) const {
    return {track_start[points.begin] - first_residual, track_start[points.end] - first_residual};
  }
};

struct JacobianView {
  void* values = nullptr;
  bool single_precision = false;
  int64_t value_count = 0, row_count = 0, reduced_columns = 0;

  Span<const BatchView> batches;
  Span<const CellView> slots;
  // The same two, in the back end's memory.
  const BatchView* backend_batches = nullptr;
  const CellView* backend_slots = nullptr;

  int eliminated_width = 0;  // 0 if every column is in the reduced system.
  Range points;              // The page's variables of the eliminated group.
  // Tiles are runs of whole tracks of about equal work. tile_start[k] is the first point of tile k.
  const int32_t* tile_start = nullptr;
  int32_t tile_count = 0, max_tile_points = 0;
  int64_t max_tile_residuals = 0;  // Known on the host only.

  Span<const CellView> ReducedSlots(const BatchView& batch) const {
    return slots.subspan(batch.first_slot, batch.slot_count);
  }
};

}  // namespace piazzi::internal
