// Which residuals a GPU can evaluate.
#pragma once

#include <algorithm>

#include "evaluation/program.h"

namespace piazzi::internal {

// Whether the batch has GPU code, and the card has the shared memory in which a warp stages its
// widest cells: StagingDoubles() of evaluation_kernels.cuh, beside a block's reduction.
inline bool RunsOnGpu(const Program& program, const ProgramBatch& batch, const Backend& gpu) {
  constexpr int64_t kBytesPerEntry = 34 * sizeof(double), kReductionBytes = 512;
  int widest = 0;
  for (const ProgramSlot& slot : batch.slots) {
    widest = std::max(widest, program.groups[slot.group].size);
  }
  return batch.kernel->OnGpu(gpu) &&
         kBytesPerEntry * std::max(batch.rows(), 2) * widest + kReductionBytes <=
             static_cast<const GpuBackend&>(gpu).info().shared_bytes_per_block;
}

}  // namespace piazzi::internal
