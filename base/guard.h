// The boundary between internal code, which may throw Failure, and public calls, which do not.
#pragma once

#include <new>

#include "piazzi/base/status.h"

namespace piazzi::internal {

inline void ThrowIfError(const Status& status) {
  if (!status.ok()) throw Failure(status);
}

// At its end, the thread has again the current GPU that it had at its start.
class CurrentGpuScope {
 public:
  CurrentGpuScope();
  CurrentGpuScope(const CurrentGpuScope&) = delete;
  CurrentGpuScope& operator=(const CurrentGpuScope&) = delete;
  ~CurrentGpuScope();

  // Comes before a thread first changes its GPU. Until some thread does, scopes leave CUDA alone.
  static void BeforeChange();

 private:
  CurrentGpuScope* outer_;
  bool known_ = false;
  void* cuda_context_ = nullptr;
};

// Runs `body`, which returns a Status or a Result. Exceptions from users' code pass through.
template <typename Body>
auto Guard(Body&& body) -> decltype(body()) {
  const CurrentGpuScope scope;
  try {
    return body();
  } catch (const Failure& failure) {
    return failure.status();
  } catch (const std::bad_alloc&) {
    return Status(StatusCode::kOutOfMemory, "out of host memory");
  }
}

}  // namespace piazzi::internal
