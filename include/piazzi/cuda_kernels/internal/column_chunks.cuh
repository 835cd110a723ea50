// A warp's walk over its chunk of a ColumnIndex.
#pragma once

#include "piazzi/cuda_kernels/internal/warp.cuh"
#include "piazzi/kernels/internal/jacobian_view.h"

namespace piazzi::internal {

// Calls body(variable, first entry, end entry, row of the table) for each in this warp's chunk.
template <typename Body>
__device__ void ForVariablesOfChunk(const ColumnIndex& index, const Body& body) {
  if (GlobalWarp() * index.chunk_size >= index.entries) return;
  const int64_t chunk = index.schedule != nullptr ? index.schedule[GlobalWarp()] : GlobalWarp();
  auto begin = static_cast<int32_t>(chunk * index.chunk_size);
  const int32_t last = begin + min(index.chunk_size, index.entries - begin);
  for (int32_t variable = index.first_variable[chunk]; begin < last; ++variable) {
    const int32_t end = min(last, index.start[variable + 1]);
    if (end > begin) body(variable, begin, end, chunk + variable);
    begin = max(begin, end);
  }
}

}  // namespace piazzi::internal
