// The kernel that solves a batch of small fits. It holds no host code, so that NVRTC can compile
// it.
#pragma once

#include "piazzi/cuda_kernels/internal/threads.cuh"
#include "piazzi/math/internal/batch_fit.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// A thread solves one fit after another, and begins its next while its neighbours go on with
// theirs.
//
// Model::ForResiduals(data, count, x, add) calls add(index, values, row-major Jacobian) for each
// residual of a fit. A Model has kSize, and kRows values in each residual.
template <typename Model, bool kRobust, bool kBounded>
__global__ void __launch_bounds__(kWarpsPerBlock* kWarp)
    FitKernel(const __grid_constant__ Model model, const __grid_constant__ FitBatch batch) {
  constexpr int kSize = Model::kSize, kRows = Model::kRows;
  BatchFit<double, kSize> fit{};
  int64_t index = GlobalThread();
  const auto lower = [&](int k) { return batch.lower[index][k]; };
  const auto upper = [&](int k) { return batch.upper[index][k]; };
  const auto start = [&] {
    if (index >= batch.count) return;
    PIAZZI_UNROLL
    for (int k = 0; k < kSize; ++k) {
      const double x = batch.start[index][k];
      fit.candidate[k] = kBounded ? Smaller(Larger(x, lower(k)), upper(k)) : x;
    }
    fit.kind = fit.kStart;
  };
  const auto add = [&](int residual, const double* values, const double* jacobian) {
    double square = 0, factor = 1;
    PIAZZI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      (kRobust ? square : fit.candidate_cost) += values[row] * values[row];
    }
    if constexpr (kRobust) {
      const double weight =
          batch.weights.values != nullptr ? __ldg(batch.weights[index] + residual) : 1;
      fit.candidate_cost += WeighResidual(batch.rules.loss, weight, square, &factor);
      if (factor == 0) return;
    }
    PIAZZI_UNROLL
    for (int entry = 0; entry < kRows * kSize; ++entry) {
      const int row = entry / kSize, a = entry % kSize;
      const double weighted = factor * jacobian[entry];
      fit.gradient[a] += weighted * values[row];
      PIAZZI_UNROLL
      for (int b = 0; b <= a; ++b)
        fit.normal[InTriangle(a, b)] += weighted * jacobian[row * kSize + b];
    }
  };

  start();
  while (__any_sync(kWholeWarp, index < batch.count)) {
    if (index >= batch.count) continue;
    fit.candidate_cost = 0;
    PIAZZI_UNROLL
    for (double& sum : fit.gradient) sum = 0;
    PIAZZI_UNROLL
    for (double& sum : fit.normal) sum = 0;
    model.ForResiduals(batch.data[index], batch.residuals, fit.candidate, add);
    fit.candidate_cost /= 2;
    fit.Judge(kSize, batch.rules);
    if (fit.status == fit.kRunning) {
      fit.template Propose<kBounded>(kSize, lower, upper);
      continue;
    }
    PIAZZI_UNROLL
    for (int k = 0; k < kSize; ++k) batch.x[index * kSize + k] = fit.point[k];
    batch.cost[index] = fit.cost;
    batch.iterations[index] = static_cast<int32_t>(fit.iterations);
    batch.status[index] = static_cast<FitStatus>(static_cast<int>(fit.status));
    if (batch.covariances != nullptr) {
      fit.Invert(kSize, [&](int row, int column, double entry) {
        batch.covariances[(index * kSize + row) * kSize + column] = entry;
      });
    }
    index += int64_t{gridDim.x} * blockDim.x;
    start();
  }
}

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
