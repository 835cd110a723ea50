#include "problems/tomography/operators/spill_backend.h"

#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "problems/image_files/file_ranges.h"

namespace piazzi::internal {
namespace {

// Pages of a mapped file stay with the process until memory runs short. These threads hand them
// back to the system after every few tasks, which keeps their contents.
class ReleasingThreads final : public ThreadPool {
 public:
  explicit ReleasingThreads(ThreadPool& threads) : threads_(threads) {}

  int size() const override { return threads_.size(); }
  void Start() override { threads_.Start(); }
  void For(int64_t tasks, FunctionRef<void(int64_t, int)> body) override {
    threads_.For(tasks, [&](int64_t task, int worker) {
      body(task, worker);
      if (++done_ % kTasks == 0) ReleasePages();
    });
    if (tasks > 1) ReleasePages();
  }
  void ForOrdered(int64_t tasks, FunctionRef<void(int64_t, int)> work,
                  FunctionRef<void(int64_t, int)> commit) override {
    threads_.ForOrdered(tasks, work, commit);
  }

  // With 0 bytes, it forgets the mapping.
  void Track(void* memory, int64_t bytes) {
    const std::lock_guard lock(mutex_);
    if (bytes > 0) mappings_[memory] = bytes;
    if (bytes == 0) mappings_.erase(memory);
  }

 private:
  static constexpr int kTasks = 8;
  static constexpr int64_t kMinBytes = 1 << 20;

  void ReleasePages() {
    const std::lock_guard lock(mutex_);
    for (const auto& [memory, bytes] : mappings_) {
      if (bytes >= kMinBytes) madvise(memory, bytes, MADV_DONTNEED);
    }
  }

  ThreadPool& threads_;
  std::atomic<int64_t> done_ = 0;
  std::mutex mutex_;
  std::map<void*, int64_t> mappings_;
};

class SpillBackend final : public Backend {
 public:
  explicit SpillBackend(std::unique_ptr<ReleasingThreads> threads)
      : Backend(*threads), threads_(std::move(threads)) {}
  ~SpillBackend() override { DropKernels(); }

  bool is_gpu() const override { return false; }

  void Upload(void* target, const void* host, int64_t bytes) override { Copy(target, host, bytes); }
  void Download(void* host, const void* source, int64_t bytes) override {
    Copy(host, source, bytes);
  }
  void Copy(void* target, const void* source, int64_t bytes) override {
    threads_->ForRanges(bytes, kPiece, [&](Range range) {
      std::memcpy(static_cast<char*>(target) + range.begin,
                  static_cast<const char*>(source) + range.begin, range.size());
    });
  }
  void Zero(void* target, int64_t bytes) override {
    threads_->ForRanges(bytes, kPiece, [&](Range range) {
      std::memset(static_cast<char*>(target) + range.begin, 0, range.size());
    });
  }
  void Synchronize() override {}

 private:
  static constexpr int64_t kPiece = 1 << 18;

  void* AllocateOrNull(int64_t bytes) override {
    void* memory =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *TemporaryFile(bytes), 0);
    if (memory == MAP_FAILED) return nullptr;
    threads_->Track(memory, bytes);
    return memory;
  }
  void Release(void* memory, int64_t bytes) noexcept override {
    threads_->Track(memory, 0);
    munmap(memory, bytes);
  }

  std::unique_ptr<ReleasingThreads> threads_;
};

}  // namespace

std::unique_ptr<Backend> MakeSpillBackend(ThreadPool& threads) {
  return std::make_unique<SpillBackend>(std::make_unique<ReleasingThreads>(threads));
}

}  // namespace piazzi::internal
