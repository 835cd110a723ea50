#include <algorithm>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "base/launch_shapes.h"
#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/imaging/cufft_plans.cuh"
#include "cuda_kernels/imaging/dense_dct.cuh"
#include "cuda_kernels/imaging/tile_dct.cuh"
#include "cuda_kernels/shared_memory.cuh"
#include "kernels/imaging/fourier_kernels.h"

namespace piazzi::internal {
namespace {

// Lines that no tile serves are packed, given to cuFFT and unpacked, in batches that stay in the L2
// cache.

// A batch's complex points are [line][point], or [point][line] if the lines lie side by side.
template <typename T>
struct Batch {
  static constexpr int kEach = 4;  // A thread has this many lines, and as many positions.

  int64_t first;
  int lines, points;
  bool side_by_side;
  Complex<T>* values;

  __device__ Complex<T>& At(int line, int point) const {
    return values[side_by_side ? int64_t{point} * lines + line : int64_t{line} * points + point];
  }

  // The lanes of a warp go along the axis that is contiguous.
  PIAZZI_HD int Along(int positions) const {
    return ((side_by_side ? lines : positions) + kEach * kWarp - 1) / (kEach * kWarp);
  }
  Grid GridOver(int positions) const {
    return GridFor(DivideUp(side_by_side ? positions : lines, kEach) * Along(positions) * kWarp);
  }
  // A thread's share. Those beyond the end repeat the last, so that no load waits for a branch.
  __device__ bool Share(int positions, int (&line)[kEach], int (&position)[kEach]) const {
    const unsigned warp = GlobalThread() / kWarp;
    const int along = warp % Along(positions) * kEach * kWarp + threadIdx.x % kWarp;
    const int across = warp / Along(positions) * kEach;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      line[i] = min(side_by_side ? along + i * kWarp : across + i, lines - 1);
      position[i] = min(side_by_side ? across + i : along + i * kWarp, positions - 1);
    }
    return across < (side_by_side ? positions : lines) &&
           along < (side_by_side ? lines : positions);
  }
};

template <typename T>
__global__ void PackKernel(FourierDct<T> dct, Batch<T> batch) {
  constexpr int kEach = Batch<T>::kEach;
  int line[kEach], point[kEach];
  if (!batch.Share(dct.points, line, point)) return;
  const T* sources[kEach];
#pragma unroll
  for (int j = 0; j < kEach; ++j) sources[j] = dct.source + dct.lines.Offset(batch.first + line[j]);
  Complex<T> sums[kEach][kEach] = {};
#pragma unroll 2
  for (int64_t t = 0; t < dct.pack_taps; ++t) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const Tap<T> tap = dct.pack[t * dct.points + point[i]];
      const int64_t offset = tap.index * dct.lines.inner;
#pragma unroll
      for (int j = 0; j < kEach; ++j) AddPacked(tap, __ldg(sources[j] + offset), sums[i][j]);
    }
  }
#pragma unroll
  for (int i = 0; i < kEach * kEach; ++i) {
    batch.At(line[i % kEach], point[i / kEach]) = sums[i / kEach][i % kEach];
  }
}

template <typename T>
__global__ void UnpackKernel(FourierDct<T> dct, Batch<T> batch) {
  constexpr int kEach = Batch<T>::kEach;
  int line[kEach], output[kEach];
  if (!batch.Share(dct.outputs, line, output)) return;
  T sums[kEach][kEach] = {};
#pragma unroll
  for (int64_t t = 0; t < FourierDct<T>::kUnpackTaps; ++t) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const Tap<T> tap = dct.unpack[t * dct.outputs + output[i]];
#pragma unroll
      for (int j = 0; j < kEach; ++j) {
        AddUnpacked(tap, Complex<T>(batch.At(line[j], tap.index)), sums[i][j]);
      }
    }
  }
#pragma unroll
  for (int j = 0; j < kEach; ++j) {
    T* target = dct.target + dct.target_lines().Offset(batch.first + line[j]);
#pragma unroll
    for (int i = 0; i < kEach; ++i) target[output[i] * dct.lines.inner] = sums[i][j];
  }
}

template <typename T>
class GpuDctKernels final : public DctKernels<T> {
 public:
  explicit GpuDctKernels(CudaBackend& gpu) : gpu_(gpu), plans_(gpu) {}

  // The longest lines take a tile and a table of 97 KiB.
  int LongestDense() const override {
    return DenseDct<T>::kLongest / (shared_bytes_ < 97 << 10 ? 2 : 1);
  }

  void Dense(Span<const DenseDct<T>> batch) override {
    LaunchDense<InnerTile<T>>(gpu_, batch, true);
    LaunchDense<OuterTile<T>>(gpu_, batch, false);
  }

  void ByFourier(const FourierDct<T>& dct) override {
    constexpr int kMinNeighbours = 4;
    if (!FitsTile(dct.points)) return RunBatches(dct);
    const bool side_by_side = dct.lines.inner >= kMinNeighbours;
    const auto launch = [&](int kibibytes) {
      TilePlanFor(dct.points).Launch(dct, side_by_side, std::min(kibibytes << 10, shared_bytes_));
    };
    if (side_by_side) {
      LaunchTuned(gpu_, "outer_dct", {"128KiB", "64KiB", "32KiB"},
                  [&](int shape) { launch(128 >> shape); });
    } else {
      LaunchTuned(gpu_, "inner_dct", {"64KiB", "32KiB", "128KiB"},
                  [&](int shape) { launch(shape == 2 ? 128 : 64 >> shape); });
    }
  }

  int Place(int points, int frequency) override {
    return FitsTile(points) ? TilePlanFor(points).Place(frequency) : frequency;
  }

 private:
  const TilePlan<T>& TilePlanFor(int points) {
    constexpr size_t kMaxPlans = 64;
    if (tile_plans_.size() >= kMaxPlans && tile_plans_.count(points) == 0) tile_plans_.clear();
    return tile_plans_.try_emplace(points, gpu_, points).first->second;
  }

  void RunBatches(const FourierDct<T>& dct) {
    constexpr int64_t kMinNeighbours = 16, kBatchBytes = 16 << 20;
    const int64_t count = dct.lines.count(), line_bytes = dct.points * sizeof(Complex<T>);
    const int64_t room = std::max<int64_t>(kBatchBytes / line_bytes, 1);
    const int64_t even = DivideUp(count, DivideUp(count, room));
    const int64_t maximum = std::min(even < kWarp ? even : RoundUp(even, kWarp), count);
    Array<Complex<T>> points(gpu_, maximum * dct.points);
    const bool side_by_side = std::min(dct.lines.inner, maximum) >= kMinNeighbours;
    for (int64_t first = 0; first < count; first += maximum) {
      const int lines = std::min(maximum, count - first);
      const Batch<T> batch{first, lines, dct.points, side_by_side, points.data()};
      gpu_.Launch(PackKernel<T>, batch.GridOver(dct.points), dct, batch);
      Transform(batch);
      gpu_.Launch(UnpackKernel<T>, batch.GridOver(dct.outputs), dct, batch);
    }
  }

  void Transform(const Batch<T>& batch) {
    constexpr bool kFloat = std::is_same_v<T, float>;
    auto* values = reinterpret_cast<std::conditional_t<kFloat, cufftComplex, cufftDoubleComplex>*>(
        batch.values);
    const auto execute = [&](cufftHandle plan) {
      if constexpr (kFloat) {
        return cufftExecC2C(plan, values, values, CUFFT_FORWARD);
      } else {
        return cufftExecZ2Z(plan, values, values, CUFFT_FORWARD);
      }
    };
    plans_.Run(kFloat ? CUFFT_C2C : CUFFT_Z2Z, {batch.points}, batch.lines, batch.side_by_side,
               execute);
  }

  CudaBackend& gpu_;
  CufftPlans plans_;
  std::map<int, TilePlan<T>> tile_plans_;
  const int shared_bytes_ = SharedBytesPerBlock();
};

class GpuFourierKernels final : public FourierKernels {
 public:
  explicit GpuFourierKernels(CudaBackend& gpu) : gpu_(gpu), plans_(gpu) {}

  void Transform(int width, int height, const float* image, float* spectrum) override {
    plans_.Run(CUFFT_R2C, {height, width}, 1, false, [&](cufftHandle plan) {
      return cufftExecR2C(plan, const_cast<float*>(image),  // It only reads them.
                          reinterpret_cast<cufftComplex*>(spectrum));
    });
  }

  void Convolve(int width, int height, const float* filter, bool correlate, float* image,
                float* scratch) override {
    Transform(width, height, image, scratch);
    const auto* factors = reinterpret_cast<const cufftComplex*>(filter);
    auto* values = reinterpret_cast<cufftComplex*>(scratch);
    ForEach(gpu_, int64_t{height} * (width / 2 + 1), [=] __device__(int64_t i) {
      values[i] = cuCmulf(values[i], correlate ? cuConjf(factors[i]) : factors[i]);
    });
    plans_.Run(CUFFT_C2R, {height, width}, 1, false,
               [&](cufftHandle plan) { return cufftExecC2R(plan, values, image); });
  }

 private:
  CudaBackend& gpu_;
  CufftPlans plans_;
};

}  // namespace

PIAZZI_GPU_KERNELS(DctKernels<float>, GpuDctKernels<float>);
PIAZZI_GPU_KERNELS(DctKernels<double>, GpuDctKernels<double>);
PIAZZI_GPU_KERNELS(FourierKernels, GpuFourierKernels);

}  // namespace piazzi::internal
