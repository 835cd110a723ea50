// Looks after any iterative method between its iterations: it keeps the record, tells observers and
// the user's callback, saves checkpoints, and ends the run at its limits, alike on all ranks.
#pragma once

#include <absl/strings/str_format.h>

#include <atomic>
#include <cmath>
#include <functional>
#include <utility>

#include "base/ranks.h"
#include "solver/minimizer/solve_clock.h"

namespace piazzi::internal {

class IterationControl {
 public:
  // Takes the callback, the interrupt and the time limit of Options or the like, which outlive it.
  template <typename AnyOptions>
  IterationControl(const AnyOptions& options, int max_iterations, SolveClock& clock,
                   Summary& summary, const Ranks& ranks = {})
      : callback_(options.callback),
        interrupt_(options.interrupt),
        time_limit_(options.time_limit_seconds),
        max_iterations_(max_iterations),
        clock_(clock),
        summary_(summary),
        ranks_(ranks) {
    ClearRecord();
  }
  IterationControl(const Options& options, SolveClock& clock, Summary& summary)
      : IterationControl(options, options.max_iterations, clock, summary) {}
  IterationControl(const IterationControl&) = delete;
  IterationControl& operator=(const IterationControl&) = delete;

  SolveClock& clock() { return clock_; }
  Summary& summary() { return summary_; }
  // Whether a limit, a signal, an observer or the callback has ended the run.
  bool stopped() const { return stopped_; }
  // Whether anyone is told of iterations.
  bool watched() const { return callback_ || observers_ != nullptr; }
  // Whether this solve goes on from another.
  bool continued() const { return continued_; }
  // Of this solve.
  double initial_cost() const { return initial_cost_; }

  // Clocks and signals differ among ranks, so several look at them only in Record(), together.
  void AgreeAmong(const Ranks& ranks) { ranks_ = ranks; }
  // Has Record() call `save` after the first accepted step that ends so long after the last call.
  void SaveEvery(double seconds, std::function<void(const Iteration&)> save);
  // Another solve follows, whose iterations count on. Its start is an iteration of its own unless
  // that is `at_same_cost` as the last one.
  void Continue(bool at_same_cost);

  // The first iteration is the starting point.
  void Record(Iteration iteration);
  // Looks at the interrupt and the clock, and returns stopped().
  bool Poll();
  // Whether another iteration may follow these many.
  bool AllowsMore(int iterations);
  // The first reason stands.
  template <typename... Arguments>
  void Stop(Termination termination, const absl::FormatSpec<Arguments...>& format,
            const Arguments&... arguments) {
    if (std::exchange(stopped_, true)) return;
    summary_.termination = termination;
    summary_.message.clear();
    absl::StrAppendFormat(&summary_.message, format, arguments...);
  }

 private:
  template <typename F>
  friend class Observer;
  struct Link {
    FunctionRef<void(const Iteration&)> observe;
    const Link* next;
  };

  void ClearRecord();
  bool Interrupted() const { return interrupt_ != nullptr && *interrupt_; }
  // Small solves feel the clock, so it is read only if there is a limit.
  bool OutOfTime() const { return !std::isinf(time_limit_) && clock_.seconds() >= time_limit_; }
  void StopAtLimits(bool interrupted, bool out_of_time);

  const std::function<Action(const Iteration&)>& callback_;
  const std::atomic<bool>* interrupt_;
  double time_limit_;
  int max_iterations_;
  SolveClock& clock_;
  Summary& summary_;
  Ranks ranks_;
  const Link* observers_ = nullptr;
  std::function<void(const Iteration&)> save_;
  double save_interval_ = 0, saved_at_ = 0, initial_cost_ = 0;
  int first_index_ = 0;
  bool begun_ = false, skips_start_ = false, continued_ = false, stopped_ = false;
};

// While it lives, its function sees each iteration before the user's callback does, and may call
// Stop(). With several ranks, it must stop on all of them or on none.
template <typename F>
class Observer {
 public:
  Observer(IterationControl& control, F observe)
      : control_(control), observe_(std::move(observe)), link_{observe_, control.observers_} {
    control.observers_ = &link_;
  }
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() { control_.observers_ = link_.next; }

 private:
  IterationControl& control_;
  F observe_;
  IterationControl::Link link_;
};

// Whether the caller, and not the problem, ended a solve.
inline bool WasCutShort(const Summary& summary) {
  return summary.termination == Termination::kTimeLimit ||
         summary.termination == Termination::kInterrupted;
}

}  // namespace piazzi::internal
