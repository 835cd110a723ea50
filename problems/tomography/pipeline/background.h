// What lets reading, solving and writing overlap.
#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "base/workers.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

// Runs `work` on a thread of its own if the pool has several and one can be started, and else when
// its result is asked for.
template <typename Work>
auto InBackground(const ThreadPool& threads, Work work) {
  const ScopedSignalBlock quiet;
  return std::async(
      threads.size() > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred,
      std::move(work));
}

// Host memory for blocks on their way to or from a device, which is lent again and again. For a GPU
// the first buffers are pinned.
class BufferPool {
 public:
  std::shared_ptr<std::byte> Take(Backend& device, int64_t bytes) {
    constexpr int64_t kMaxPinnedBytes = 512 << 20;
    const std::lock_guard lock(mutex_);
    for (auto buffer = buffers_.begin(); buffer != buffers_.end(); ++buffer) {
      if (buffer->memory.use_count() > 1) continue;
      if (buffer->bytes >= bytes) return buffer->memory;
      pinned_bytes_ -= buffer->pinned ? buffer->bytes : 0;
      buffers_.erase(buffer);
      break;
    }
    Buffer& buffer = buffers_.emplace_back(
        Buffer{nullptr, bytes, device.is_gpu() && pinned_bytes_ + bytes <= kMaxPinnedBytes});
    if (buffer.pinned) {
      auto& gpu = static_cast<GpuBackend&>(device);
      gpu.Activate();
      pinned_bytes_ += bytes;
      return buffer.memory = gpu.AllocatePinned(bytes);
    }
    return buffer.memory = {new std::byte[bytes], std::default_delete<std::byte[]>()};
  }

 private:
  struct Buffer {
    std::shared_ptr<std::byte> memory;
    int64_t bytes;
    bool pinned;
  };

  std::mutex mutex_;
  std::vector<Buffer> buffers_;
  int64_t pinned_bytes_ = 0;
};

}  // namespace piazzi::internal
