#include "base/guard.h"

#include <atomic>
#include <utility>

#include "base/cuda_driver.h"

namespace piazzi::internal {
namespace {

std::atomic<bool> cuda_in_use = false;
thread_local CurrentGpuScope* innermost = nullptr;

}  // namespace

CurrentGpuScope::CurrentGpuScope() : outer_(std::exchange(innermost, this)) {
  if (cuda_in_use) BeforeChange();
}

CurrentGpuScope::~CurrentGpuScope() {
  innermost = outer_;
  if (known_) MakeCudaContextCurrent(cuda_context_);
}

void CurrentGpuScope::BeforeChange() {
  cuda_in_use = true;
  for (auto* scope = innermost; scope != nullptr && !scope->known_; scope = scope->outer_) {
    scope->cuda_context_ = CurrentCudaContext();
    scope->known_ = true;
  }
}

}  // namespace piazzi::internal
