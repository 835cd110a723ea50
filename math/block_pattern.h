// The layout of a symmetric block-sparse matrix.
#pragma once

#include <cstdint>

#include "piazzi/base/internal/integer.h"
#include "piazzi/base/macros.h"

namespace piazzi::internal {

// The rows of a block are padded to whole vectors of four doubles. The padding holds no meaning.
PIAZZI_INLINE constexpr int PaddedWidth(int columns) { return (columns + 3) & ~3; }

// The lower triangle, by block rows. Within a row the block columns ascend, and the last is the
// diagonal block, of which only the lower triangle counts. Entry (r, c) of the k-th stored block is
// values[value_start[k] + r * PaddedWidth(size(column[k])) + c].
struct BlockPatternView {
  int32_t blocks = 0;
  const int64_t* first_row = nullptr;    // [blocks + 1]: the first scalar row of each block.
  const int64_t* row_start = nullptr;    // [blocks + 1]: into column and value_start.
  const int32_t* column = nullptr;       // [stored blocks]
  const int64_t* value_start = nullptr;  // [stored blocks + 1]

  PIAZZI_INLINE int size(int32_t block) const {
    return static_cast<int>(first_row[block + 1] - first_row[block]);
  }
  PIAZZI_INLINE int64_t stored_blocks() const { return row_start[blocks]; }
  PIAZZI_INLINE int32_t RowOf(int64_t stored) const {
    return static_cast<int32_t>(LowerBound(row_start, {0, blocks}, stored + 1) - 1);
  }

  // Where the values of the block start, or -1 if it is not stored. `other` is at most `row`.
  PIAZZI_INLINE int64_t Find(int32_t row, int32_t other) const {
    const Range stored{row_start[row], row_start[row + 1]};
    if (stored.size() == row + 1) return value_start[stored.begin + other];
    const int64_t position = LowerBound(column, stored, other);
    return column[position] == other ? value_start[position] : -1;
  }
};

}  // namespace piazzi::internal
