#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/array.h"
#include "math/block_pattern.h"

namespace piazzi::internal {

// The pattern of a symmetric block-sparse matrix, owned on the host. See BlockPatternView.
struct BlockPattern {
  std::vector<int64_t> first_row{0}, row_start{0};
  std::vector<int32_t> column;
  std::vector<int64_t> value_start{0};

  int32_t blocks() const { return static_cast<int32_t>(first_row.size() - 1); }
  int64_t order() const { return first_row.back(); }
  int64_t value_count() const { return value_start.back(); }
  BlockPatternView view() const {
    return {blocks(), first_row.data(), row_start.data(), column.data(), value_start.data()};
  }

  // Appends a block row. `before` ascends, and holds its blocks to the left of the diagonal.
  void AddRow(int size, const std::vector<int32_t>& before) {
    const int32_t row = blocks();
    first_row.push_back(first_row.back() + size);
    column.insert(column.end(), before.begin(), before.end());
    column.push_back(row);
    for (auto k = static_cast<size_t>(row_start.back()); k < column.size(); ++k) {
      const auto width = static_cast<int>(first_row[column[k] + 1] - first_row[column[k]]);
      value_start.push_back(value_start.back() + int64_t{size} * PaddedWidth(width));
    }
    row_start.push_back(static_cast<int64_t>(column.size()));
  }
};

// A pattern where a back end's kernels can read it. The pattern outlives this.
class PlacedPattern {
 public:
  PlacedPattern(const BlockPatternView& on_host, Backend& backend)
      : blocks_(on_host.blocks),
        first_row_({on_host.first_row, blocks_ + 1}, backend),
        row_start_({on_host.row_start, blocks_ + 1}, backend),
        value_start_({on_host.value_start, on_host.stored_blocks() + 1}, backend),
        column_({on_host.column, on_host.stored_blocks()}, backend) {}

  BlockPatternView view() const {
    return {blocks_, first_row_.data(), row_start_.data(), column_.data(), value_start_.data()};
  }

 private:
  int32_t blocks_;
  Placed<const int64_t> first_row_, row_start_, value_start_;
  Placed<const int32_t> column_;
};

}  // namespace piazzi::internal
