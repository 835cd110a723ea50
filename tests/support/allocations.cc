#include "tests/support/allocations.h"

#include <malloc.h>

#include <cerrno>
#include <cstdlib>
#include <new>

namespace piazzi::testing {
namespace {

thread_local int64_t allocations = 0;

}  // namespace

int64_t AllocationCount() { return allocations; }

int64_t AllocatedBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace piazzi::testing

void* operator new(size_t bytes) {
  ++piazzi::testing::allocations;
  void* memory = std::malloc(bytes);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library declares it.
extern "C" int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  ++piazzi::testing::allocations;
  *memory = memalign(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
