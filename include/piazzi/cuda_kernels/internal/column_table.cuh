// Sums over the residuals of each variable, in a fixed order and without atomics. One kernel fills
// a table, a warp for each chunk of a ColumnIndex; AddTable then adds up each variable's rows.
#pragma once

#include "piazzi/cuda_kernels/internal/column_chunks.cuh"
#include "piazzi/cuda_kernels/internal/launch.cuh"
#include "piazzi/math/internal/cg_recurrence.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {

__device__ inline bool Stopped(const CgState* cg) {
  return cg != nullptr && cg->stop != CgStop::kRunning;
}

// A row of the table holds `width` sums for `vector`. After those it may hold as many for
// `diagonal`, or else a packed triangle for the lower half of a square block in `blocks`.
struct TableTargets {
  int width = 0;
  double *vector = nullptr, *diagonal = nullptr, *blocks = nullptr;

  PIAZZI_INLINE int size() const {
    return width + (diagonal != nullptr ? width : blocks != nullptr ? TriangleSize(width) : 0);
  }
  __device__ double& At(int64_t variable, int k) const {
    if (k < width) return vector[variable * width + k];
    k -= width;
    if (diagonal != nullptr) return diagonal[variable * width + k];
    const int row = RowInTriangle(k);
    return blocks[(variable * width + row) * width + k - TriangleSize(row)];
  }
};

// 2^shift neighbouring lanes share one sum.
template <typename Table>
__global__ void AddTableKernel(ColumnIndex index, const Table* __restrict table,
                               TableTargets targets, int shift, const CgState* cg) {
  if (Stopped(cg)) return;
  const int size = targets.size(), lanes = 1 << shift, member = Lane() & (lanes - 1);
  const int64_t variable = (GlobalThread() >> shift) / size;
  const auto k = static_cast<int>((GlobalThread() >> shift) - variable * size);
  const bool busy = variable < index.variables && index.start[variable] < index.start[variable + 1];
  double sum = 0;
  if (busy) {
    const int last = (index.start[variable + 1] - 1) / index.chunk_size;
#pragma unroll 8
    for (int chunk = index.start[variable] / index.chunk_size + member; chunk <= last;
         chunk += lanes) {
      sum += table[(chunk + variable) * size + k];
    }
  }
  for (int offset = lanes / 2; offset > 0; offset /= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, offset);
  }
  if (busy && member == 0) targets.At(variable, k) += sum;
}

template <typename Table>
void AddTable(cudaStream_t stream, const ColumnIndex& index, const Table* table,
              const TableTargets& targets, const CgState* cg = nullptr) {
  constexpr int64_t kRowsOfLane = 4, kBusyThreads = 1 << 18;
  const int64_t sums = int64_t{index.variables} * targets.size();
  int shift = 0;
  while (1 << shift < kWarp && sums << shift < kBusyThreads &&
         (kRowsOfLane * index.variables << shift) < 2 * index.chunks()) {
    ++shift;
  }
  Launch(stream, AddTableKernel<Table>, GridFor(sums << shift), index, table, targets, shift, cg);
}

}  // namespace piazzi::internal
