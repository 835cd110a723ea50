// The arguments that the library passes to the kernels which a .cu file has compiled for a functor
// or for a manifold. All arrays of numbers are on the GPU.
#pragma once

#include <cstdint>

#include "piazzi/kernels/internal/batch_views.h"
#include "piazzi/kernels/internal/jacobian_view.h"

namespace piazzi::internal {

class GpuBackend;

enum class ResidualTask {
  kCost,
  kLinearize,
  kTrackCosts,  // Adds each track's cost to `track_sums`.
  kTrackSums,   // Adds each track's TrackSumsSize() sums.
};

struct ResidualLaunch {
  GpuBackend* gpu = nullptr;
  ResidualTask task = ResidualTask::kCost;
  BatchInput batch;
  Range range;  // Whole tracks.
  int eliminated_slot = -1;
  const int32_t* track_start = nullptr;
  double* cost = nullptr;  // Is written, unless it is null.
  double* track_sums = nullptr;

  // For kLinearize. The indices are those of the range, and `table` has room for the gradient and
  // the diagonal of any of them.
  BatchOutput output;
  const ColumnIndex* column_indices = nullptr;
  double* table = nullptr;
};

// With a step, `result` gets Plus; without, PlusJacobian.
struct ManifoldLaunch {
  void* stream = nullptr;
  int32_t count = 0;
  const double *x = nullptr, *step = nullptr;
  double* result = nullptr;
};
using ManifoldLauncher = void (*)(const void* manifold, const ManifoldLaunch&);

PIAZZI_INLINE bool IsZero(int size, const double* step) {
  bool zero = true;
  for (int k = 0; k < size; ++k) zero = zero && step[k] == 0;
  return zero;
}

}  // namespace piazzi::internal
