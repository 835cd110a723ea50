#include <algorithm>

#include "base/launch_shapes.h"
#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/shared_memory.cuh"
#include "kernels/imaging/blur_kernels.h"
#include "math/deconvolution_steps.h"

namespace piazzi::internal {
namespace {

// The direct blur.

constexpr int kChunk = GaussianTaps::kMargin, kRun = 2 * kChunk;
constexpr int kMaxThreads = 512;
// Rows in shared memory are this much longer than a multiple of 32. That leaves room for a run that
// is half outside the tile, and 16-byte accesses to eight rows meet different banks.
constexpr int kRowPadding = 12;

// Blurs a run of neighbouring pixels. load(first, inputs) gives kChunk inputs, counted from the
// radius before the run. The weights are uniform, so come from the constant bank at no cost. If the
// radius is known here, and not 0, all the loads are in flight together and no weight is a zero.
template <int kRadius, typename Load>
__device__ void BlurRun(const GaussianTaps& taps, const Load& load, float (&sums)[kRun]) {
  const int radius = kRadius > 0 ? kRadius : taps.radius;
#pragma unroll(kRadius > 0 ? 2 * kRadius + kRun : 1)
  for (int first = 0; first < 2 * radius + kRun; first += kChunk) {
    float inputs[kChunk];
    load(first, inputs);
#pragma unroll
    for (int half = 0; half < kRun; half += kChunk) {
      if (first < half || first - half > 2 * radius) continue;
      const float* weights = taps.weights + GaussianTaps::kMargin + first - half;
#pragma unroll
      for (int j = 0; j < kChunk; ++j) {
#pragma unroll
        for (int i = 0; i < kChunk; ++i) {
          if (kRadius > 0 && abs(first - half + j - i - kRadius) > kRadius) continue;
          sums[half + i] += weights[j - i] * inputs[j];
        }
      }
    }
  }
}

// Blurs column x from row `top` on, into shared memory.
template <int kRadius>
__device__ void BlurColumn(const BlurPass& pass, const GaussianTaps& taps, int x, int top,
                           float* target, int pitch) {
  const int column = pass.extension.Source(x, pass.width), first_row = top - taps.radius;
  const float* source = pass.source + max(column, 0);
  const auto load_inside = [&](int first, float(&inputs)[kChunk]) {
    const float* start = source + int64_t{first_row + first} * pass.width;
#pragma unroll
    for (int j = 0; j < kChunk; ++j) inputs[j] = __ldg(start + j * pass.width);
  };
  const auto load_anywhere = [&](int first, float(&inputs)[kChunk]) {
#pragma unroll
    for (int j = 0; j < kChunk; ++j) {
      const int row = pass.extension.Source(first_row + first + j, pass.height);
      inputs[j] = row < 0 ? 0 : __ldg(source + int64_t{row} * pass.width);
    }
  };
  float sums[kRun] = {};
  if (first_row >= 0 && top + kRun + taps.radius <= pass.height) {
    BlurRun<kRadius>(taps, load_inside, sums);
  } else {
    BlurRun<0>(taps, load_anywhere, sums);
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) target[i * pitch] = column < 0 ? 0 : sums[i];
  if (!pass.extension.transposed || column < 0) return;
  const int last = pass.height - 1;
  const auto at = [&](int y) { return source[int64_t{y} * pass.width]; };
  if (top == 0) target[0] += taps.Spill(pass.height, at);
  if (top <= last && last < top + kRun) {
    target[(last - top) * pitch] += taps.Spill(pass.height, [&](int i) { return at(last - i); });
  }
}

// Blurs a run of a row, within shared memory.
template <int kRadius>
__device__ void BlurRow(const GaussianTaps& taps, const float* source, float* target) {
  float sums[kRun] = {};
  const auto load = [&](int first, float(&inputs)[kChunk]) {
    *reinterpret_cast<float4*>(inputs) = *reinterpret_cast<const float4*>(source + first);
    *reinterpret_cast<float4*>(inputs + 4) = *reinterpret_cast<const float4*>(source + first + 4);
  };
  BlurRun<kRadius>(taps, load, sums);
#pragma unroll
  for (int i = 0; i < kRun; i += 4) {
    *reinterpret_cast<float4*>(target + i) = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
  }
}

// Finishes up to kCount pixels of a column, from pixel `first` of the plane down.
template <int kCount>
__device__ void FinishColumn(const BlurPass& pass, int64_t first, int count,
                             const float (&blurred)[kCount]) {
  const BlurFinish& finish = pass.finish;
  float others[kCount] = {};
  if (finish.kind != BlurFinish::kStore) {
    const float* other = finish.other + first;
#pragma unroll
    for (int i = 0; i < kCount; ++i) others[i] = i < count ? other[i * pass.width] : 0;
  }
  float* target = finish.target + first;
  finish.WithFormula([&](const auto& formula) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float result = formula(blurred[i], others[i]);
      if (i < count) target[i * pass.width] = result;
    }
  });
}

// Has the L2 cache fetch what the finish will read, while the blur is under way.
__device__ void PrefetchOther(const BlurPass& pass, int x, int y) {
  if (pass.finish.kind == BlurFinish::kStore || x >= pass.width || y >= pass.height) return;
  asm volatile("prefetch.global.L2 [%0];" ::"l"(pass.finish.other + int64_t{y} * pass.width + x));
}

// A block blurs a tile that is kRun blockDim.y high and blockDim.x wide, less the radius on each
// side. Each pixel is read once and written once: 8 bytes, and 12 with Richardson-Lucy's finish.
template <int kRadius>
__global__ void __launch_bounds__(kMaxThreads, 2)
    DirectKernel(const __grid_constant__ BlurPass pass, const __grid_constant__ GaussianTaps taps,
                 int tiles_across) {
  extern __shared__ float4 shared[];
  const int pitch = blockDim.x + kRowPadding, tile_width = blockDim.x - 2 * taps.radius;
  float* half_done = reinterpret_cast<float*>(shared) + threadIdx.y * 2 * kRun * pitch;
  float* done = half_done + kRun * pitch;
  // Richardson-Lucy's two blurs go opposite ways, so that each starts with what the L2 cache holds.
  const bool backwards = pass.finish.kind == BlurFinish::kMultiply;
  const int tile = backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x, column = threadIdx.x;
  const int x = tile % tiles_across * tile_width + column;
  const int top = (tile / tiles_across * blockDim.y + threadIdx.y) * kRun;

  if (column < tile_width) PrefetchOther(pass, x, top + column % kRun);
  BlurColumn<kRadius>(pass, taps, x - taps.radius, top, half_done + column, pitch);
  __syncthreads();
  if (const int start = column / kRun * kRun; start < tile_width) {
    const int at = column % kRun * pitch + start;
    BlurRow<kRadius>(taps, half_done + at, done + at);
  }
  __syncthreads();
  if (column >= tile_width || x >= pass.width) return;
  if (pass.extension.transposed && (x == 0 || x == pass.width - 1)) {
    for (int i = 0; i < kRun; ++i) {
      const float* centre = half_done + i * pitch + column + taps.radius;
      const int inward = x == 0 ? 1 : -1;
      const float spill = taps.Spill(pass.width, [&](int k) { return centre[inward * k]; });
      done[i * pitch + column] += pass.width == 1 ? 2 * spill : spill;
    }
  }
  float blurred[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) blurred[i] = done[i * pitch + column];
  FinishColumn(pass, int64_t{top} * pass.width + x, pass.height - top, blurred);
}

// The recursive blur. A thread has one segment of a line. It first finds the states that leave the
// segment if none enters; a scan along the line turns those into the states that do enter; and then
// it filters. With the states, that is about 27 bytes for each pixel.

constexpr int kSegment = RecursiveGaussian::kSegment;
constexpr int kTileWarps = 4;
using State = FilterState<float>;
using Segment = float[kSegment];

// An array [segment][forward, backward][level, slope, bend][line].
struct States {
  float* values;
  int lines;

  static int64_t Size(int lines, int length) { return 6 * DivideUp(length, kSegment) * lines; }

  __device__ float* At(int segment, int direction, int line) const {
    return values + (int64_t{segment} * 2 + direction) * 3 * lines + line;
  }
  __device__ State Get(int segment, int direction, int line) const {
    const float* at = At(segment, direction, line);
    return {__ldg(at), __ldg(at + lines), __ldg(at + 2 * lines)};
  }
  __device__ void Set(int segment, int direction, int line, const State& state) const {
    float* at = At(segment, direction, line);
    at[0] = state.level;
    at[lines] = state.slope;
    at[2 * lines] = state.bend;
  }
};

// The filter along one axis of the plane.
struct Axis {
  RecursiveGaussian filter;
  Extension extension;
  States leaving, entering;

  __device__ int Count(int segment) const {
    return min(kSegment, filter.length - segment * kSegment);
  }

  __device__ void Run(int count, const Segment& values, State& forward, State& backward,
                      Segment& results) const {
#pragma unroll
    for (int i = 0; i < kSegment; ++i) results[i] = -filter.centre * values[i];
#pragma unroll
    for (int i = 0, j = kSegment - 1; i < kSegment; ++i, --j) {
      if (i < count) {
        filter.Advance(forward, values[i]);
        results[i] += filter.output(forward);
      }
      if (j < count) {
        filter.Advance(backward, values[j]);
        results[j] += filter.output(backward);
      }
    }
  }

  __device__ void Summarize(int segment, int line, const Segment& values) const {
    State forward, backward;
    Segment unused;
    Run(Count(segment), values, forward, backward, unused);
    leaving.Set(segment, 0, line, forward);
    leaving.Set(segment, 1, line, backward);
  }

  __device__ void Filter(int segment, int line, const Segment& values, Segment& results) const {
    const int count = Count(segment);
    State forward = entering.Get(segment, 0, line), backward = entering.Get(segment, 1, line);
    Run(count, values, forward, backward, results);
    if (!extension.transposed) return;
    if (segment == 0) results[0] += filter.spill(backward);
    const int last = filter.length - 1 - segment * kSegment;
#pragma unroll
    for (int i = 0; i < kSegment; ++i) results[i] += i == last ? filter.spill(forward) : 0;
  }

  // Carries a state through the line, and stores it as it enters each segment. The loads of a batch
  // are in flight together.
  template <bool kStore>
  __device__ State Carry(int direction, int line, State state) const {
    constexpr int kBatch = 16;
    const int last = (filter.length - 1) / kSegment;
    for (int first = 0; first <= last; first += kBatch) {
      const auto segment = [&](int i) { return direction == 0 ? first + i : last - first - i; };
      State own[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i <= last) own[i] = leaving.Get(segment(i), direction, line);
      }
#pragma unroll
      for (int i = 0; i < kBatch && first + i <= last; ++i) {
        if (kStore) entering.Set(segment(i), direction, line, state);
        state = own[i] +
                (segment(i) == last ? filter.over_last_segment(state) : filter.over_segment(state));
      }
    }
    return state;
  }
};

// A thread for each line and direction. The lines of `source` are `line_step` apart.
__global__ void ScanKernel(const __grid_constant__ Axis axis, const float* source,
                           int64_t line_step, int64_t step) {
  const int line = blockIdx.x * blockDim.x + threadIdx.x, direction = blockIdx.y;
  if (line >= axis.leaving.lines) return;
  State here, there;
  if (axis.extension.reflect) {
    here = axis.Carry<false>(1 - direction, line, {});
    there = axis.Carry<false>(direction, line, {});
  }
  const float edge = source[line * line_step + direction * (axis.filter.length - 1) * step];
  axis.Carry<true>(direction, line, axis.filter.Entering(axis.extension, edge, here, there));
}

// The square of kSegment pixels a side that a warp works on. A lane has a column, or a row.
class Square {
 public:
  __device__ explicit Square(const BlurPass& pass) : pass_(pass) {
    const int across = (pass.width + kSegment - 1) / kSegment;
    const int index = blockIdx.x * kTileWarps + threadIdx.y;
    segment_x = index % across;
    segment_y = index / across;
    x = segment_x * kSegment + threadIdx.x;
    y = segment_y * kSegment + threadIdx.x;
    rows = pass.height - segment_y * kSegment;
    first = int64_t{segment_y} * kSegment * pass.width + x;
  }

  __device__ void LoadColumn(const float* plane, Segment& values) const {
    const int count = x < pass_.width ? rows : 0;
#pragma unroll
    for (int i = 0; i < kSegment; ++i) {
      values[i] = i < count ? __ldg(plane + first + i * pass_.width) : 0;
    }
  }

  static __device__ void Transpose(Segment& values) {
    __shared__ float squares[kTileWarps][kSegment][kSegment + 1];
    auto& square = squares[threadIdx.y];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kSegment; ++i) square[i][threadIdx.x] = values[i];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kSegment; ++i) values[i] = square[threadIdx.x][i];
  }

  int segment_x, segment_y, x, y;
  int rows;       // From its top to the plane's bottom. Not positive for a warp with no square.
  int64_t first;  // The top of the lane's column.

 private:
  const BlurPass& pass_;
};

__global__ void __launch_bounds__(kTileWarps* kWarp)
    SummarizeRowsKernel(const __grid_constant__ BlurPass pass, const __grid_constant__ Axis rows) {
  const Square square(pass);
  Segment values;
  square.LoadColumn(pass.source, values);
  Square::Transpose(values);
  if (square.y < pass.height) rows.Summarize(square.segment_x, square.y, values);
}

// Also summarises the columns of its result.
__global__ void __launch_bounds__(kTileWarps* kWarp)
    FilterRowsKernel(const __grid_constant__ BlurPass pass, const __grid_constant__ Axis rows,
                     const __grid_constant__ Axis columns, float* half_done) {
  const Square square(pass);
  Segment values, results = {};
  square.LoadColumn(pass.source, values);
  Square::Transpose(values);
  if (square.y < pass.height) rows.Filter(square.segment_x, square.y, values, results);
  Square::Transpose(results);
  if (square.x >= pass.width || square.rows <= 0) return;
#pragma unroll
  for (int i = 0; i < kSegment; ++i) {
    if (i < square.rows) half_done[square.first + i * pass.width] = results[i];
  }
  columns.Summarize(square.segment_y, square.x, results);
}

__global__ void __launch_bounds__(kTileWarps* kWarp)
    FilterColumnsKernel(const __grid_constant__ BlurPass pass, const __grid_constant__ Axis columns,
                        const float* half_done) {
  const Square square(pass);
  if (square.x >= pass.width || square.rows <= 0) return;
  Segment values, results;
  square.LoadColumn(half_done, values);
  columns.Filter(square.segment_y, square.x, values, results);
  FinishColumn(pass, square.first, square.rows, results);
}

class GpuBlurKernels final : public BlurKernels {
 public:
  explicit GpuBlurKernels(CudaBackend& gpu) : gpu_(gpu) {}

  void Direct(const BlurPass& pass, const GaussianTaps& taps) override {
    constexpr int kNarrowRadius = 12;
    if (taps.radius <= kNarrowRadius) {
      constexpr dim3 kThreads[] = {{128, 1}, {128, 2}, {256, 1}, {256, 2}, {512, 1}};
      LaunchTuned(gpu_, "narrow_blur", {"128x16", "128x32", "256x16", "256x32", "512x16"},
                  [&](int shape) { LaunchDirect(pass, taps, kThreads[shape]); });
    } else {
      constexpr dim3 kThreads[] = {{384, 1}, {512, 1}, {256, 1}, {256, 2}};
      LaunchTuned(gpu_, "wide_blur", {"384x16", "512x16", "256x16", "256x32"},
                  [&](int shape) { LaunchDirect(pass, taps, kThreads[shape]); });
    }
  }

  void Recursive(const BlurPass& pass, const RecursiveGaussian& along_rows,
                 const RecursiveGaussian& along_columns, float* scratch) override {
    float* next = scratch + int64_t{pass.width} * pass.height;
    const auto make_axis = [&](const RecursiveGaussian& filter, int lines) {
      const int64_t size = States::Size(lines, filter.length);
      next += 2 * size;
      return Axis{filter, pass.extension, {next - 2 * size, lines}, {next - size, lines}};
    };
    const Axis rows = make_axis(along_rows, pass.height);
    const Axis columns = make_axis(along_columns, pass.width);
    const int64_t squares = DivideUp(pass.width, kSegment) * DivideUp(pass.height, kSegment);
    const Grid grid{dim3(DivideUp(squares, kTileWarps)), dim3(kWarp, kTileWarps)};
    const auto scan = [](int lines) { return Grid{dim3(DivideUp(lines, kWarp), 2), dim3(kWarp)}; };
    gpu_.Launch(SummarizeRowsKernel, grid, pass, rows);
    gpu_.Launch(ScanKernel, scan(pass.height), rows, pass.source, pass.width, 1);
    gpu_.Launch(FilterRowsKernel, grid, pass, rows, columns, scratch);
    gpu_.Launch(ScanKernel, scan(pass.width), columns, scratch, 1, pass.width);
    gpu_.Launch(FilterColumnsKernel, grid, pass, columns, scratch);
  }
  int64_t RecursiveScratch(int width, int height) const override {
    return int64_t{width} * height +
           2 * (States::Size(width, height) + States::Size(height, width));
  }

  void Extend(const BlurPass& pass, const Canvas& canvas) override {
    ForEach(gpu_, canvas.count(), [=] __device__(int64_t i) {
      canvas.values[i] = canvas.Extended(pass, i / canvas.width, i % canvas.width);
    });
  }

  void Crop(const BlurPass& pass, const Canvas& canvas) override {
    ForEach(gpu_, int64_t{pass.width} * pass.height, [=] __device__(int64_t i) {
      const float blurred[] = {canvas.Cropped(pass, i / pass.width, i % pass.width)};
      FinishColumn(pass, i, 1, blurred);
    });
  }

  int64_t KeepUsable(int64_t count, const float* observed, float* usable) override {
    const CleanStep clean{observed, usable, 1, 0, 0};
    return static_cast<int64_t>(
        Reduce<1>(gpu_, count, [=] __device__(int64_t i, double* sum) { *sum += clean(i); })[0]);
  }

  double SquaredMisfit(int64_t count, const float* observed, float* model) override {
    return Reduce<1>(gpu_, count, [=] __device__(int64_t i, double* sum) {
      ResidualStep{observed, model}(i);
      *sum += double{model[i]} * model[i];
    })[0];
  }

 private:
  // A tile's margins take at most half of it, if shared memory allows.
  void LaunchDirect(const BlurPass& pass, const GaussianTaps& taps, dim3 threads) {
    const unsigned maximum = shared_bytes_ > 64 << 10 ? kMaxThreads : kMaxThreads - kWarp;
    threads.x = std::min(std::max<unsigned>(threads.x, RoundUp(4 * taps.radius, kWarp)), maximum);
    threads.y = std::min(threads.y, maximum / threads.x);
    const int across = DivideUp(pass.width, threads.x - 2 * taps.radius);
    const size_t bytes = sizeof(float) * 2 * kRun * threads.y * (threads.x + kRowPadding);
    const auto kernel = taps.radius == 4   ? DirectKernel<4>
                        : taps.radius == 8 ? DirectKernel<8>
                                           : DirectKernel<0>;
    gpu_.Launch(kernel, {dim3(across * DivideUp(pass.height, kRun * threads.y)), threads, bytes},
                pass, taps, across);
  }

  CudaBackend& gpu_;
  const int shared_bytes_ = SharedBytesPerBlock();
};

}  // namespace

PIAZZI_GPU_KERNELS(BlurKernels, GpuBlurKernels);

}  // namespace piazzi::internal
