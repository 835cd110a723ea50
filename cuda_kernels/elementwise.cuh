// Loops over a range, for kernels that are a few lines of arithmetic. The bodies are device
// lambdas.
#pragma once

#include <algorithm>
#include <array>

#include "cuda_kernels/cuda_backend.cuh"
#include "piazzi/cuda_kernels/internal/reduce.cuh"

namespace piazzi::internal {

template <typename Body>
__global__ void ForEachKernel(int64_t count, Body body) {
  if (const int64_t i = GlobalThread(); i < count) body(i);
}

// Queues body(i) for each i below `count`.
template <typename Body>
void ForEach(const CudaBackend& backend, int64_t count, const Body& body) {
  backend.Launch(ForEachKernel<Body>, GridFor(count), count, body);
}

template <int N, typename Body, typename Combine>
__global__ void ReduceKernel(int64_t count, Body body, Combine combine, GridReduction reduction) {
  double values[N] = {};
#pragma unroll 4
  for (int64_t i = GlobalThread(); i < count; i += int64_t{gridDim.x} * blockDim.x) body(i, values);
  ReduceGrid(values, reduction, combine);
}

// Calls body(i, values), which folds element i into N running values, and waits for the totals.
template <int N, typename Body, typename Combine = SumOf>
std::array<double, N> Reduce(CudaBackend& backend, int64_t count, const Body& body,
                             Combine combine = {}) {
  constexpr int kThreads = 512, kItems = 4, kMaxBlocks = 528;
  static_assert(N * kMaxBlocks <= CudaBackend::kPartialDoubles);
  const int64_t blocks = std::clamp<int64_t>(DivideUp(count, kThreads * kItems), 1, kMaxBlocks);
  backend.Launch(
      ReduceKernel<N, Body, Combine>, {static_cast<unsigned>(blocks), kThreads}, count, body,
      combine,
      GridReduction{backend.partials(), backend.arrival_counter(), backend.mapped_results()});
  backend.Synchronize();
  std::array<double, N> totals;
  std::copy_n(backend.mapped_results(), N, totals.begin());
  return totals;
}

// The GPU's side of kernel families that are written once for both back ends; see HostLoops.
class GpuLoops {
 public:
  explicit GpuLoops(CudaBackend& gpu) : gpu_(gpu) {}

  template <typename Body>
  void ForEach(int64_t count, const Body& body, int64_t /*cost*/ = 1) const {
    internal::ForEach(gpu_, count, body);
  }
  template <int N, typename Body, typename Combine = SumOf>
  std::array<double, N> Reduce(int64_t count, const Body& body, Combine combine = {}) const {
    return internal::Reduce<N>(gpu_, count, body, combine);
  }

 private:
  CudaBackend& gpu_;
};

}  // namespace piazzi::internal
