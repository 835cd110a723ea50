// Opens a GPU: its streams, its memory pool, and the pinned ring that all large transfers use.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/cuda_driver.h"
#include "base/launch_shapes.h"
#include "cuda_kernels/cuda_backend.cuh"
#include "cuda_kernels/shared_memory.cuh"

namespace piazzi::internal {
namespace {

constexpr int kRingBuffers = 32;
// One copies while the other unpacks. With more, copies share the bus and lose a tenth of its
// speed.
constexpr int kTransferStreams = 2;
// Smaller transfers are left to the driver, which copies them through buffers of its own.
constexpr int64_t kMinRingBytes = 128 << 10;
// The pool holds this much from the start, so that small solves never wait for the driver.
constexpr int64_t kPoolReserveBytes = int64_t{128} << 20;

std::vector<void (*)(CudaBackend&)>& Preparations() {
  static std::vector<void (*)(CudaBackend&)> preparations;
  return preparations;
}

// Makes a context current for a while. Arrays are freed, and back ends end, outside public calls.
class ScopedContext {
 public:
  explicit ScopedContext(void* context) { MakeCudaContextCurrent(context); }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext() { MakeCudaContextCurrent(before_); }

 private:
  void* before_ = CurrentCudaContext();
};

// Owns a CUDA handle or allocation.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

Owned<cudaStream_t> MakeStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return {stream, cudaStreamDestroy};
}

Owned<cudaEvent_t> MakeEvent() {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  return {event, cudaEventDestroy};
}

std::shared_ptr<std::byte> MakePinned(int64_t bytes) {
  std::byte* memory = nullptr;
  Check(cudaMallocHost(&memory, bytes), "pinning host memory");
  return {memory, [context = CurrentCudaContext()](std::byte* pinned) {
            const ScopedContext scope(context);
            cudaFreeHost(pinned);
          }};
}

std::shared_ptr<std::byte> MakeZeroed(int64_t bytes) {
  std::byte* memory = nullptr;
  Check(cudaMalloc(&memory, bytes), "allocating GPU memory");
  std::shared_ptr<std::byte> owned(memory, cudaFree);
  Check(cudaMemset(memory, 0, bytes), "clearing GPU memory");
  return owned;
}

struct TransferStream {
  Owned<cudaStream_t> stream = MakeStream();
  Owned<cudaEvent_t> joined = MakeEvent();
  std::shared_ptr<std::byte> scratch = MakeZeroed(StagingBuffer::kBytes);
  std::mutex scratch_mutex;
  std::atomic<bool> used = false;  // Since the last fork.
};

class RingBuffer final : public StagingBuffer {
 public:
  std::byte* data() override { return buffer; }

  void Send(void* target, int64_t offset, int64_t bytes) override {
    Check(cudaMemcpyAsync(target, buffer + offset, bytes, cudaMemcpyHostToDevice, stream()),
          "copying to the GPU");
  }

  void SendAndUnpack(const void* pinned, int64_t bytes,
                     FunctionRef<void(const std::byte*, void*)> unpack) override {
    const std::lock_guard lock(lane->scratch_mutex);
    Check(cudaMemcpyAsync(lane->scratch.get(), pinned, bytes, cudaMemcpyHostToDevice, stream()),
          "copying to the GPU");
    unpack(lane->scratch.get(), stream());
  }

  cudaStream_t stream() const { return lane->stream.get(); }

  std::byte* buffer = nullptr;
  TransferStream* lane = nullptr;
  Owned<cudaEvent_t> emptied = MakeEvent();
  std::mutex mutex;
};

GpuInfo Describe(int index) {
  cudaDeviceProp properties;
  Check(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
  GpuInfo info;
  info.name = properties.name;
  info.compute_capability = 10 * properties.major + properties.minor;
  const auto read = [&](int& value, cudaDeviceAttr attribute) {
    Check(cudaDeviceGetAttribute(&value, attribute, index), "reading the GPU's properties");
  };
  read(info.multiprocessors, cudaDevAttrMultiProcessorCount);
  read(info.fp64_slowdown, cudaDevAttrSingleToDoublePrecisionPerfRatio);
  info.shared_bytes_per_block = SharedBytesPerBlock();
  return info;
}

class Gpu final : public CudaBackend {
 public:
  Gpu(ThreadPool& threads, int index, cudaStream_t stream)
      : CudaBackend(threads),
        index_(index),
        info_(Describe(index)),
        stream_(stream != nullptr ? Owned<cudaStream_t>(stream, [](cudaStream_t) {})
                                  : MakeStream()) {
    for (int i = 0; i < kRingBuffers; ++i) {
      ring_buffers_[i].buffer = ring_.get() + i * StagingBuffer::kBytes;
      ring_buffers_[i].lane = &lanes_[i % kTransferStreams];
    }
    MakePool();
    Check(cudaDeviceSynchronize(), "opening the GPU");
    for (const auto prepare : Preparations()) prepare(*this);
    Synchronize();
    size_t free = 0, total = 0;
    Check(cudaMemGetInfo(&free, &total), "reading the GPU's free memory");
    info_.free_bytes = static_cast<int64_t>(free);
    info_.total_bytes = static_cast<int64_t>(total);
    set_capacity(info_.free_bytes);
  }

  ~Gpu() override {
    ending_.emplace(context_);
    DropKernels();
    cudaDeviceSynchronize();
  }

  const GpuInfo& info() const override { return info_; }
  // A callback may have made another GPU current.
  void* stream() const override {
    MakeCudaContextCurrent(context_);
    return stream_.get();
  }
  void Activate() override { MakeCudaContextCurrent(context_); }
  double* mapped_results() override { return reinterpret_cast<double*>(mapped_results_.get()); }
  double* partials() override { return reinterpret_cast<double*>(partials_.get()); }
  unsigned* arrival_counter() override {
    return reinterpret_cast<unsigned*>(partials() + kPartialDoubles);
  }
  std::shared_ptr<std::byte> AllocatePinned(int64_t bytes) override { return MakePinned(bytes); }

  void Upload(void* target, const void* host, int64_t bytes) override {
    if (bytes < kMinRingBytes) {
      Check(cudaMemcpyAsync(target, host, bytes, cudaMemcpyHostToDevice, cuda_stream()),
            "copying to the GPU");
      if (IsPinned(host)) Synchronize();
      return;
    }
    ForkTransfers();
    Transfer(target, host, bytes);
    JoinTransfers();
  }

  // The driver moves pageable memory at a sixth of the bus's speed. Here every thread copies pieces
  // into the ring while earlier pieces travel.
  void Transfer(void* target, const void* host, int64_t bytes) override {
    if (IsPinned(host)) {
      Borrow([&](RingBuffer& staging) {
        Check(cudaMemcpyAsync(target, host, bytes, cudaMemcpyHostToDevice, staging.stream()),
              "copying to the GPU");
        Check(cudaStreamSynchronize(staging.stream()), "copying to the GPU");
      });
      return;
    }
    threads().ForRanges(bytes, PieceBytes(bytes), [&](Range piece) {
      Borrow([&](RingBuffer& staging) {
        std::memcpy(staging.buffer, static_cast<const char*>(host) + piece.begin, piece.size());
        staging.Send(static_cast<char*>(target) + piece.begin, 0, piece.size());
      });
    });
  }

  void Download(void* host, const void* source, int64_t bytes) override {
    if (bytes < kMinRingBytes || IsPinned(host)) {
      Check(cudaMemcpyAsync(host, source, bytes, cudaMemcpyDeviceToHost, cuda_stream()),
            "copying from the GPU");
      Synchronize();
      return;
    }
    ForkTransfers();
    threads().ForRanges(bytes, PieceBytes(bytes), [&](Range piece) {
      Borrow([&](RingBuffer& staging) {
        Check(cudaMemcpyAsync(staging.buffer, static_cast<const char*>(source) + piece.begin,
                              piece.size(), cudaMemcpyDeviceToHost, staging.stream()),
              "copying from the GPU");
        Check(cudaEventRecord(staging.emptied.get(), staging.stream()), "copying from the GPU");
        Check(cudaEventSynchronize(staging.emptied.get()), "copying from the GPU");
        std::memcpy(static_cast<char*>(host) + piece.begin, staging.buffer, piece.size());
      });
    });
  }

  void Copy(void* target, const void* source, int64_t bytes) override {
    Check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice, cuda_stream()),
          "copying on the GPU");
  }
  void Zero(void* target, int64_t bytes) override {
    Check(cudaMemsetAsync(target, 0, bytes, cuda_stream()), "clearing GPU memory");
  }
  void Synchronize() override { Check(cudaStreamSynchronize(cuda_stream()), "running kernels"); }

  void ForkTransfers() override {
    JoinTransfers();
    Check(cudaEventRecord(forked_.get(), cuda_stream()), "ordering transfers");
  }
  void JoinTransfers() override {
    for (TransferStream& lane : lanes_) {
      if (!lane.used.exchange(false)) continue;
      Check(cudaEventRecord(lane.joined.get(), lane.stream.get()), "ordering transfers");
      Check(cudaStreamWaitEvent(cuda_stream(), lane.joined.get()), "ordering transfers");
    }
  }
  void WithStagingBuffer(FunctionRef<void(StagingBuffer&)> fill_and_send) override {
    Borrow(fill_and_send);
  }

 private:
  void* AllocateOrNull(int64_t bytes) override {
    void* memory = nullptr;
    const cudaError_t error = cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), cuda_stream());
    if (error != cudaErrorMemoryAllocation) Check(error, "allocating GPU memory");
    cudaGetLastError();
    return error == cudaSuccess ? memory : nullptr;
  }

  void Release(void* memory, int64_t /*bytes*/) noexcept override {
    const ScopedContext scope(context_);
    // After a failure, transfers into this memory may never have been joined.
    for (TransferStream& lane : lanes_) {
      if (lane.used) cudaStreamSynchronize(lane.stream.get());
    }
    cudaFreeAsync(memory, cuda_stream());
  }

  AnyFunction FindInModule(const char* name) const override { return FindFunction(name); }

  // Freed memory stays in the pool, for the next solve, until the Context ends.
  void MakePool() {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, index_};
    cudaMemPool_t pool = nullptr;
    Check(cudaMemPoolCreate(&pool, &properties), "creating a memory pool");
    pool_ = {pool, cudaMemPoolDestroy};
    uint64_t keep = UINT64_MAX;
    Check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep),
          "creating a memory pool");
    if (void* reserve = AllocateOrNull(kPoolReserveBytes)) Release(reserve, kPoolReserveBytes);
  }

  static bool IsPinned(const void* host) {
    cudaPointerAttributes attributes;
    Check(cudaPointerGetAttributes(&attributes, host), "inspecting host memory");
    return attributes.type == cudaMemoryTypeHost;
  }

  // Small transfers are cut finer, so that they too use several threads.
  int64_t PieceBytes(int64_t bytes) const {
    return std::clamp(RoundUp(bytes / threads().size(), 4096), 2 * kMinRingBytes,
                      StagingBuffer::kBytes);
  }

  void Borrow(FunctionRef<void(RingBuffer&)> use) {
    Activate();
    RingBuffer& staging = ring_buffers_[next_buffer_++ % kRingBuffers];
    const std::lock_guard lock(staging.mutex);
    Check(cudaEventSynchronize(staging.emptied.get()), "waiting for a transfer");
    Check(cudaStreamWaitEvent(staging.stream(), forked_.get()), "ordering transfers");
    staging.lane->used = true;
    use(staging);
    Check(cudaEventRecord(staging.emptied.get(), staging.stream()), "ordering transfers");
  }

  std::optional<ScopedContext> ending_;  // Outlives the members below.
  void* context_ = CurrentCudaContext();
  int index_;
  GpuInfo info_;
  Owned<cudaStream_t> stream_;
  Owned<cudaMemPool_t> pool_;
  Owned<cudaEvent_t> forked_ = MakeEvent();
  std::shared_ptr<std::byte> ring_ = MakePinned(kRingBuffers * StagingBuffer::kBytes);
  std::shared_ptr<std::byte> mapped_results_ = MakePinned(kMappedDoubles * sizeof(double));
  std::shared_ptr<std::byte> partials_ = MakeZeroed((kPartialDoubles + 1) * sizeof(double));
  std::array<TransferStream, kTransferStreams> lanes_;
  std::array<RingBuffer, kRingBuffers> ring_buffers_;
  std::atomic<unsigned> next_buffer_ = 0;
};

}  // namespace

PIAZZI_GPU_KERNELS(LaunchShapes, LaunchShapes);

bool PrepareOnOpening(void (*prepare)(CudaBackend&)) {
  Preparations().push_back(prepare);
  return true;
}

void LoadKernelsBeside(const void* any_kernel) {
  // Drivers before CUDA 12.4 cannot list the kernels of a module.
  const auto call = [](const char* name, auto... arguments) {
    const auto function = DriverFunction<decltype(arguments)...>(name);
    return function != nullptr && function(arguments...) == 0;
  };
  cudaFunction_t anchor = nullptr;
  if (const cudaError_t error = cudaGetFuncBySymbol(&anchor, any_kernel); error != cudaSuccess) {
    cudaGetLastError();
    throw Failure(Unavailable(std::string("this build has no code that the GPU and its driver ") +
                              "can run: " + cudaGetErrorString(error)));
  }
  void* module = nullptr;
  unsigned count = 0;
  if (!call("cuFuncGetModule", &module, anchor)) return;
  if (!call("cuModuleGetFunctionCount", &count, module)) return;
  std::vector<void*> kernels(count);
  if (!call("cuModuleEnumerateFunctions", kernels.data(), count, module)) return;
  for (void* kernel : kernels) call("cuFuncLoad", kernel);
}

extern "C" __attribute__((visibility("default"))) GpuBackend* PiazziOpenGpu(ThreadPool& threads,
                                                                            int index,
                                                                            void* stream) {
  if (const cudaError_t error = cudaInitDevice(index, 0, 0); error != cudaSuccess) {
    cudaGetLastError();
    throw Failure(Unavailable("GPU " + std::to_string(index) +
                              " cannot be used: " + cudaGetErrorString(error)));
  }
  int device = 0;
  void* context = nullptr;
  DriverFunction<int*, int>("cuDeviceGet")(&device, index);
  DriverFunction<void**, int>("cuDevicePrimaryCtxRetain")(&context, device);
  const ScopedContext scope(context);
  return new Gpu(threads, index, static_cast<cudaStream_t>(stream));
}

}  // namespace piazzi::internal
