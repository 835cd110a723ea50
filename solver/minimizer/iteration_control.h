// Keeps the record of a solve, tells its callback, and ends it at its limits.
#pragma once

#include <absl/strings/str_format.h>

#include <utility>

#include "solver/minimizer/minimizer.h"

namespace piazzi::internal {

class IterationControl {
 public:
  IterationControl(const Options& options, const SolveClock& clock, Summary& summary);

  const Options& options() const { return options_; }
  Summary& summary() { return summary_; }
  // Whether a limit, a signal or the callback has ended the solve.
  bool stopped() const { return stopped_; }

  // Looks at the interrupt and the clock, and returns stopped().
  bool Poll();
  // Whether another iteration may follow these many.
  bool AllowsMore(int iterations);

  // From now on, a point counts as the best so far only if its cost is below this.
  void set_cost_to_beat(double cost) { cost_to_beat_ = cost; }
  // `iteration.cost` is the lowest of the present descent, and `at_lowest` says that the model is
  // at that point.
  void Record(Iteration iteration, TrustRegionModel& model, bool at_lowest);

 private:
  template <typename... Arguments>
  void Stop(Termination termination, const absl::FormatSpec<Arguments...>& format,
            const Arguments&... arguments) {
    if (std::exchange(stopped_, true)) return;
    summary_.termination = termination;
    summary_.message.clear();
    absl::StrAppendFormat(&summary_.message, format, arguments...);
  }

  const Options& options_;
  const SolveClock& clock_;
  Summary& summary_;
  double cost_to_beat_ = std::numeric_limits<double>::infinity();
  bool stopped_ = false;
};

}  // namespace piazzi::internal
