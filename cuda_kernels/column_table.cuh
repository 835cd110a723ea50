// Sums over the residuals of each variable, in a fixed order and without atomics. One kernel fills
// a table, a warp for each chunk of a ColumnIndex; AddTable then adds up each variable's rows.
#pragma once

#include "piazzi/cpu_kernels/jacobian_view.h"
#include "piazzi/cuda_kernels/warp.cuh"
#include "piazzi/math/internal/cg_recurrence.h"

namespace piazzi::internal {

__device__ inline bool Stopped(const CgState* cg) {
  return cg != nullptr && cg->stop != CgStop::kRunning;
}

// Calls body(first entry, end entry, row of the table) for each variable in this warp's chunk.
template <typename Body>
__device__ void ForVariablesOfChunk(const ColumnIndex& index, const Body& body) {
  const int64_t chunk = GlobalWarp();
  if (chunk * index.chunk_size >= index.entries) return;
  auto begin = static_cast<int32_t>(chunk * index.chunk_size);
  const int32_t last = begin + min(index.chunk_size, index.entries - begin);
  for (int32_t variable = index.first_variable[chunk]; begin < last; ++variable) {
    const int32_t end = min(last, index.start[variable + 1]);
    if (end > begin) body(begin, end, chunk + variable);
    begin = max(begin, end);
  }
}

// A row of the table holds `first_size` sums for `first`, and then `second_size` for `second`.
struct TableTargets {
  double* first = nullptr;
  int first_size = 0;
  double* second = nullptr;
  int second_size = 0;
};

// A warp takes up to kWarp of the sums of one variable.
template <typename Table>
__global__ void AddTableKernel(ColumnIndex index, const Table* __restrict table,
                               TableTargets targets, const CgState* cg) {
  const int64_t variable = GlobalWarp();
  if (variable >= index.variables || Stopped(cg)) return;
  const int32_t begin = index.start[variable], end = index.start[variable + 1];
  if (begin == end) return;
  const int size = targets.first_size + targets.second_size;
  const int first = static_cast<int>(blockIdx.y) * kWarp;
  const Teams teams(min(kWarp, size - first));
  const int k = first + teams.member, last_chunk = (end - 1) / index.chunk_size;
  double sum = 0;
  if (teams.team < teams.count) {
#pragma unroll 8
    for (int chunk = begin / index.chunk_size + teams.team; chunk <= last_chunk;
         chunk += teams.count) {
      sum += table[(chunk + variable) * size + k];
    }
  }
  sum = teams.Sum(sum);
  if (teams.team > 0) return;
  if (k < targets.first_size) {
    targets.first[variable * targets.first_size + k] += sum;
  } else {
    targets.second[variable * targets.second_size + k - targets.first_size] += sum;
  }
}

template <typename Table>
void AddTable(cudaStream_t stream, const ColumnIndex& index, const Table* table,
              const TableTargets& targets, const CgState* cg = nullptr) {
  Grid grid = GridOfWarps(index.variables);
  grid.blocks.y = static_cast<unsigned>(DivideUp(targets.first_size + targets.second_size, kWarp));
  Launch(stream, AddTableKernel<Table>, grid, index, table, targets, cg);
}

}  // namespace piazzi::internal
