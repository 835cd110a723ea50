// Evaluates a range of a batch on one host thread: everything around the call of its functor.
#pragma once

#include <cstdint>

#include "kernels/sparse/row_limits.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/kernels/internal/batch_views.h"

namespace piazzi::internal {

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

// Robust losses scale the residual and its Jacobian by sqrt(weight rho'), and along the
// residual by a RadialFactor. Each call returns the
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
