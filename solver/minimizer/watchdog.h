// The watchdog technique of Chamberlain, Powell, Lemarechal and Pedersen (1982): a few steps may go
// uphill, and are taken back unless they lead below the best point. The minimizer's state stays
// that of the best point, while the model moves on.
#pragma once

#include <cmath>

#include "solver/minimizer/minimizer.h"

namespace piazzi::internal {

class Watchdog {
 public:
  Watchdog(TrustRegionModel& model, int max_steps, MinimizerState& state)
      : model_(model), max_steps_(max_steps), state_(state) {}

  bool uphill() const { return steps_ > 0; }
  // Of the model's current point.
  double cost() const { return uphill() ? cost_ : state_.cost; }

  // Makes the candidate the model's current point, if that is still allowed.
  bool GoUphill(const Trial& trial) {
    if (state_.downhill_only || steps_ >= max_steps_ || !std::isfinite(trial.cost) ||
        (!uphill() && !model_.Remember(Bookmark::kBeforeUphill))) {
      return false;
    }
    if (steps_++ == 0) first_step_ = trial;
    cost_ = trial.cost;
    model_.Accept();
    return true;
  }

  // The model is at a new best point.
  void Arrived() { steps_ = 0; }

  // Gives up, for good. Returns the step that left the best point.
  const Trial& ReturnToBest() {
    model_.Return(Bookmark::kBeforeUphill);
    steps_ = 0;
    state_.downhill_only = true;
    return first_step_;
  }

 private:
  TrustRegionModel& model_;
  int max_steps_;
  MinimizerState& state_;
  int steps_ = 0;
  double cost_ = 0;
  Trial first_step_;
};

}  // namespace piazzi::internal
