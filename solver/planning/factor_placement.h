// Whether the host or a GPU computes a sparse factor, once its analysis is known.
#pragma once

#include <cstdint>
#include <optional>

#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "solver/planning/cost_model.h"

namespace piazzi::internal {

struct FactorPlacement {
  Backend* backend;
  std::optional<GpuInfo> gpu;  // If it is one.
  Work factor, solve;          // On that back end.
  int64_t bytes;
};

// `device` kGpu says that the matrix is on the GPU, which then factors it unless it lacks the room
// or is slower. With kAuto, a GPU must repay its opening within so many factorisations.
FactorPlacement PlaceFactor(Context context, Device device, const BlockPattern& pattern,
                            const SparseAnalysis& analysis, double factorizations);

}  // namespace piazzi::internal
