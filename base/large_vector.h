// Large arrays in host memory. First touching 4 KiB pages costs more than filling them, so these
// ask for huge ones.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

namespace piazzi::internal {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// For the huge pages that lie wholly within the memory.
inline void AdviseHugePages(void* memory, size_t bytes) {
  const size_t lead = -reinterpret_cast<uintptr_t>(memory) % kHugePageBytes;
  if (bytes < lead + kHugePageBytes) return;
  madvise(static_cast<char*>(memory) + lead, (bytes - lead) / kHugePageBytes * kHugePageBytes,
          MADV_HUGEPAGE);
}

// For a vector whose type is not ours to choose.
template <typename T>
void ReserveLarge(std::vector<T>& vector, size_t count) {
  vector.reserve(count);
  AdviseHugePages(vector.data(), vector.capacity() * sizeof(T));
}

template <typename T>
struct LargeAllocator {
  using value_type = T;

  LargeAllocator() = default;
  template <typename U>
  explicit LargeAllocator(const LargeAllocator<U>& /*other*/) {}

  T* allocate(size_t count) {
    if (count * sizeof(T) < kHugePageBytes) return std::allocator<T>().allocate(count);
    void* memory = ::operator new (count * sizeof(T), std::align_val_t{kHugePageBytes});
    AdviseHugePages(memory, count * sizeof(T));
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, size_t count) {
    if (count * sizeof(T) < kHugePageBytes) return std::allocator<T>().deallocate(memory, count);
    ::operator delete (memory, std::align_val_t{kHugePageBytes});
  }

  bool operator==(const LargeAllocator& /*other*/) const { return true; }
  bool operator!=(const LargeAllocator& /*other*/) const { return false; }
};

template <typename T>
struct UninitializedAllocator : LargeAllocator<T> {
  UninitializedAllocator() = default;
  template <typename U>
  explicit UninitializedAllocator(const UninitializedAllocator<U>& /*other*/) {}

  template <typename U>
  void construct(U* place) {
    new (place) U;
  }
};

template <typename T>
using LargeVector = std::vector<T, LargeAllocator<T>>;

// Growing it writes nothing, so that the threads which fill it are the first to touch its pages.
template <typename T>
using UninitializedVector = std::vector<T, UninitializedAllocator<T>>;

}  // namespace piazzi::internal
