// Two neighbouring slices, or rows, are the real and the imaginary part of one complex array. cuFFT
// gets those pairs one after another, while the gridding has them side by side, so that its lanes
// share their weights.
#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/imaging/cufft_plans.cuh"
#include "kernels/imaging/spectral_kernels.h"
#include "kernels/vector/index_kernels.h"

namespace piazzi::internal {
namespace {

constexpr int kPairs = GriddingPass::kMaxSlicesAtOnce / 2;
constexpr int kTile = kGriddingTaps - 1;  // So a tile's samples start in it, or in the one before.
constexpr unsigned kAll = 0xffffffff;

// A warp takes eight pairs at four places, which is whole sectors in either order of the array.
template <typename Body>
__global__ void PairsKernel(int length, int pairs, Body body) {
  const unsigned groups = (pairs + kPairs - 1) / kPairs, tiles = (length + kWarp - 1) / kWarp;
  const int pair = blockIdx.x % groups * kPairs + threadIdx.x;
  const int place = blockIdx.x / groups % tiles * kWarp + threadIdx.y;
  if (pair < pairs && place < length) body(int64_t{blockIdx.x / groups / tiles}, place, pair);
}

__device__ int Wrap(int index, int period) { return index < 0 ? index + period : index; }
__device__ int Signed(int index, int period) { return 2 * index < period ? index : index - period; }

// Some slices of an array whose last axis is z.
template <typename T>
struct Slices {
  T* values;
  int height, first;

  __device__ float2 Load(int64_t line, int pair) const {
    const T* place = values + line * height + first + 2 * pair;
    return {place[0], first + 2 * pair + 1 < height ? place[1] : 0};
  }
  __device__ void Store(int64_t line, int pair, float2 value) const {
    T* place = values + line * height + first + 2 * pair;
    if (height % 2 == 0 && reinterpret_cast<uintptr_t>(values) % sizeof(float2) == 0) {
      *reinterpret_cast<float2*>(place) = value;
      return;
    }
    place[0] = value.x;
    if (first + 2 * pair + 1 < height) place[1] = value.y;
  }
};

__device__ float2 Scaled(float factor, float2 value) {
  return {factor * value.x, factor * value.y};
}

// Of a forward projection. The transpose has its conjugate.
__device__ float2 FactorOf(const GriddingPass& pass, const GriddingView& view, int k) {
  const double turns = k * view.turns;
  float2 phase;
  sincospif(static_cast<float>(-2 * (turns - rint(turns))), &phase.y, &phase.x);
  return Scaled(view.gain * pass.response[abs(k)], phase);
}

// Where a sample lies along one axis: the tile of its first cell, and its place from that tile's
// start.
struct Position {
  __device__ Position(const GriddingPass& pass, const GriddingView& view, int k, int axis) {
    const float exact = __fmul_rn(static_cast<float>(k), view.rate[axis]);
    const int cell = __float2int_rd(exact - kGriddingLead);
    place = exact - static_cast<float>(cell & -kTile);
    tile = Wrap(cell & -kTile, pass.cells[axis]) / kTile;
    first = cell & (kTile - 1);
  }
  int tile, first;
  float place;
};

struct Sample {
  int index;
  float place[2];
};

// A warp takes eight frequencies of four neighbouring views, which read nearly the same cells.
__global__ void InterpolateKernel(GriddingPass pass, int pairs, const float2* __restrict__ grid,
                                  float2* __restrict__ lines) {
  const int v = blockIdx.x * 4 + threadIdx.y,
            n = (blockIdx.y * blockDim.z + threadIdx.z) * 8 + threadIdx.x;
  if (v >= pass.views || n >= pass.length) return;
  const GriddingView view = pass.rays[v];
  const int k = Signed(n, pass.length);
  const int64_t samples = int64_t{pass.views} * pass.length;
  lines += int64_t{v} * pass.length + n;
  if (abs(k) >= view.frequencies) {
    for (int pair = 0; pair < pairs; ++pair) lines[pair * samples] = {};
    return;
  }
  float weights[2][kGriddingTaps];
  int cells[2][kGriddingTaps];
#pragma unroll
  for (int axis = 0; axis < 2; ++axis) {
    const Position position(pass, view, k, axis);
#pragma unroll
    for (int tap = 0; tap < kGriddingTaps; ++tap) {
      const int cell = position.first + tap;
      weights[axis][tap] =
          GriddingWindow(pass.sharpness, static_cast<float>(cell) - position.place);
      cells[axis][tap] = Wrap(position.tile * kTile + cell - pass.cells[axis], pass.cells[axis]);
    }
  }
  const float2 factor = FactorOf(pass, view, k);
  for (int pair = 0; pair < pairs; ++pair, grid += int64_t{pass.cells[0]} * pass.cells[1]) {
    float2 sum = {};
#pragma unroll
    for (int j = 0; j < kGriddingTaps; ++j) {
      const float2* row = grid + int64_t{cells[1][j]} * pass.cells[0];
#pragma unroll
      for (int i = 0; i < kGriddingTaps; ++i) {
        const float2 value = row[cells[0][i]];
        const float weight = weights[1][j] * weights[0][i];
        sum = {sum.x + weight * value.x, sum.y + weight * value.y};
      }
    }
    lines[pair * samples] = cuCmulf(sum, factor);
  }
}

// A warp gathers the samples of one tile, in a fixed order. Each lane finds the weights of one
// sample of 32. Then each eight lanes, one for each pair, go through a quarter of them. The tiles
// around frequency 0 have by far the most, so their rows start first.
__global__ void __launch_bounds__(256)
    SpreadKernel(GriddingPass pass, int pairs, const int32_t* __restrict__ starts,
                 const Sample* __restrict__ samples, const float2* __restrict__ values,
                 float2* __restrict__ grid) {
  constexpr int kQuarters = kWarp / kPairs;
  const int tiles[] = {pass.cells[0] / kTile, pass.cells[1] / kTile};
  const int x = blockIdx.x * blockDim.y + threadIdx.y;
  const int y = blockIdx.y % 2 == 0 ? blockIdx.y / 2 : tiles[1] - 1 - blockIdx.y / 2;
  if (x >= tiles[0]) return;
  const int lane = threadIdx.x, pair = lane % kPairs, quarter = lane / kPairs;
  int begins[4], ends[4], count = 0;  // Of the four tiles' samples, when they follow one another.
#pragma unroll
  for (int bin = 0; bin < 4; ++bin) {
    const int32_t* start =
        starts + Wrap(y - bin / 2, tiles[1]) * tiles[0] + Wrap(x - bin % 2, tiles[0]);
    begins[bin] = start[0] - count;
    ends[bin] = count += start[1] - start[0];
  }
  float2 sums[kTile][kTile] = {};
  for (int done = 0; done < count; done += kWarp) {
    const int own = done + lane;
    int bin = 0, begin = begins[0];
#pragma unroll
    for (int b = 1; b < 4; ++b) {
      if (own >= ends[b - 1]) bin = b, begin = begins[b];
    }
    const Sample sample = own < count ? samples[begin + own] : Sample{-1, {}};
    float weights[2][kTile];
#pragma unroll
    for (int cell = 0; cell < 2 * kTile; ++cell) {
      const int axis = cell / kTile, from_start = cell % kTile + (bin >> axis & 1) * kTile;
      weights[axis][cell % kTile] =
          GriddingWindow(pass.sharpness, static_cast<float>(from_start) - sample.place[axis]);
    }
    float2 loaded[kPairs];
#pragma unroll
    for (int turn = 0; turn < kPairs; ++turn) {
      const int index = __shfl_sync(kAll, sample.index, turn * kQuarters + quarter);
      loaded[turn] = index >= 0 && pair < pairs ? values[int64_t{index} * pairs + pair] : float2{};
    }
#pragma unroll
    for (int turn = 0; turn < kPairs; ++turn) {
      if (done + turn * kQuarters >= count) break;
      const int source = turn * kQuarters + quarter;
      float along_x[kTile];
#pragma unroll
      for (int i = 0; i < kTile; ++i) along_x[i] = __shfl_sync(kAll, weights[0][i], source);
#pragma unroll
      for (int j = 0; j < kTile; ++j) {
        const float2 value = Scaled(__shfl_sync(kAll, weights[1][j], source), loaded[turn]);
#pragma unroll
        for (int i = 0; i < kTile; ++i) {
          sums[j][i] = {sums[j][i].x + along_x[i] * value.x, sums[j][i].y + along_x[i] * value.y};
        }
      }
    }
  }
  // The quarters add up their sums, and each is left with one row.
#pragma unroll
  for (int rows = kTile / 2; rows > 0; rows /= 2) {
    const bool upper = (quarter & rows) != 0;
#pragma unroll
    for (int cell = 0; cell < rows * kTile; ++cell) {
      float2 &low = sums[cell / kTile][cell % kTile],
             high = sums[cell / kTile + rows][cell % kTile];
      const float2 kept = upper ? high : low, given = upper ? low : high;
      low = {kept.x + __shfl_xor_sync(kAll, given.x, rows * kPairs),
             kept.y + __shfl_xor_sync(kAll, given.y, rows * kPairs)};
    }
  }
  if (pair >= pairs) return;
  auto* row = reinterpret_cast<float4*>(
      grid + (int64_t{pair} * pass.cells[1] + y * kTile + quarter) * pass.cells[0] + x * kTile);
  row[0] = {sums[0][0].x, sums[0][0].y, sums[0][1].x, sums[0][1].y};
  row[1] = {sums[0][2].x, sums[0][2].y, sums[0][3].x, sums[0][3].y};
}

class GpuSpectralKernels final : public SpectralKernels {
 public:
  explicit GpuSpectralKernels(CudaBackend& gpu) : gpu_(gpu), plans_(gpu) {}

  void Filter(const RampPass& pass, const float* projections, float* filtered) override {
    const int pairs = DivideUp(pass.rows, 2), length = pass.length, views = pass.views;
    Array<float2> buffer(gpu_, int64_t{views} * pairs * length);
    float2* lines = buffer.data();
    const Slices<const float> source{projections, pass.rows, 0};
    const Slices<float> target{filtered, pass.rows, 0};
    ForPairs(views, length, pairs, [=] __device__(int64_t v, int n, int pair) {
      const int wanted = n < pass.columns + pass.fade ? n : n - length;
      float2 value = {};
      if (wanted >= -pass.fade) {
        const RampView& view = pass.weights[v];
        const int column = min(max(wanted, 0), pass.columns - 1);
        const float weight = view.scale * pass.continuation[wanted + pass.fade] *
                             pass.profiles[int64_t{view.profile} * pass.columns + column];
        value = source.Load(v * pass.columns + column, pair);
        value = {weight * view.cosines.At(column, 2 * pair) * value.x,
                 weight * view.cosines.At(column, 2 * pair + 1) * value.y};
      }
      lines[(v * pairs + pair) * length + n] = value;
    });
    Transform({length}, views * pairs, lines, CUFFT_FORWARD);
    ForEach(gpu_, int64_t{views} * pairs * length, [=] __device__(int64_t i) {
      lines[i] = Scaled(pass.response[static_cast<unsigned>(i) % length], lines[i]);
    });
    Transform({length}, views * pairs, lines, CUFFT_INVERSE);
    ForPairs(views, pass.outputs, pairs, [=] __device__(int64_t v, int n, int pair) {
      target.Store(v * pass.outputs + n, pair,
                   lines[(v * pairs + pair) * length + Wrap(n - pass.before, length)]);
    });
  }

  void Forward(const GriddingPass& pass, const float* volume, float* projections) override {
    const int64_t samples = int64_t{pass.views} * pass.length;
    const int64_t cells = int64_t{pass.cells[0]} * pass.cells[1];
    for (int first = 0; first < pass.slices; first += Group(pass)) {
      const int pairs = DivideUp(std::min(Group(pass), pass.slices - first), 2);
      const Slices<const float> source{volume, pass.slices, first};
      const Slices<float> target{projections, pass.slices, first};
      Array<float2> grids(gpu_, pairs * cells);
      ForPairs(pass.cells[1], pass.cells[0], pairs,
               [=, grid = grids.data()] __device__(int64_t row, int column, int pair) {
                 const int x = Signed(column, pass.cells[0]) + pass.size[0] / 2;
                 const int y = Signed(row, pass.cells[1]) + pass.size[1] / 2;
                 float2 value = {};
                 if (x >= 0 && x < pass.size[0] && y >= 0 && y < pass.size[1]) {
                   value = Scaled(pass.corrections[0][x] * pass.corrections[1][y],
                                  source.Load(int64_t{y} * pass.size[0] + x, pair));
                 }
                 grid[pair * cells + row * pass.cells[0] + column] = value;
               });
      Transform({pass.cells[1], pass.cells[0]}, pairs, grids.data(), CUFFT_FORWARD);
      Array<float2> spectra(gpu_, pairs * samples);
      gpu_.Launch(InterpolateKernel,
                  {dim3(DivideUp(pass.views, 4), DivideUp(pass.length, 64)), dim3(8, 4, 8)}, pass,
                  pairs, grids.data(), spectra.data());
      Transform({pass.length}, pairs * pass.views, spectra.data(), CUFFT_INVERSE);
      ForPairs(pass.views, pass.columns, pairs,
               [=, lines = spectra.data()] __device__(int64_t v, int n, int pair) {
                 target.Store(v * pass.columns + n, pair,
                              lines[pair * samples + v * pass.length + n]);
               });
    }
  }

  void Back(const GriddingPass& pass, const float* projections, float* volume) override {
    const int64_t samples = int64_t{pass.views} * pass.length;
    const int64_t cells = int64_t{pass.cells[0]} * pass.cells[1];
    Array<int32_t> starts(gpu_, cells / (kTile * kTile) + 2);
    const Array<Sample> sorted = SortByTile(pass, starts);
    for (int first = 0; first < pass.slices; first += Group(pass)) {
      const int pairs = DivideUp(std::min(Group(pass), pass.slices - first), 2);
      const Slices<const float> source{projections, pass.slices, first};
      const Slices<float> target{volume, pass.slices, first};
      Array<float2> spectra(gpu_, pairs * samples);
      float2* lines = spectra.data();
      ForPairs(pass.views, pass.length, pairs, [=] __device__(int64_t v, int n, int pair) {
        lines[pair * samples + v * pass.length + n] =
            n < pass.columns ? source.Load(v * pass.columns + n, pair) : float2{};
      });
      Transform({pass.length}, pairs * pass.views, lines, CUFFT_FORWARD);
      Array<float2> weighted(gpu_, pairs * samples);
      ForPairs(pass.views, pass.length, pairs,
               [=, values = weighted.data()] __device__(int64_t v, int n, int pair) {
                 const GriddingView view = pass.rays[v];
                 const int k = Signed(n, pass.length);
                 if (abs(k) >= view.frequencies) return;
                 const int64_t index = v * pass.length + n;
                 values[index * pairs + pair] =
                     cuCmulf(lines[pair * samples + index], cuConjf(FactorOf(pass, view, k)));
               });
      spectra = {};
      Array<float2> grids(gpu_, pairs * cells);
      gpu_.Launch(SpreadKernel,
                  {dim3(DivideUp(pass.cells[0] / kTile, 8), pass.cells[1] / kTile), dim3(kWarp, 8)},
                  pass, pairs, starts.data(), sorted.data(), weighted.data(), grids.data());
      Transform({pass.cells[1], pass.cells[0]}, pairs, grids.data(), CUFFT_INVERSE);
      ForPairs(pass.size[1], pass.size[0], pairs,
               [=, grid = grids.data()] __device__(int64_t y, int x, int pair) {
                 const int64_t row = Wrap(y - pass.size[1] / 2, pass.cells[1]);
                 const float2 value = grid[pair * cells + row * pass.cells[0] +
                                           Wrap(x - pass.size[0] / 2, pass.cells[0])];
                 target.Store(y * pass.size[0] + x, pair,
                              Scaled(pass.corrections[0][x] * pass.corrections[1][y], value));
               });
    }
  }

  Array<Sample> SortByTile(const GriddingPass& pass, Array<int32_t>& starts) {
    const int count = pass.views * pass.length, tiles = starts.size() - 2;
    Array<int32_t> keys(gpu_, count), sorted(gpu_, count), order(gpu_, count);
    ForEach(gpu_, count, [=, key = keys.data()] __device__(int i) {
      const GriddingView view = pass.rays[i / pass.length];
      const int k = Signed(i % pass.length, pass.length);
      key[i] = abs(k) >= view.frequencies
                   ? tiles
                   : Position(pass, view, k, 1).tile * (pass.cells[0] / kTile) +
                         Position(pass, view, k, 0).tile;
    });
    IndexKernels& indices = gpu_.gpu_kernels<IndexKernels>();
    indices.Sort(count, keys.data(), tiles + 1, sorted.data(), order.data());
    // Most tiles in the corners are empty, so each searches for its start.
    ForEach(gpu_, tiles + 1, [=, key = sorted.data(), start = starts.data()] __device__(int tile) {
      int low = 0, high = count;
      while (low < high) {
        const int middle = low + (high - low) / 2;
        key[middle] < tile ? low = middle + 1 : high = middle;
      }
      start[tile] = low;
    });
    Array<Sample> samples(gpu_, count);
    ForEach(gpu_, count, [=, index = order.data(), sample = samples.data()] __device__(int i) {
      const GriddingView view = pass.rays[index[i] / pass.length];
      const int k = Signed(index[i] % pass.length, pass.length);
      sample[i] = {index[i], {Position(pass, view, k, 0).place, Position(pass, view, k, 1).place}};
    });
    return samples;
  }

 private:
  static int Group(const GriddingPass& pass) { return RoundUp(pass.slices_at_once, 2); }

  // Queues body(line, place, pair).
  template <typename Body>
  void ForPairs(int lines, int length, int pairs, const Body& body) {
    const int64_t blocks = lines * DivideUp(length, kWarp) * DivideUp(pairs, kPairs);
    gpu_.Launch(PairsKernel<Body>, {dim3(blocks), dim3(kPairs, kWarp)}, length, pairs, body);
  }

  void Transform(std::vector<long long> shape, int count, float2* values, int direction) {
    plans_.Run(CUFFT_C2C, std::move(shape), count, false,
               [&](cufftHandle plan) { return cufftExecC2C(plan, values, values, direction); });
  }

  CudaBackend& gpu_;
  CufftPlans plans_;
};

}  // namespace

PIAZZI_GPU_KERNELS(SpectralKernels, GpuSpectralKernels);

}  // namespace piazzi::internal
