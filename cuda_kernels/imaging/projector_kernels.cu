// Both directions are gathers with a warp's lanes along z, so all horizontal work is uniform and
// nothing is atomic. Arithmetic and the first-level cache bound them, not memory. A launch shape's
// name gives the outputs along z for each lane, and the blocks on each multiprocessor.
#include <type_traits>

#include "base/launch_shapes.h"
#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/imaging/planar_projector.cuh"
#include "kernels/imaging/projector_kernels.h"

namespace piazzi::internal {
namespace {

constexpr int kWarps = 8;        // In a block: neighbouring columns, or neighbouring slabs.
constexpr int kViewGroup = 16;   // Neighbouring views start together, and share cells in L2.
constexpr int kBand = 32;        // Blocks of a back-projection, side by side.
constexpr int kMinHeight = 12;   // Below it, a thread for each output is faster than a warp.
constexpr int kMaxBlend = 1536;  // Floats of shared memory for a warp.

// A sum with this, rounded down, holds the floor of the other term in its low bits. That saves two
// conversions, which run at an eighth of the rate.
constexpr float kRounder = 0x1.8p23F;
__device__ int WholePart(float sum) { return __float_as_int(sum) - 0x4b400000; }

template <typename Body>
__device__ __forceinline__ void WithTaps(int taps, const Body& body) {
  if (taps == 2) {
    body(std::integral_constant<int, 2>());
  } else if (taps == 3) {
    body(std::integral_constant<int, 3>());
  } else if (taps == 4) {
    body(std::integral_constant<int, 4>());
  } else {
    body(taps);
  }
}

// Writes the weighted sum of the cells [first, end) to `blend`, for `count` voxels from `bottom`
// on.
template <int kWidth>
__device__ __forceinline__ void BlendCells(const SlabPass& pass, const Footprint& shadow,
                                           const float* __restrict__ cell, int first, int end,
                                           int bottom, int count, float* blend) {
  constexpr int kCells = 3;
  const float gain = shadow.Gain();
#pragma unroll 1
  for (int i = first; i < end; i += kCells, cell += kCells * pass.cell_stride) {
    float shares[kCells];
#pragma unroll
    for (int c = 0; c < kCells; ++c) {
      shares[c] = gain * Overlap(shadow.left, shadow.right, static_cast<float>(i) + c);
    }
#pragma unroll 1
    for (int q = threadIdx.x * kWidth; q < count; q += kWarp * kWidth) {
      auto& target = *reinterpret_cast<Pack<kWidth>*>(blend + q);
      Pack<kWidth> sum = {};
      if (i != first) sum = target;
      if (static_cast<unsigned>(bottom + q) < static_cast<unsigned>(pass.height)) {
        Pack<kWidth> packs[kCells] = {};
#pragma unroll
        for (int c = 0; c < kCells; ++c) {
          const float* source = cell + c * pass.cell_stride + (bottom + q);
          if (c == 0 || i + c < end) packs[c] = *reinterpret_cast<const Pack<kWidth>*>(source);
        }
#pragma unroll
        for (int c = 0; c < kCells; ++c) {
#pragma unroll
          for (int w = 0; w < kWidth; ++w) sum.values[w] += shares[c] * packs[c].values[w];
        }
      }
      target = sum;
    }
  }
}

// A warp owns 32 kRows rows of one column. In each slab it blends the cells under the column into
// shared memory, with loads of kWidth floats, and resamples the blend into registers.
template <int kRows, int kWidth, int kBlocks>
__global__ void __launch_bounds__(kWarp* kWarps, kBlocks)
    ForwardKernel(SlabPass pass, ViewBatch batch, int blend_floats,
                  const float* __restrict__ volume, float* __restrict__ projections) {
  extern __shared__ __align__(16) float blends[];
  const int groups = (batch.count + kViewGroup - 1) / kViewGroup;
  const int view = blockIdx.z % groups * kViewGroup + blockIdx.x;
  const int column = blockIdx.y * kWarps + threadIdx.y;
  if (view >= batch.count || column >= pass.columns) return;
  const int first_row = blockIdx.z / groups * kWarp * kRows;
  const auto row = static_cast<float>(first_row + threadIdx.x);
  const ColumnRays rays = batch.rays[int64_t{view} * pass.columns + column];
  float* blend = blends + threadIdx.y * blend_floats;

  // The rows of a cone cross a flat volume, such as one rank's, for only a part of their way.
  int first_slab = rays.first_slab, end_slab = rays.end_slab;
  const auto edge = [&](float m) {
    return SlabLine{rays.base.start + m * rays.pitch.start, rays.base.slope + m * rays.pitch.slope};
  };
  ClipSlabs(edge(first_row + kWarp * kRows), 0, 1, first_slab, end_slab);
  ClipSlabs(edge(first_row), pass.height, -1, first_slab, end_slab);

  float sums[kRows] = {};
  for (int slab = first_slab; slab < end_slab; ++slab) {
    const Footprint shadow = rays.At(slab);
    const int first = max(__float2int_rd(shadow.left), pass.first_cell);
    const int end = min(__float2int_ru(shadow.right), pass.end_cell);
    const int taps = TapsFor(shadow.pitch);
    const int bottom = __float2int_rd(shadow.Edge(first_row)) & -kWidth;
    const int top = __float2int_rd(shadow.Edge(first_row + kWarp * kRows - 1)) + taps;
    if (first >= end || top <= 0 || bottom >= pass.height) continue;
    __syncwarp();
    BlendCells<kWidth>(pass, shadow, volume + pass.Offset(slab, first), first, end, bottom,
                       top - bottom, blend);
    __syncwarp();
    WithTaps(taps, [&](auto count) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const float low = shadow.Edge(row + kWarp * r), high = shadow.Edge(row + (kWarp * r + 1));
        const float rounded = __fadd_rd(low, kRounder), next = rounded - (kRounder - 1);
        const float* voxels = blend + (WholePart(rounded) - bottom);
        sums[r] += (fminf(high, next) - low) * voxels[0];
        for (int tap = 1; tap < count; ++tap) {
          sums[r] += Saturate(high - next - static_cast<float>(tap - 1)) * voxels[tap];
        }
      }
    });
  }

  float* target = projections + batch.views[view].PixelOffset(pass, column);
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int m = first_row + kWarp * r + threadIdx.x;
    if (m < pass.rows) target[m] = sums[r] * rays.Length(m) + (pass.accumulate ? target[m] : 0);
  }
}

// A warp owns 32 kVoxels voxels of kCells neighbouring cells, in registers over all the views. It
// resamples each column that shades them once, straight from the first-level cache.
template <int kVoxels, int kCells, int kBlocks>
__global__ void __launch_bounds__(kWarp* kWarps, kBlocks)
    BackKernel(SlabPass pass, ViewBatch batch, float* __restrict__ volume) {
  // The blocks that run together cover about a square, which shades the fewest columns.
  const unsigned slab_blocks = (pass.end_slab - pass.first_slab + kWarps - 1) / kWarps;
  const unsigned strip = blockIdx.x / kBand;
  const int slab = pass.first_slab + strip % slab_blocks * kWarps + threadIdx.y;
  const int first_cell =
      pass.first_cell + (strip / slab_blocks * kBand + blockIdx.x % kBand) * kCells;
  if (slab >= pass.end_slab || first_cell >= pass.end_cell) return;
  const int first_voxel = blockIdx.z * kWarp * kVoxels + threadIdx.x;
  const auto cell = static_cast<float>(first_cell), voxel = static_cast<float>(first_voxel);
  // Saturation keeps the first row of a run within [-padding, rows] at no cost.
  const auto padding = static_cast<float>(pass.padding), span = padding + pass.rows;
  const float inverse_span = 1 / span;
  const bool squares_width = pass.squares_width();

  float sums[kCells][kVoxels] = {};
  for (int view = 0; view < batch.count; ++view) {
    int n = FloorWithin(batch.views[view].ColumnAt(cell, slab), 0, pass.columns);
    const int64_t index = int64_t{view} * pass.columns + n;
    const ColumnRays* rays = batch.rays + index;
    const float* pixels = batch.staged + index * pass.staged_rows() + pass.padding;
    for (; n < pass.columns; ++n, ++rays, pixels += pass.staged_rows()) {
      const float4 across = __ldg(reinterpret_cast<const float4*>(&rays->left));
      const float4 up = __ldg(reinterpret_cast<const float4*>(&rays->base));
      const Footprint shadow =
          ColumnRays{{across.x, across.y}, {across.z, across.w}, {up.x, up.y}, {up.z, up.w}}.At(
              slab);
      const float inverse = __fdividef(1, shadow.pitch), scale = inverse * inverse_span;
      const float shift = (padding - kSearchMargin - shadow.base * inverse) * inverse_span;
      float values[kVoxels];
      WithTaps(TapsFor(inverse), [&](auto count) {
#pragma unroll
        for (int r = 0; r < kVoxels; ++r) {
          const float k = voxel + kWarp * r;
          const float rounded = __fmaf_rd(Saturate(k * scale + shift), span, kRounder - padding);
          const float* run = pixels + WholePart(rounded);
          float previous = __ldg(run), sum = 0;
          for (int tap = 1; tap < count; ++tap) {
            const float edge = shadow.Edge(rounded - (kRounder - static_cast<float>(tap)));
            const float pixel = __ldg(run + tap);
            sum = tap + 1 == count ? sum + pixel : sum;
            sum += Saturate(edge - k) * (previous - pixel);
            previous = pixel;
          }
          values[r] = sum;
        }
      });
      const float gain = shadow.Gain(squares_width);
#pragma unroll
      for (int c = 0; c < kCells; ++c) {
        const float share = gain * Overlap(shadow.left, shadow.right, cell + c);
#pragma unroll
        for (int r = 0; r < kVoxels; ++r) sums[c][r] += share * values[r];
      }
      if (shadow.right >= cell + kCells) break;
    }
  }

#pragma unroll
  for (int c = 0; c < kCells; ++c) {
    if (first_cell + c >= pass.end_cell) break;
    float* target = volume + pass.Offset(slab, first_cell + c);
#pragma unroll
    for (int r = 0; r < kVoxels; ++r) {
      const int k = first_voxel + kWarp * r;
      if (k < pass.height && pass.accumulate) sums[c][r] += target[k];
    }
#pragma unroll
    for (int r = 0; r < kVoxels; ++r) {
      const int k = first_voxel + kWarp * r;
      if (k < pass.height) target[k] = sums[c][r];
    }
  }
}

// A warp copies one column.
__global__ void StageKernel(SlabPass pass, ViewBatch batch, const float* __restrict__ projections) {
  const int column = blockIdx.x * kWarps + threadIdx.y;
  if (column >= pass.columns) return;
  const int64_t index = int64_t{blockIdx.y} * pass.columns + column;
  const ColumnRays rays = batch.rays[index];
  const float* source = projections + batch.views[blockIdx.y].PixelOffset(pass, column);
  float* target = batch.staged + index * pass.staged_rows() + pass.padding;
#pragma unroll 4
  for (int m = static_cast<int>(threadIdx.x) - pass.padding; m < pass.rows + pass.padding;
       m += kWarp) {
    target[m] = m >= 0 && m < pass.rows ? source[m] * rays.PixelWeight(pass.weights, m) : 0;
  }
}

unsigned Blocks(int count, int each) { return static_cast<unsigned>(DivideUp(count, each)); }

class GpuProjectorKernels final : public ProjectorKernels {
 public:
  explicit GpuProjectorKernels(CudaBackend& gpu) : gpu_(gpu) {}

  void Forward(const SlabPass& pass, const ViewBatch& batch, const float* volume,
               float* projections) override {
    Tabulate(pass, batch);
    if (pass.planar) return ForwardPlanar(gpu_, pass, batch, volume, projections);
    bool done = false;
    // A warp should not own many more rows than can cross the volume at once.
    const int rows = 4 * pass.height < pass.rows * pass.tallest ? 2 * pass.height : pass.rows;
    if (rows > 12 * kWarp) {
      LaunchTuned(gpu_, "project", {"16x3", "8x4"}, [&](int shape) {
        done = shape == 0 && ForwardByWarps<16, 3>(pass, batch, volume, projections);
        done = done || ForwardByWarps<8, 4>(pass, batch, volume, projections);
      });
    } else if (rows > 4 * kWarp) {
      done = ForwardByWarps<8, 4>(pass, batch, volume, projections);
    }
    if (done) return;
    if (pass.rows >= kMinHeight && ForwardByWarps<2, 4>(pass, batch, volume, projections)) return;
    ForEach(gpu_, int64_t{batch.count} * pass.columns * pass.rows, [=] __device__(int64_t pixel) {
      const int64_t index = pixel / pass.rows;
      const int row = pixel % pass.rows;
      const SlabView& view = batch.views[index / pass.columns];
      float& target = projections[view.PixelOffset(pass, index % pass.columns) + row];
      const ColumnRays rays = batch.rays[index];
      target = ProjectPixel(pass, rays, row, volume) + (pass.accumulate ? target : 0);
    });
  }

  void Back(const SlabPass& pass, const ViewBatch& batch, const float* projections,
            float* volume) override {
    Tabulate(pass, batch);
    if (pass.planar) return BackPlanar(gpu_, pass, batch, projections, volume);
    if (pass.height >= kMinHeight) {
      gpu_.Launch(StageKernel,
                  {dim3(Blocks(pass.columns, kWarps), batch.count), dim3(kWarp, kWarps)}, pass,
                  batch, projections);
      if (pass.height <= 2 * kWarp) return BackByWarps<2, 4, 4>(pass, batch, volume);
      if (pass.height <= 4 * kWarp) return BackByWarps<4, 4, 4>(pass, batch, volume);
      return LaunchTuned(gpu_, "back_project", {"8x3", "4x4", "8x2"}, [&](int shape) {
        if (shape == 0) BackByWarps<8, 4, 3>(pass, batch, volume);
        if (shape == 1) BackByWarps<4, 4, 4>(pass, batch, volume);
        if (shape == 2) BackByWarps<8, 4, 2>(pass, batch, volume);
      });
    }
    const int cells = pass.end_cell - pass.first_cell;
    const int64_t voxels = int64_t{pass.end_slab - pass.first_slab} * cells * pass.height;
    ForEach(gpu_, voxels, [=] __device__(int64_t index) {
      const int voxel = index % pass.height, cell = pass.first_cell + index / pass.height % cells;
      const int slab = pass.first_slab + index / pass.height / cells;
      float& target = volume[pass.Offset(slab, cell) + voxel];
      float sum = pass.accumulate ? target : 0;
      for (int v = 0; v < batch.count; ++v) {
        const SlabView& view = batch.views[v];
        const ColumnRays* rays = batch.rays + int64_t{v} * pass.columns;
        sum += BackProjectVoxel(pass, view, rays, slab, cell, voxel, projections);
      }
      target = sum;
    });
  }

  void Warp(const WarpShape& shape, const DetectorWarp* warps, int count, bool accumulate,
            const float* aligned, float* tilted) override {
    ForEach(gpu_, count * shape.pixels(), [=] __device__(int64_t index) {
      const int64_t view = index / shape.pixels(), pixel = index % shape.pixels();
      float& target = tilted[warps[view].slot * shape.pixels() + pixel];
      target = WarpPixel(shape, warps[view], pixel / shape.rows, pixel % shape.rows,
                         aligned + view * shape.aligned_pixels()) +
               (accumulate ? target : 0);
    });
  }

  void Unwarp(const WarpShape& shape, const DetectorWarp* warps, int count, const float* tilted,
              float* aligned) override {
    ForEach(gpu_, count * shape.aligned_pixels(), [=] __device__(int64_t index) {
      const DetectorWarp warp = warps[index / shape.aligned_pixels()];
      const int64_t pixel = index % shape.aligned_pixels();
      aligned[index] = UnwarpPixel(shape, warp, pixel / shape.aligned_rows,
                                   pixel % shape.aligned_rows, tilted + warp.slot * shape.pixels());
    });
  }

  void Tabulate(const SlabPass& pass, const ViewBatch& batch) {
    ForEach(gpu_, int64_t{batch.count} * pass.columns, [=] __device__(int64_t index) {
      batch.rays[index] = RaysOf(pass, batch.views[index / pass.columns], index % pass.columns);
    });
  }

 private:
  // False if the pixels are so tall that the blend does not fit.
  template <int kRows, int kBlocks>
  bool ForwardByWarps(const SlabPass& pass, const ViewBatch& batch, const float* volume,
                      float* projections) {
    const auto floats =
        RoundUp(static_cast<int64_t>(kWarp * kRows * pass.tallest) + pass.padding + 8, 4);
    if (floats > kMaxBlend) return false;
    const auto kernel = pass.height % 4 == 0   ? ForwardKernel<kRows, 4, kBlocks>
                        : pass.height % 2 == 0 ? ForwardKernel<kRows, 2, kBlocks>
                                               : ForwardKernel<kRows, 1, kBlocks>;
    const dim3 blocks(std::min(batch.count, kViewGroup), Blocks(pass.columns, kWarps),
                      Blocks(batch.count, kViewGroup) * Blocks(pass.rows, kWarp * kRows));
    gpu_.Launch(kernel, {blocks, dim3(kWarp, kWarps), kWarps * floats * sizeof(float)}, pass, batch,
                static_cast<int>(floats), volume, projections);
    return true;
  }

  template <int kVoxels, int kCells, int kBlocks>
  void BackByWarps(const SlabPass& pass, const ViewBatch& batch, float* volume) {
    const dim3 blocks(kBand * Blocks(pass.end_cell - pass.first_cell, kBand * kCells) *
                          Blocks(pass.end_slab - pass.first_slab, kWarps),
                      1, Blocks(pass.height, kWarp * kVoxels));
    gpu_.Launch(BackKernel<kVoxels, kCells, kBlocks>, {blocks, dim3(kWarp, kWarps)}, pass, batch,
                volume);
  }

  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_GPU_KERNELS(ProjectorKernels, GpuProjectorKernels);

}  // namespace piazzi::internal
