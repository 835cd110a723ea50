#include <type_traits>
#include <utility>

#include "base/array.h"
#include "base/launch_shapes.h"
#include "cuda_kernels/elementwise.cuh"
#include "cuda_kernels/shared_memory.cuh"
#include "kernels/imaging/imaging_kernels.h"
#include "math/total_variation.h"

namespace piazzi::internal {
namespace {

template <typename Step>
struct Summed {
  Step step;
  __device__ void operator()(int64_t i, double* sum) const { *sum += step(i); }
};

template <typename Step>
double Visit(CudaBackend& gpu, int64_t count, const Step& step) {
  if constexpr (std::is_void_v<std::invoke_result_t<Step, int64_t>>) {
    ForEach(gpu, count, step);
    return 0;
  } else {
    return Reduce<1>(gpu, count, Summed<Step>{step})[0];
  }
}

template <typename Step>
struct WithNeighbours {
  Shape shape;
  Step step;
  PIAZZI_HD auto operator()(int64_t i) const {
    const auto line = static_cast<unsigned>(i / shape.size[2]);
    return step(i, shape.Around(line / shape.size[1], line % shape.size[1],
                                i - int64_t{line} * shape.size[2]));
  }
};

constexpr int kTileLines = 8;

// A tile passes through shared memory, so that both its loads and its stores are coalesced.
__global__ void PermuteKernel(Permutation permutation, int near_size, int near_tiles, int tiles,
                              const float* __restrict__ source, float* __restrict__ target) {
  __shared__ float tile[kWarp][kWarp + 1];
  const int far = blockIdx.x / tiles, length = permutation.shape.size[2];
  const int first_near = blockIdx.x % tiles % near_tiles * kWarp;
  const int first = blockIdx.x % tiles / near_tiles * kWarp;
  const bool contiguous = permutation.stride[2] * permutation.stride[2] == 1;
  const int lane = threadIdx.x;
#pragma unroll
  for (int k = 0; k < kWarp; k += kTileLines) {
    const int line = k + threadIdx.y, near = contiguous ? line : lane, c = contiguous ? lane : line;
    if (first_near + near < near_size && first + c < length) {
      tile[near][c] = source[permutation.Source(far, first_near + near, first + c)];
    }
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kWarp; k += kTileLines) {
    const int near = k + threadIdx.y;
    if (first_near + near < near_size && first + lane < length) {
      target[permutation.Target(far, first_near + near, first + lane)] = tile[near][lane];
    }
  }
}

constexpr int kTvWidth = 64, kTvLines = 8;

// Both halves of an iteration in one pass: 20 bytes read and 16 written for each voxel. A block
// marches its tile through `depth` planes. Its last line only supplies neighbours.
__global__ void __launch_bounds__(kTvWidth* kTvLines, ResidentBlocks(kTvWidth* kTvLines, 3))
    DenoiseKernel(Shape shape, int depth, TvIteration iteration, const float* __restrict__ noisy,
                  TvState state, TvState next) {
  __shared__ float planes[2][kTvLines][kTvWidth + 1];
  const int x = threadIdx.x, y = threadIdx.y;
  const int c = blockIdx.x * kTvWidth + x, b = blockIdx.y * (kTvLines - 1) + y;
  const int first = blockIdx.z * depth, end = min(first + depth, shape.size[0]);
  const bool inside = b < shape.size[1] && c < shape.size[2], owns = inside && y + 1 < kTvLines;
  const auto extrapolate = [&](int a, int at, float& image) {
    const int64_t i = shape.Index(a, b, at);
    image = iteration.Primal(noisy, state, i, shape.Around(a, b, at));
    return iteration.Extrapolate(image, state.image[i]);
  };

  float image = 0, here = inside ? extrapolate(first, c, image) : 0;
  for (int a = first; a < end; ++a) {
    auto& plane = planes[a % 2];
    float next_image = 0, unused = 0;
    const float above = inside && a + 1 < shape.size[0] ? extrapolate(a + 1, c, next_image) : here;
    plane[y][x] = here;
    if (owns && x + 1 == kTvWidth && c + 1 < shape.size[2]) {
      plane[y][kTvWidth] = extrapolate(a, c + 1, unused);
    }
    __syncthreads();
    if (owns) {
      const float differences[] = {above - here, b + 1 < shape.size[1] ? plane[y + 1][x] - here : 0,
                                   c + 1 < shape.size[2] ? plane[y][x + 1] - here : 0};
      const int64_t i = shape.Index(a, b, c);
      iteration.Ascend(state, i, differences, next);
      next.image[i] = image;
    }
    here = above;
    image = next_image;
  }
}

// A block sums one view.
__global__ void SumMotionKernel(DetectorMotion motion, const float* values, bool squares,
                                double* sums) {
  double totals[kDetectorMotions] = {};
  const int rows = motion.shape.size[2];
  for (int pixel = threadIdx.x; pixel < motion.shape.size[1] * rows; pixel += blockDim.x) {
    motion.Accumulate(blockIdx.x, pixel / rows, pixel % rows, values, squares, totals);
  }
  ReduceBlock(totals);
  if (threadIdx.x != 0) return;
  for (int k = 0; k < kDetectorMotions; ++k) sums[blockIdx.x * kDetectorMotions + k] = totals[k];
}

class GpuImagingKernels final : public ImagingKernels {
 public:
  explicit GpuImagingKernels(CudaBackend& gpu) : gpu_(gpu) {}

  double ForEachElement(int64_t count, const PointStep& any) override {
    return std::visit([&](const auto& step) { return Visit(gpu_, count, step); }, any);
  }

  double ForEachStencil(const Shape& shape, const StencilStep& any) override {
    return std::visit(
        [&](auto step) {
          return Visit(gpu_, shape.count(), WithNeighbours<decltype(step)>{shape, step});
        },
        any);
  }

  void Permute(const Permutation& permutation, const float* source, float* target) override {
    const int* size = permutation.shape.size;
    const int near = permutation.near_axis(), near_tiles = DivideUp(size[near], kWarp);
    const int tiles = near_tiles * DivideUp(size[2], kWarp);
    gpu_.Launch(PermuteKernel, {dim3(tiles * size[1 - near]), dim3(kWarp, kTileLines)}, permutation,
                size[near], near_tiles, tiles, source, target);
  }

  void Denoise(const Shape& given, float weight, int iterations, const float* noisy,
               float* denoised) override {
    const Shape shape = given.size[2] == 1 ? Shape{{1, given.size[0], given.size[1]}} : given;
    const int64_t count = shape.count(), bytes = count * sizeof(float);
    Array<float> scratch(gpu_, kDenoiseScratchImages * count);
    const auto image = [&](int k) { return scratch.data() + k * count; };
    TvState state{denoised, {image(0), image(1), image(2)}};
    TvState next{image(6), {image(3), image(4), image(5)}};
    if (iterations % 2 != 0) std::swap(state.image, next.image);
    gpu_.Zero(scratch.data(), 3 * bytes);
    gpu_.Copy(state.image, noisy, bytes);
    LaunchTuned(gpu_, "tv", {"32", "16", "64", "128"}, [&](int choice) {
      constexpr int kDepths[] = {32, 16, 64, 128};
      const dim3 blocks(DivideUp(shape.size[2], kTvWidth), DivideUp(shape.size[1], kTvLines - 1),
                        DivideUp(shape.size[0], kDepths[choice]));
      TvIteration iteration(weight);
      for (int k = 0; k < iterations; ++k, iteration.Advance(), std::swap(state, next)) {
        gpu_.Launch(DenoiseKernel, {blocks, dim3(kTvWidth, kTvLines)}, shape, kDepths[choice],
                    iteration, noisy, state, next);
      }
    });
  }

  void AddMotion(const DetectorMotion& motion, const float* amounts, float* images) override {
    ForEach(gpu_, motion.shape.count(), [=] __device__(int64_t i) {
      const int columns = motion.shape.size[1], rows = motion.shape.size[2];
      images[i] += motion.Change(i / rows / columns, i / rows % columns, i % rows, amounts);
    });
  }

  void SumMotion(const DetectorMotion& motion, const float* values, bool squares,
                 double* sums) override {
    gpu_.Launch(SumMotionKernel, {dim3(motion.shape.size[0]), dim3(512)}, motion, values, squares,
                sums);
  }

 private:
  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_GPU_KERNELS(ImagingKernels, GpuImagingKernels);

}  // namespace piazzi::internal
