#include "solver/minimizer/iteration_control.h"

namespace piazzi::internal {

void IterationControl::ClearRecord() {
  constexpr int kReservedIterations = 256, kLongestMessage = 128;
  summary_.iterations.clear();
  summary_.iterations.reserve(kReservedIterations);
  summary_.message.reserve(kLongestMessage);
}

void IterationControl::SaveEvery(double seconds, std::function<void(const Iteration&)> save) {
  save_ = std::move(save);
  save_interval_ = seconds;
  saved_at_ = clock_.seconds();
}

void IterationControl::Continue(bool at_same_cost) {
  begun_ = stopped_ = false;
  save_ = nullptr;
  if (summary_.iterations.empty()) return;
  continued_ = true;
  skips_start_ = at_same_cost;
  first_index_ = summary_.iterations.back().index + (at_same_cost ? 0 : 1);
}

void IterationControl::Record(Iteration iteration) {
  const bool is_start = !std::exchange(begun_, true);
  if (is_start) initial_cost_ = iteration.cost;
  if (is_start && skips_start_) return;
  if (summary_.iterations.empty()) summary_.initial_cost = iteration.cost;
  summary_.final_cost = iteration.cost;
  iteration.index += first_index_;
  iteration.seconds = clock_.seconds();
  summary_.iterations.push_back(iteration);
  for (const Link* link = observers_; link != nullptr; link = link->next) link->observe(iteration);

  const auto vote = [](bool yes) { return yes ? 1.0 : 0.0; };
  double votes[] = {vote(callback_ && callback_(iteration) == Action::kStop),
                    vote(ranks_.distributed() && Interrupted()),
                    vote(ranks_.distributed() && OutOfTime()),
                    vote(save_ && iteration.seconds - saved_at_ >= save_interval_)};
  ranks_.Max(votes, std::size(votes));
  const auto [called_off, interrupted, out_of_time, due] = votes;
  // After any other step, a method may be away from its best point.
  if (due > 0 && !is_start && iteration.accepted) {
    save_(iteration);
    saved_at_ = clock_.seconds();
  }
  StopAtLimits(interrupted > 0, out_of_time > 0);
  if (called_off > 0) {
    Stop(Termination::kInterrupted, "the callback stopped the solve at iteration %d",
         iteration.index);
  }
}

void IterationControl::StopAtLimits(bool interrupted, bool out_of_time) {
  if (interrupted) {
    Stop(Termination::kInterrupted, "interrupted after %d iterations",
         summary_.iterations.back().index);
  } else if (out_of_time) {
    Stop(Termination::kTimeLimit, "time limit reached: %.3g s >= %.3g s", clock_.seconds(),
         time_limit_);
  }
}

bool IterationControl::Poll() {
  if (!ranks_.distributed()) StopAtLimits(Interrupted(), OutOfTime());
  return stopped_;
}

bool IterationControl::AllowsMore(int iterations) {
  if (first_index_ + iterations >= max_iterations_) {
    Stop(Termination::kMaxIterations, "reached the limit of %d iterations", max_iterations_);
  }
  return !Poll();
}

}  // namespace piazzi::internal
