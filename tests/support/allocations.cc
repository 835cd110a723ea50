#include "tests/support/allocations.h"

#include <malloc.h>

#include <cerrno>
#include <cstdlib>
#include <new>

namespace piazzi::testing {
namespace {

thread_local int64_t allocations = 0, failing = -1;

bool MayAllocate() { return allocations++ != failing; }

}  // namespace

int64_t AllocationCount() { return allocations; }

void FailAllocationAfter(int64_t successes) {
  failing = successes < 0 ? -1 : allocations + successes;
}

int64_t AllocatedBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace piazzi::testing

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return piazzi::testing::MayAllocate() ? std::malloc(bytes) : nullptr;
}
void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library declares it.
extern "C" int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = piazzi::testing::MayAllocate() ? memalign(alignment, bytes) : nullptr;
  return *memory != nullptr ? 0 : ENOMEM;
}
