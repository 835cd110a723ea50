// Watches the heap, by replacing operator new and posix_memalign in the test programs.
#pragma once

#include <cstdint>

namespace piazzi::testing {

// How often this thread has allocated so far.
int64_t AllocationCount();

// After so many more allocations by this thread, one fails. A negative number cancels that.
void FailAllocationAfter(int64_t successes);

// The bytes that the process has allocated and not freed.
int64_t AllocatedBytes();

}  // namespace piazzi::testing
