// Batches of small fits on the host, each fit in a SIMD lane.
#pragma once

#include "piazzi/base/internal/backend.h"
#include "piazzi/math/internal/batch_fit.h"
#include "piazzi/math/internal/residual_chunk.h"

namespace piazzi::internal {

// A fit takes `calls` calls of the function, each with the next `data_size` of its data. Each gives
// `rows` values, which are one residual or several of equal size.
struct HostFitModel {
  const ChunkFunction* function = nullptr;
  int calls = 1, rows = 0, data_size = 0;
};

// Doubles of scratch memory that a call needs.
inline int64_t FitScratchSize(const HostFitModel& model, const FitBatch& batch) {
  return kChunk * (int64_t{model.calls} * model.data_size + batch.residuals + 3 * batch.size +
                   int64_t{model.rows} * (1 + batch.size));
}

class FitKernels : public Kernels {
 public:
  // Any number of threads may call at once.
  virtual void Solve(const HostFitModel& model, const FitBatch& batch, Range fits,
                     double* scratch) = 0;
};

FitKernels* MakeHostKernels(Backend&, FitKernels*);

}  // namespace piazzi::internal
