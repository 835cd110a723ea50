#pragma once

#include "piazzi/base/context.h"

namespace ceres::internal {

// Ceres programs have no context to keep, so the process keeps them: threads and the GPU then start
// once, and not at every solve. Solves that overlap get different ones.
class BorrowedContext {
 public:
  // No more threads than the machine has.
  explicit BorrowedContext(int threads, bool many_solves = false);
  BorrowedContext(const BorrowedContext&) = delete;
  BorrowedContext& operator=(const BorrowedContext&) = delete;
  ~BorrowedContext();

  piazzi::Context& operator*() { return context_; }
  piazzi::Context* operator->() { return &context_; }

 private:
  piazzi::Context context_;
};

}  // namespace ceres::internal
