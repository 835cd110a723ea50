#pragma once

#include <cufft.h>

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "base/array.h"
#include "cuda_kernels/cuda_backend.cuh"

namespace piazzi::internal {

inline void CheckFourier(cufftResult result) {
  if (result == CUFFT_SUCCESS) return;
  throw Failure(
      Status(result == CUFFT_ALLOC_FAILED ? StatusCode::kOutOfMemory : StatusCode::kDeviceFailure,
             "cuFFT failed with status " + std::to_string(result)));
}

// Keeps cuFFT's plans, which take milliseconds to make. Their work areas are our own arrays.
class CufftPlans {
 public:
  explicit CufftPlans(CudaBackend& gpu) : gpu_(gpu) {}

  // Calls execute(plan) for `count` transforms of this shape.
  template <typename Execute>
  void Run(cufftType type, std::vector<long long> shape, int count, bool side_by_side,
           const Execute& execute) {
    constexpr size_t kMaxPlans = 32;
    const Key key{type, shape, count, side_by_side};
    if (plans_.count(key) == 0) {
      if (plans_.size() >= kMaxPlans) {
        gpu_.Synchronize();
        plans_.clear();
      }
      auto plan = std::make_unique<Plan>();
      long long* layout = side_by_side ? shape.data() : nullptr;
      CheckFourier(cufftSetAutoAllocation(plan->handle, 0));
      CheckFourier(cufftMakePlanMany64(plan->handle, shape.size(), shape.data(), layout, count, 1,
                                       layout, count, 1, type, count, &plan->bytes));
      CheckFourier(cufftSetStream(plan->handle, gpu_.cuda_stream()));
      plans_[key] = std::move(plan);
    }
    const Plan& plan = *plans_[key];
    Array<std::byte> work(gpu_, plan.bytes);
    if (!work.empty()) CheckFourier(cufftSetWorkArea(plan.handle, work.data()));
    CheckFourier(execute(plan.handle));
  }

 private:
  struct Plan {
    Plan() { CheckFourier(cufftCreate(&handle)); }
    Plan(const Plan&) = delete;
    Plan& operator=(const Plan&) = delete;
    ~Plan() { cufftDestroy(handle); }

    cufftHandle handle = 0;
    size_t bytes = 0;
  };
  using Key = std::tuple<cufftType, std::vector<long long>, int, bool>;

  CudaBackend& gpu_;
  std::map<Key, std::unique_ptr<Plan>> plans_;
};

}  // namespace piazzi::internal
