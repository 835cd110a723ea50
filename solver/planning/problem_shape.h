// All that the planner knows of a problem: sizes, and no indices.
#pragma once

#include <cstdint>

#include "evaluation/program.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

struct ProblemShape {
  int64_t values = 0, columns = 0, blocks = 0;
  int64_t residuals = 0, rows = 0;
  int64_t jacobian_entries = 0, cells = 0;
  int64_t joined_cells = 0;      // That are part of another.
  int64_t diagonal_entries = 0;  // Of the diagonal blocks of J'J.
  int64_t plus_entries = 0;      // Of the manifolds' derivatives.
  int64_t indices = 0;
  int64_t data_bytes = 0;  // Measurements and settings.
  int max_slots = 0;
  bool has_bounds = false;
  bool robust = false;  // Some residual may have a loss.

  // The eliminated group, and the residuals that read it.
  int64_t tracks = 0, track_batches = 0, track_residuals = 0;
  int64_t track_triangles = 0;  // The sum of TriangleSize(rows).
  int eliminated_width = 0;
  // Of their derivatives, those by a few variables that very many read, such as shared intrinsics.
  int64_t shared_entries = 0;

  int64_t gpu_residuals = 0;  // Those whose functor the GPU has kernels for.
  // The variables lie close together, far from 0. Columns of J then nearly cancel.
  bool far_from_origin = false;

  int64_t reduced_columns() const { return columns - tracks * eliminated_width; }
  int64_t reduced_blocks() const { return blocks - tracks; }
};

// Without a `gpu`, every functor that might have GPU code is taken to have it.
ProblemShape ShapeOf(const Program& program, const Backend* gpu);

}  // namespace piazzi::internal
