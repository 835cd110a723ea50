#pragma once

#include "base/stopwatch.h"
#include "piazzi/base/context.h"
#include "piazzi/solver/summary.h"

namespace piazzi::internal {

// The time of one call of the user's, which may be several solves, and that of its phases.
class SolveClock {
 public:
  SolveClock() = default;
  // Leaves out the time that this context takes to start its threads and its GPU.
  explicit SolveClock(const Context& context)
      : context_(&context), started_before_(context.start_up_seconds()) {}

  double seconds() const { return stopwatch_.seconds() - context_seconds(); }
  // The time since the start, or since the latest WriteTimes(), counts as set-up.
  void EndSetUp() { setup_seconds_ += seconds() - written_at_; }
  void WriteTimes(Summary& summary) {
    summary.total_seconds = written_at_ = seconds();
    summary.setup_seconds = setup_seconds_;
    summary.linearize_seconds = linearize_seconds;
    summary.linear_solver_seconds = linear_solver_seconds;
    summary.step_seconds = step_seconds;
    summary.context_seconds = context_seconds();
  }

  double linearize_seconds = 0, linear_solver_seconds = 0, step_seconds = 0;

 private:
  double context_seconds() const {
    return context_ != nullptr ? context_->start_up_seconds() - started_before_ : 0;
  }

  const Context* context_ = nullptr;
  Stopwatch stopwatch_;
  double started_before_ = 0, setup_seconds_ = 0, written_at_ = 0;
};

}  // namespace piazzi::internal
