// Evaluates a range of a batch on one host thread: everything around the call of its functor.
#pragma once

#include <cstdint>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/span.h"
#include "piazzi/math/internal/residual_chunk.h"
#include "piazzi/math/internal/residual_settings.h"

namespace piazzi::internal {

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

// The width of the scratch matrix that manifolds, and then square-root information, need.
inline int SpareColumns(const BatchInput& batch) {
  int columns = batch.settings.information != nullptr ? batch.rows + 1 : 0;
  for (const SlotInput& slot : batch.slots) {
    if (slot.plus_jacobians != nullptr && slot.tangent > columns) columns = slot.tangent;
  }
  return columns;
}

// Doubles of scratch memory that a call needs.
inline int64_t ResidualScratchSize(const BatchInput& batch) {
  int64_t columns = 0;
  for (const SlotInput& slot : batch.slots) columns += slot.size;
  return kChunk *
         (batch.data_size + 2 * columns + 8 + batch.rows * (1 + columns + SpareColumns(batch)));
}

// Robust losses scale the residual and its Jacobian by sqrt(weight rho'). Each call returns the
// cost of the range. Any number of threads may call at once.
class EvaluationKernels : public Kernels {
 public:
  // Unless it is null, `track_costs` has each residual's cost added at its variable in `slot`.
  virtual double Cost(const BatchInput& batch, Range range, int slot, double* track_costs,
                      double* scratch) = 0;
  virtual double Linearize(const BatchInput& batch, Range range, const BatchOutput& output,
                           double* scratch) = 0;
  // Adds to the TrackSumsSize() sums of each variable in `slot`.
  virtual double SumTracks(const BatchInput& batch, Range range, int slot, double* sums,
                           double* scratch) = 0;
  // Writes the residuals of the range, row-major, after their square-root information alone.
  virtual double Residuals(const BatchInput& batch, Range range, double* residuals,
                           double* scratch) = 0;
};

EvaluationKernels* MakeHostKernels(Backend&, EvaluationKernels*);

}  // namespace piazzi::internal
