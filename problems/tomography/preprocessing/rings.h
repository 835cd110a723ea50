// A pixel whose response is wrong draws a stripe down its row's sinogram, and a ring in the slice.
#pragma once

#include <optional>
#include <vector>

#include "base/ranks.h"
#include "kernels/imaging/correction_kernels.h"
#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/tomography/preprocessing/stripes.h"

namespace piazzi::internal {

// Finds each row's stripes when it first sees all views of that row, and removes them from any
// views. Rows count as in the geometry.
class RingRemover {
 public:
  // The geometry says where the axis is. With a width of 0 it does nothing. Without one it leaves
  // short arcs alone, on which the sample's own edges hardly move.
  RingRemover(const tomography::Geometry& geometry, std::optional<int> width);

  bool Knows(int64_t row) const { return rows_.empty() || rows_[row].known; }
  // The block has all views. It is not changed.
  void Find(Backend& backend, const PixelBlock& block, int64_t first_row);
  // Tells all ranks of the rows that each has found.
  void Exchange(const Ranks& ranks, Range own_rows);
  void Remove(Backend& backend, const PixelBlock& block, int64_t first_view,
              int64_t first_row) const;

 private:
  struct Row {
    bool known = false;
    std::vector<float> offsets;   // To subtract from each column in every view. It may be empty.
    std::vector<Range> unsteady;  // Columns whose error changes from view to view,
    std::vector<float> mended;    // and their right values, [column][view].
  };

  void MendRows(Backend& backend, const PixelBlock& block, int64_t first_row,
                const std::vector<int>& fresh);

  std::vector<Row> rows_;       // Empty if there is nothing to do.
  std::vector<int32_t> order_;  // The views by rising angle.
  StripeSearch search_;         // For row 0.
  double lean_ = 0;             // Of the axis, in columns a row.
};

}  // namespace piazzi::internal
