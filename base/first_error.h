#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/base/status.h"

namespace piazzi::internal {

// Like ThreadPool::ForRanges. Of several Failures it throws that of the first range, as a serial
// loop would, so that a message does not depend on the threads.
template <typename Body>
void ForRangesToFirstError(ThreadPool& threads, int64_t count, int64_t grain, const Body& body) {
  std::mutex mutex;
  std::optional<Status> error;
  int64_t first = count;
  try {
    // Ranges start in ascending order, and those that have started run to their end.
    threads.ForRanges(count, grain, [&](Range range) {
      try {
        body(range);
      } catch (const Failure& failure) {
        const std::lock_guard lock(mutex);
        if (range.begin < first) error = failure.status();
        if (range.begin < first) first = range.begin;
        throw;
      }
    });
  } catch (const Failure&) {
    throw Failure(*error);
  }
}

}  // namespace piazzi::internal
