#include "piazzi/cpu_kernels/block_diagonal_kernels.h"
#include "piazzi/cuda_kernels/cuda_backend.cuh"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

// A thread inverts a block. Its chain of dependent steps runs in shared memory, if there is any.
__global__ void InvertKernel(BlockRun run, double damping, const double* scale, double* values,
                             bool staged) {
  extern __shared__ double stage[];
  const int entries = run.size * run.size;
  const int64_t first = int64_t{blockIdx.x} * kWarp;
  const auto count = static_cast<int>(min(int64_t{kWarp}, run.count - first));
  const auto lane = static_cast<int>(threadIdx.x);
  double* blocks = values + run.first_value + first * entries;
  for (int k = lane; staged && k < count * entries; k += kWarp) stage[k] = blocks[k];
  __syncwarp();
  if (lane < count) {
    double* block = (staged ? stage : blocks) + lane * entries;
    const double* diagonal = scale + run.first_row + (first + lane) * run.size;
    for (int k = 0; k < run.size; ++k) block[k * (run.size + 1)] += damping * diagonal[k];
    InvertSymmetric(run.size, block);
  }
  __syncwarp();
  for (int k = lane; staged && k < count * entries; k += kWarp) blocks[k] = stage[k];
}

class GpuBlockDiagonalKernels final : public BlockDiagonalKernels {
 public:
  explicit GpuBlockDiagonalKernels(CudaBackend& gpu) : gpu_(gpu) {}

  void Invert(const BlockRun& run, double damping, const double* scale, double* values) override {
    constexpr int kLargestStaged = 12;
    const bool staged = run.size <= kLargestStaged;
    Grid grid = GridFor(run.count, kWarp);
    grid.shared_bytes = staged ? sizeof(double) * kWarp * run.size * run.size : 0;
    gpu_.Launch(InvertKernel, grid, run, damping, scale, values, staged);
  }

 private:
  CudaBackend& gpu_;
};

}  // namespace

PIAZZI_PRELOAD_KERNELS()
PIAZZI_GPU_KERNELS(BlockDiagonalKernels, GpuBlockDiagonalKernels);

}  // namespace piazzi::internal
