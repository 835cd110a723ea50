// The direct projector where each row sees one slice, so that nothing is resampled along z. A
// thread has kDepth neighbouring slices, and a warp goes along z first and then across.
#pragma once

#include "base/array.h"
#include "cuda_kernels/elementwise.cuh"
#include "kernels/imaging/projector_kernels.h"

namespace piazzi::internal {

template <int kWidth>
struct alignas(4 * kWidth) Pack {
  float values[kWidth];
};

// The first taps are not a loop, so that the loads of several slabs are in flight at once.
// Neighbouring views run together, and share their cells in the caches.
template <int kDepth>
__global__ void PlanarForwardKernel(SlabPass pass, ViewBatch batch,
                                    const float* __restrict__ volume,
                                    float* __restrict__ projections) {
  constexpr int kTaps = 3;
  const unsigned groups = pass.height / kDepth,
                 blocks = (batch.count + blockDim.y - 1) / blockDim.y;
  const unsigned index = blockIdx.x / blocks * blockDim.x + threadIdx.x;
  const int view = blockIdx.x % blocks * blockDim.y + threadIdx.y;
  const int column = index / groups, z = index % groups * kDepth;
  if (view >= batch.count || column >= pass.columns) return;
  const ColumnRays rays = batch.rays[int64_t{view} * pass.columns + column];
  float sums[kDepth] = {};
#pragma unroll 2
  for (int slab = rays.first_slab; slab < rays.end_slab; ++slab) {
    const Footprint shadow{rays.left.At(slab), rays.right.At(slab), 0, 1};
    const int first = max(__float2int_rd(shadow.left), pass.first_cell);
    const int end = min(__float2int_ru(shadow.right), pass.end_cell);
    const float gain = shadow.Gain(), cell = first;
    const float* cells = volume + pass.Offset(slab, first) + z;
    const auto add = [&](int tap) {
      Pack<kDepth> pack = {};
      if (first + tap < end)
        pack = *reinterpret_cast<const Pack<kDepth>*>(cells + tap * pass.cell_stride);
      const float weight = gain * Overlap(shadow.left, shadow.right, cell + tap);
#pragma unroll
      for (int k = 0; k < kDepth; ++k) sums[k] += weight * pack.values[k];
    };
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) add(tap);
#pragma unroll 1
    for (int tap = kTaps; first + tap < end; ++tap) add(tap);
  }
  float* target = projections + batch.views[view].PixelOffset(pass, column) + z;
#pragma unroll
  for (int k = 0; k < kDepth; ++k)
    target[k] = sums[k] * rays.Length(0) + (pass.accumulate ? target[k] : 0);
}

// For back-projection, a view's staging area has the line of each column edge, and then the
// weighted pixels, [column][depth].
struct PlanarStage {
  int depth, first_pixel;
  int64_t stride;
};

// A thread owns a few neighbouring cells of a slab, and walks over the columns that shade them.
template <int kDepth>
__global__ void PlanarBackKernel(SlabPass pass, ViewBatch batch, PlanarStage stage,
                                 float* __restrict__ volume) {
  constexpr int kCells = 4;
  const unsigned groups = stage.depth / kDepth, index = blockIdx.x * blockDim.x + threadIdx.x;
  const int slab = pass.first_slab + index / groups, z = index % groups * kDepth;
  const int first_cell = pass.first_cell + (blockIdx.y * blockDim.y + threadIdx.y) * kCells;
  if (slab >= pass.end_slab || first_cell >= pass.end_cell) return;
  const auto cell = static_cast<float>(first_cell), j = static_cast<float>(slab);
  const bool squares_width = pass.squares_width();
  float sums[kCells][kDepth] = {};
  for (int view = 0; view < batch.count; ++view) {
    const float* staged = batch.staged + view * stage.stride;
    const auto edge = [=](int n) {
      const float2 line = __ldg(reinterpret_cast<const float2*>(staged) + n);
      return SlabLine{line.x, line.y}.At(j);
    };
    int n = FloorWithin(batch.views[view].ColumnAt(cell, j), 0, pass.columns);
    const float* pixels = staged + stage.first_pixel + z + n * stage.depth;
    float left = edge(n), covered[kCells];
#pragma unroll
    for (int c = 0; c < kCells; ++c) covered[c] = Saturate(left - (cell + c));
    for (; n < pass.columns && left < cell + kCells; ++n, pixels += stage.depth) {
      const float right = edge(n + 1), gain = Footprint{left, right, 0, 1}.Gain(squares_width);
      Pack<kDepth> pack = *reinterpret_cast<const Pack<kDepth>*>(pixels);
#pragma unroll
      for (float& value : pack.values) value *= gain;
#pragma unroll
      for (int c = 0; c < kCells; ++c) {
        const float next = Saturate(right - (cell + c)), overlap = next - covered[c];
#pragma unroll
        for (int k = 0; k < kDepth; ++k) sums[c][k] += overlap * pack.values[k];
        covered[c] = next;
      }
      left = right;
    }
  }
#pragma unroll
  for (int c = 0; c < kCells; ++c) {
    float* target = volume + pass.Offset(slab, first_cell + c) + z;
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      if (first_cell + c >= pass.end_cell || z + k >= pass.height) continue;
      target[k] = sums[c][k] + (pass.accumulate ? target[k] : 0);
    }
  }
}

inline void ForwardPlanar(CudaBackend& gpu, SlabPass pass, const ViewBatch& batch,
                          const float* volume, float* projections) {
  constexpr int kThreads = 64, kViews = 4, kSector = 8, kMinViews = 8;
  // In a thin volume, cells that are not neighbours in memory would each cost a sector.
  Array<float> turned;
  const int64_t cells = pass.end_cell - pass.first_cell, height = pass.height;
  const int64_t count = (pass.end_slab - pass.first_slab) * cells * height;
  if (height < kSector && pass.cell_stride > height && batch.count >= kMinViews &&
      gpu.available_bytes() >= 4 * count * int64_t{sizeof(float)}) {
    ForEach(gpu, count, [=, target = turned.Reserve(gpu, count)] __device__(int64_t i) {
      const int64_t line = i / height;
      target[i] =
          volume[line / cells * pass.slab_stride + line % cells * pass.cell_stride + i % height];
    });
    volume = turned.data();
    pass.slab_stride = cells * height;
    pass.cell_stride = height;
  }
  const int depth = height % 4 == 0 ? 4 : height % 2 == 0 ? 2 : 1;
  const int64_t blocks =
      DivideUp(batch.count, kViews) * DivideUp(pass.columns * height / depth, kThreads);
  gpu.Launch(depth == 4   ? PlanarForwardKernel<4>
             : depth == 2 ? PlanarForwardKernel<2>
                          : PlanarForwardKernel<1>,
             {dim3(blocks), dim3(kThreads, kViews)}, pass, batch, volume, projections);
}

inline void BackPlanar(CudaBackend& gpu, const SlabPass& pass, const ViewBatch& batch,
                       const float* projections, float* volume) {
  constexpr int kThreads = 64, kStrips = 4;
  const int each = pass.height > 1 ? 4 : 1, depth = RoundUp(pass.height, each);
  const int first_pixel = RoundUp(2 * (pass.columns + 1), 4);
  const PlanarStage stage{depth, first_pixel,
                          first_pixel + RoundUp(int64_t{pass.columns} * depth, 4)};
  ForEach(gpu, int64_t{batch.count} * pass.columns * depth, [=] __device__(int64_t i) {
    const int64_t index = i / depth;
    const int view = index / pass.columns, n = index % pass.columns, z = i - index * depth;
    const ColumnRays& rays = batch.rays[index];
    float* staged = batch.staged + view * stage.stride;
    auto* edges = reinterpret_cast<SlabLine*>(staged);
    if (z == 0) edges[n] = rays.left;
    if (z == 0 && n + 1 == pass.columns) edges[n + 1] = rays.right;
    staged[first_pixel + n * depth + z] =
        z < pass.height ? rays.PixelWeight(pass.weights, 0) *
                              projections[batch.views[view].PixelOffset(pass, n) + z]
                        : 0;
  });
  const dim3 blocks(DivideUp(int64_t{pass.end_slab - pass.first_slab} * depth / each, kThreads),
                    DivideUp(pass.end_cell - pass.first_cell, 4 * kStrips));
  gpu.Launch(each == 4 ? PlanarBackKernel<4> : PlanarBackKernel<1>,
             {blocks, dim3(kThreads, kStrips)}, pass, batch, stage, volume);
}

}  // namespace piazzi::internal
