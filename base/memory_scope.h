#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

// Limits and measures the memory that one call uses on a back end. What others keep there is
// neither limited nor counted. Scopes nest, and an inner one never raises the limit.
class MemoryScope {
 public:
  // A `limit` of 0 is none. The call already has `own_bytes` of what is in use.
  MemoryScope(Backend& backend, int64_t limit, int64_t own_bytes = 0)
      : backend_(backend),
        others_(backend.used_bytes() - own_bytes),
        outer_limit_(backend.memory_limit_),
        outer_peak_(std::exchange(backend.peak_bytes_, backend.used_bytes())) {
    if (limit > 0 && limit < outer_limit_ - others_) backend.memory_limit_ = others_ + limit;
  }
  MemoryScope(const MemoryScope&) = delete;
  MemoryScope& operator=(const MemoryScope&) = delete;
  ~MemoryScope() {
    backend_.memory_limit_ = outer_limit_;
    backend_.peak_bytes_ = std::max(backend_.peak_bytes_, outer_peak_);
  }

  int64_t used_bytes() const { return backend_.used_bytes() - others_; }
  int64_t peak_bytes() const { return backend_.peak_bytes_ - others_; }

 private:
  Backend& backend_;
  int64_t others_, outer_limit_, outer_peak_;
};

}  // namespace piazzi::internal
