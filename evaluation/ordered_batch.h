// The indices of a batch on one back end, checked, and in the order of evaluation: sorted by the
// track variable if the batch reads one, and else as they are.
#pragma once

#include <cstdint>
#include <vector>

#include "base/array.h"
#include "evaluation/program.h"

namespace piazzi::internal {

// Of the arrays that a GPU's kernels read in wide loads.
inline constexpr int kGpuAlignment = 64;

struct OrderedBatch {
  std::vector<const int32_t*> index;  // For each slot.
  Array<int32_t> order;               // Each residual's position; empty if it was sorted already.
  Array<int32_t> track_start;         // [track variables + 1]; empty without a track slot.
  std::vector<Placed<const int32_t>> unsorted;  // On a GPU.
  std::vector<Array<int32_t>> storage;
};

// Throws a Failure that names the first index that is out of range.
OrderedBatch OrderBatch(Backend& backend, const Program& program, const ProgramBatch& batch);

// What the kernels of a GPU need of a batch that the host evaluates.
OrderedBatch UploadBatch(Backend& gpu, const Program& program, const ProgramBatch& batch,
                         const OrderedBatch& on_host);

}  // namespace piazzi::internal
