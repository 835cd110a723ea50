#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "base/control_groups.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = int64_t{2} << 20;

class HostBackend final : public Backend {
 public:
  explicit HostBackend(ThreadPool& threads) : Backend(threads) {
    set_capacity(OwnGroupLimits().memory_bytes);
  }
  ~HostBackend() override { DropKernels(); }

  bool is_gpu() const override { return false; }

  void Upload(void* target, const void* host, int64_t bytes) override { Copy(target, host, bytes); }
  void Download(void* host, const void* source, int64_t bytes) override {
    Copy(host, source, bytes);
  }
  void Copy(void* target, const void* source, int64_t bytes) override {
    threads().ForRanges(bytes, kHugePage, [&](Range range) {
      std::memcpy(static_cast<char*>(target) + range.begin,
                  static_cast<const char*>(source) + range.begin, range.size());
    });
  }
  void Zero(void* target, int64_t bytes) override {
    threads().ForRanges(bytes, kHugePage, [&](Range range) {
      std::memset(static_cast<char*>(target) + range.begin, 0, range.size());
    });
  }
  void Synchronize() override {}

 private:
  // Large arrays get huge pages: first touching 4 KiB pages costs as much as one linearisation.
  void* AllocateOrNull(int64_t bytes) override {
    void* memory = nullptr;
    const bool large = bytes >= kHugePage;
    if (posix_memalign(&memory, large ? kHugePage : kCacheLine, bytes) != 0) return nullptr;
    if (large) madvise(memory, bytes, MADV_HUGEPAGE);
    std::memset(static_cast<char*>(memory) + bytes - kSlack, 0, kSlack);
    return memory;
  }
  void Release(void* memory, int64_t /*bytes*/) noexcept override { std::free(memory); }
};

}  // namespace

std::unique_ptr<Backend> MakeHostBackend(ThreadPool& threads) {
  return std::make_unique<HostBackend>(threads);
}

}  // namespace piazzi::internal
