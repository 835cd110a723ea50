// The multifrontal Cholesky factorisation of a GPU (Duff and Reid, 1983). A dense matrix is the
// case of one front. The host's counterpart is kernels/cholesky/panel_kernels.h.
//
// A front is the dense matrix of one supernode: its own columns, and then the rows below them.
// Eliminating its own columns gives its part of the factor, and leaves an update matrix for its
// parent. Each tile of a front is computed once, by one block of threads and in a fixed order.
#pragma once

#include <cstdint>

#include "math/block_pattern.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

inline constexpr int kFrontTile = 64;
// Both parts of a front are padded to multiples of this: its own columns with those of an identity
// matrix, and the rows below with zeros.
inline constexpr int kFrontQuad = 4;

struct Front {
  int32_t first_column, width, below;
  int32_t first_child, end_child;  // In FrontsView::children.
  int32_t first_tile;              // In FrontsView::progress, which has an entry for each row tile.
  int64_t first_row;               // In FrontsView::rows and its like.
  int64_t first_factor;            // Of height() x pivots() values, column-major.
  int64_t first_update;            // Of a square of the rest.

  PIAZZI_INLINE int pivots() const { return (width + kFrontQuad - 1) & -kFrontQuad; }
  PIAZZI_INLINE int rest() const { return (below + kFrontQuad - 1) & -kFrontQuad; }
  PIAZZI_INLINE int height() const { return pivots() + rest(); }
};

struct FrontTask {
  int32_t front;
  int16_t row, column;  // Of the tile.
};

// Rows and columns are numbered in the order of elimination. The factor is that of the matrix
// scaled to a unit diagonal, and its own diagonal holds reciprocals.
struct FrontsView {
  int64_t order;
  const Front* fronts;
  const int32_t* children;
  const int32_t* rows;      // For each row below a front.
  const int32_t* places;    // The same rows, within the parent's front.
  const int32_t* front_of;  // For each block of the matrix.
  const int32_t* column_of;
  const FrontTask* tasks;

  double *factor, *updates;
  double *scale, *x;  // [order]
  double* carried;    // For each row below a front, what forward substitution hands to the parent.
  int32_t* progress;  // Zero before each sweep over the tasks, as is each launch's ticket counter.
  int32_t* failed;
};

// A launch is a range of tasks, each of which needs only earlier ones. It takes a zeroed counter.
class FrontalKernels : public Kernels {
 public:
  // Writes the scale, and the scaled matrix plus `shift` times the identity to the zeroed factor.
  virtual void Load(const FrontsView& view, const BlockPatternView& pattern, int64_t stored_blocks,
                    const double* values, double shift) = 0;
  // The children of its fronts were in earlier launches.
  virtual void Factor(const FrontsView& view, Range tasks, int32_t* tickets) = 0;

  // Between a vector of the matrix and FrontsView::x.
  virtual void Permute(const FrontsView& view, const BlockPatternView& pattern, const double* b,
                       double* x) = 0;
  // These take the tasks of the first column of tiles.
  virtual void SolveLower(const FrontsView& view, Range tasks, int32_t* tickets) = 0;
  virtual void SolveUpper(const FrontsView& view, Range tasks, int32_t* tickets) = 0;
};

}  // namespace piazzi::internal
