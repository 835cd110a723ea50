// The process's worker threads, which all thread pools share.
//
// They are our own because oneTBB and OpenMP end the process when a thread cannot be started, and
// may hang in the child of a fork. Here work goes on with the threads that there are, and a child
// starts new ones.
#pragma once

#include <csignal>

#include "piazzi/base/internal/function_ref.h"

namespace piazzi::internal {

// Calls work(0), and lets idle threads call work(1) to work(helpers), each at most once, until that
// returns. It waits only for those that have begun, and so never for one that is slow to wake. The
// first exception reaches the caller. Calls may nest, and may come from several threads.
void RunWithHelpers(int helpers, FunctionRef<void(int)> work);

// How many processors this process may use, by its affinity and its control group's quota.
int AvailableProcessors();

// While it lives, signals from outside go to other threads or wait. A thread that is started
// meanwhile keeps them blocked.
class ScopedSignalBlock {
 public:
  ScopedSignalBlock();
  ScopedSignalBlock(const ScopedSignalBlock&) = delete;
  ScopedSignalBlock& operator=(const ScopedSignalBlock&) = delete;
  ~ScopedSignalBlock() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_ = {};
};

}  // namespace piazzi::internal
