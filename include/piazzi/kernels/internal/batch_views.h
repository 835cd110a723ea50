// A batch of residuals as the evaluation kernels of any back end see it.
#pragma once

#include <cstdint>

#include "piazzi/base/span.h"
#include "piazzi/math/internal/residual_chunk.h"
#include "piazzi/math/internal/residual_settings.h"

namespace piazzi::internal {

struct RowLimits;

struct SlotInput {
  int size = 0, tangent = 0;
  bool free = false;               // False if all its variables are constant.
  const int32_t* index = nullptr;  // For each residual, in evaluation order.
  // The variables lie one after another in `values`, unless there are `pointers`.
  const double* values = nullptr;
  const double* const* pointers = nullptr;
  const double* plus_jacobians = nullptr;  // Null if the functor's Jacobian is already tangent.
  const uint8_t* constant = nullptr;       // Null if none is.
};

struct BatchInput {
  const ChunkFunction* function = nullptr;
  int rows = 0, data_size = 0;
  bool has_loss = false;
  Span<const SlotInput> slots;
  const int32_t* order = nullptr;  // From evaluation order to position; null if they agree.
  const double* data = nullptr;    // By position, as are the settings.
  SettingsView settings;
  const RowLimits* limits = nullptr;  // For each row, if the batch has constraints.
  // Below 1, linearisations follow the loss's curvature along the residual; see RadialFactor.
  double min_curvature = 1;
  // Unless it is null, sums over tracks are needed only of those whose flag here is 1.
  const uint8_t* busy_tracks = nullptr;
};

// Where the results for one slot go. Null pointers are skipped.
struct SlotOutput {
  // Entry (r, c) of the range's i-th cell is cells[i * cell_stride + r * row_stride + c].
  void* cells = nullptr;
  int cell_stride = 0, row_stride = 0;
  // J'r and diag(J'J) are added to these, which start at the slot's first variable.
  double *gradient = nullptr, *diagonal = nullptr;
};

struct BatchOutput {
  const SlotOutput* slots = nullptr;
  bool single_precision = false;  // Of the cells.
  double* residuals = nullptr;    // Of the range, weighted as the Jacobian is.
};

}  // namespace piazzi::internal
