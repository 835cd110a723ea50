#include "solver/minimizer/iteration_control.h"

#include <cmath>

namespace piazzi::internal {

IterationControl::IterationControl(const Options& options, const SolveClock& clock,
                                   Summary& summary)
    : options_(options), clock_(clock), summary_(summary) {
  constexpr int kUsualIterations = 256, kLongestMessage = 128;
  summary.iterations.clear();
  summary.iterations.reserve(kUsualIterations);
  summary.message.reserve(kLongestMessage);
}

bool IterationControl::Poll() {
  if (options_.interrupt != nullptr && *options_.interrupt) {
    Stop(Termination::kInterrupted, "interrupted after %d iterations",
         summary_.iterations.back().index);
  }
  if (std::isinf(options_.time_limit_seconds)) return stopped_;  // Small solves feel the clock.
  if (const double seconds = clock_.seconds(); seconds >= options_.time_limit_seconds) {
    Stop(Termination::kTimeLimit, "time limit reached: %.3g s >= %.3g s", seconds,
         options_.time_limit_seconds);
  }
  return stopped_;
}

bool IterationControl::AllowsMore(int iterations) {
  if (!Poll() && iterations >= options_.max_iterations) {
    Stop(Termination::kMaxIterations, "reached the limit of %d iterations",
         options_.max_iterations);
  }
  return !stopped_;
}

void IterationControl::Record(Iteration iteration, TrustRegionModel& model, bool at_lowest) {
  const bool best = iteration.cost < cost_to_beat_;
  if (!best) iteration.cost = summary_.iterations.back().cost;
  iteration.accepted = iteration.accepted && best;
  iteration.seconds = clock_.seconds();
  summary_.iterations.push_back(iteration);
  if (!options_.callback) return;
  if (options_.update_values_for_callback && best && at_lowest) model.Publish();
  if (options_.callback(iteration) == Action::kStop) {
    Stop(Termination::kInterrupted, "the callback stopped the solve at iteration %d",
         iteration.index);
  }
}

}  // namespace piazzi::internal
