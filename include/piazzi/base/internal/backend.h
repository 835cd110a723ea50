// A place where arrays live and kernels run: the host, or one GPU.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "piazzi/base/gpu_info.h"
#include "piazzi/base/internal/function_ref.h"
#include "piazzi/base/internal/registry.h"
#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/base/status.h"

namespace piazzi::internal {

class Backend;

// The base of each family of kernels. A family is an abstract class that both back ends implement;
// see cpu_kernels/host_kernels.h and include/piazzi/cuda_kernels/internal/launch.cuh.
class Kernels {
 public:
  virtual ~Kernels() = default;
};

template <typename Family>
struct GpuKernelsKey {
  using Function = Family* (*)(Backend&);
};

// Work is queued in call order. On a GPU it runs later, and only calls that return data wait for
// it. Failures throw Failure. One thread at a time may use a back end, but any may free its
// arrays: a Problem keeps some between solves, and may be changed or destroyed anywhere.
class Backend {
 public:
  explicit Backend(ThreadPool& threads) : threads_(threads) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual bool is_gpu() const = 0;
  ThreadPool& threads() const { return threads_; }

  template <typename Family>
  Family& kernels() {
    if (is_gpu()) return gpu_kernels<Family>();
    return Cached<Family>([this] { return MakeHostKernels(*this, static_cast<Family*>(nullptr)); });
  }

  // For families that only the GPU has, and for the CUDA module, which links no host kernels.
  template <typename Family>
  Family& gpu_kernels() {
    return Cached<Family>([this] {
      const auto make = Find<GpuKernelsKey<Family>>(*this);
      if (make == nullptr) {
        throw Failure(Unavailable(std::string("the CUDA module lacks ") + typeid(Family).name()));
      }
      return make(*this);
    });
  }

  // Use Array rather than these two. Memory is aligned to 64 bytes, is not initialised, and may be
  // read up to kSlack bytes past its end.
  static constexpr int64_t kSlack = 128;
  void* Allocate(int64_t bytes) {
    const bool allowed = bytes <= available_bytes() && !(refuse_allocation && refuse_allocation());
    void* memory = allowed ? AllocateOrNull(bytes + kSlack) : nullptr;
    if (memory == nullptr) {
      throw Failure(Status(StatusCode::kOutOfMemory,
                           std::string("out of ") + (is_gpu() ? "GPU" : "host") + " memory: " +
                               std::to_string(bytes) + " bytes are needed on top of the " +
                               std::to_string(used_bytes()) + " in use"));
    }
    if (const int64_t used = used_bytes_ += bytes; used > peak_bytes_) peak_bytes_ = used;
    return memory;
  }
  void Free(void* memory, int64_t bytes) noexcept {
    Release(memory, bytes + kSlack);
    used_bytes_ -= bytes;
  }

  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();
  // Under the present MemoryScope.
  int64_t available_bytes() const { return memory_limit_ - used_bytes_; }
  int64_t used_bytes() const { return used_bytes_; }

  // Fault injection: an allocation fails when this returns true.
  std::function<bool()> refuse_allocation;

  // `host` may be reused, or read, as soon as the call returns.
  virtual void Upload(void* target, const void* host, int64_t bytes) = 0;
  virtual void Download(void* host, const void* source, int64_t bytes) = 0;
  virtual void Copy(void* target, const void* source, int64_t bytes) = 0;
  virtual void Zero(void* target, int64_t bytes) = 0;
  virtual void Synchronize() = 0;

 protected:
  virtual void* AllocateOrNull(int64_t bytes) = 0;
  virtual void Release(void* memory, int64_t bytes) noexcept = 0;
  virtual AnyFunction FindInModule(const char* /*name*/) const { return nullptr; }
  void set_capacity(int64_t bytes) { memory_limit_ = bytes; }
  // Families may own arrays, so a back end drops them before it takes itself apart.
  void DropKernels() { families_.clear(); }

 private:
  friend class MemoryScope;
  friend AnyFunction FindFunction(const Backend& backend, const char* name);

  template <typename Family, typename Make>
  Family& Cached(const Make& make) {
    const char* name = typeid(Family).name();
    for (const auto& [known, family] : families_) {
      if (known == name || std::strcmp(known, name) == 0) return static_cast<Family&>(*family);
    }
    std::unique_ptr<Family> family(make());
    return static_cast<Family&>(*families_.emplace_back(name, std::move(family)).second);
  }

  ThreadPool& threads_;
  std::vector<std::pair<const char*, std::unique_ptr<Kernels>>> families_;
  int64_t memory_limit_ = kUnlimited, peak_bytes_ = 0;
  std::atomic<int64_t> used_bytes_ = 0;
};

// A buffer of the pinned ring, lent to one thread, with a transfer stream to empty it.
class StagingBuffer {
 public:
  static constexpr int64_t kBytes = int64_t{2} << 20;

  virtual std::byte* data() = 0;
  // Queues a copy of part of the buffer.
  virtual void Send(void* target, int64_t offset, int64_t bytes) = 0;
  // Queues a copy of `bytes` of pinned memory (data(), or the caller's) to a scratch buffer on the
  // GPU, and lets `unpack` queue kernels that read it on `stream`.
  virtual void SendAndUnpack(const void* pinned, int64_t bytes,
                             FunctionRef<void(const std::byte* on_gpu, void* stream)> unpack) = 0;

 protected:
  ~StagingBuffer() = default;
};

class GpuBackend : public Backend {
 public:
  using Backend::Backend;

  bool is_gpu() const final { return true; }
  virtual const GpuInfo& info() const = 0;
  virtual void* stream() const = 0;  // A cudaStream_t.
  // Makes this GPU the calling thread's current one.
  virtual void Activate() = 0;

  // Transfers run on streams of their own, beside kernels. After ForkTransfers() they follow the
  // work queued so far, and after JoinTransfers() later work follows them.
  virtual void ForkTransfers() = 0;
  virtual void JoinTransfers() = 0;
  // Between those two, any number of threads may call WithStagingBuffer at once.
  virtual void WithStagingBuffer(FunctionRef<void(StagingBuffer&)> fill_and_send) = 0;
  virtual void Transfer(void* target, const void* host, int64_t bytes) = 0;

  // Pinning takes about 0.45 s per GiB, so it pays only for memory that travels many times.
  virtual std::shared_ptr<std::byte> AllocatePinned(int64_t bytes) = 0;

  // Host memory that kernels write to directly; read it after Synchronize().
  static constexpr int kMappedDoubles = 512;
  virtual double* mapped_results() = 0;
  // Device memory for the partial results of one kernel at a time. The counter is 0 between
  // kernels.
  static constexpr int kPartialDoubles = 1 << 14;
  virtual double* partials() = 0;
  virtual unsigned* arrival_counter() = 0;
};

std::unique_ptr<Backend> MakeHostBackend(ThreadPool& threads);

// The one function that the CUDA module exports. `stream` may be null.
using OpenGpuFunction = GpuBackend* (*)(ThreadPool& threads, int index, void* stream);
inline constexpr char kOpenGpuSymbol[] = "PiazziOpenGpu";

}  // namespace piazzi::internal
