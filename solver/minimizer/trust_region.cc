#include "solver/minimizer/trust_region.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "piazzi/math/internal/trust_region_rules.h"

namespace piazzi::internal {
namespace {

// After this many in a row, rounding is a likelier cause than curvature.
constexpr int kRejectionsBeforeFp64 = 4;
// A step is large if it promises to remove this share of the cost.
constexpr double kLargeShare = 0.01;

}  // namespace

TrustRegion::TrustRegion(TrustRegionModel& model, const Options& options, Strategy strategy,
                         IterationControl& control, MinimizerState& state)
    : model_(model),
      control_(control),
      options_(options),
      state_(state),
      levenberg_marquardt_(model, state),
      dogleg_(model, state),
      strategy_(strategy == Strategy::kDogleg ? static_cast<StepStrategy&>(dogleg_)
                                              : levenberg_marquardt_),
      watchdog_(model, options_.max_uphill_steps, state) {}

Status TrustRegion::Begin() {
  PIAZZI_RETURN_IF_ERROR(Linearize());
  state_.cost = linearization_.cost;
  if (state_.radius == 0) state_.radius = options_.initial_radius;
  if (state_.radius == 0) {
    strategy_.Begin();
    model_.BoundFirstStep();
  }
  Record(Iteration());
  return {};
}

void TrustRegion::Descend(int pause_at) {
  while ((state_.iteration < pause_at || watchdog_.uphill()) && Prepare()) Iterate();
  if (watchdog_.uphill()) watchdog_.ReturnToBest();
}

void TrustRegion::Challenge(double cost_to_beat, int pause_at) {
  cost_to_beat_ = cost_to_beat;
  Descend(pause_at);
  cost_to_beat_ = HUGE_VAL;
}

void TrustRegion::Iterate() {
  Iteration iteration;
  const std::optional<Trial> trial = TryStep(iteration);
  if (!trial && control_.Poll()) return;
  iteration.accepted = trial && IsAcceptable(*trial, iteration.gain);
  const std::optional<Probe> probe = trial ? TestConvergence(*trial, iteration) : std::nullopt;
  const bool failed = trial && !iteration.accepted && !ending_ && !probe;
  // The losses' curvature lengthens a step, so an undamped one is tried again without.
  const bool overshot = failed && state_.curvature_level > 0 && !probing() && !watchdog_.uphill();
  if (failed && !overshot) NoteFailure(*trial);
  if (iteration.accepted) {
    Accept(*trial, iteration.gain);
  } else if (overshot) {
    SetCurvatureLevel(0);
    linearized_ = false;
    if (!strategy_.IsUndamped()) Reject(trial, iteration.gain);
  } else if (!trial || probe || !GoUphill(*trial)) {
    Reject(trial, iteration.gain);
  }
  if (probe) StartProbe(*probe);
  ++state_.iteration;
  Record(iteration);
}

// True if another step follows. Only then is the model linearised.
bool TrustRegion::Prepare() {
  if (ending_ || !control_.AllowsMore(state_.iteration)) return false;
  if (watchdog_.uphill()) {
    if (Linearize().ok()) return !control_.Poll();
    Reject(std::nullopt, 0);
  }
  const Status status = linearized_ ? Status() : Linearize();
  // A limit that has a unit shrinks with residuals that are small from the start.
  const double limit = state_.gradient_limit * std::min(1.0, control_.initial_cost());
  if (!status.ok()) {
    ending_ = {Ending::kUndefined, 0, 0, status};
  } else if (linearization_.gradient_norm <= std::abs(limit)) {
    ending_ = {Ending::kFlat, linearization_.gradient_norm, std::abs(limit)};
  } else if (state_.rejections >= kMaxRejections) {
    ending_ = {Ending::kNoDescent, state_.radius};
  }
  return !ending_ && !control_.Poll();
}

Status TrustRegion::Linearize() {
  const ScopedTimer timer(control_.clock().linearize_seconds);
  SetCurvatureLevel(state_.curvature_level);
  const Result<Linearization> linearization = model_.Linearize();
  if (!linearization.ok()) return linearization.status();
  linearization_ = *linearization;
  linearized_ = true;
  column_faded_ = column_faded_ || linearization_.faded;
  strategy_.Forget();
  return {};
}

std::optional<Trial> TrustRegion::TryStep(Iteration& iteration) {
  std::optional<StepMix> mix;
  {
    const ScopedTimer timer(control_.clock().linear_solver_seconds);
    mix = strategy_.Propose([this] { return control_.Poll(); }, iteration.linear_iterations);
  }
  if (!mix || control_.stopped()) return std::nullopt;
  const ScopedTimer timer(control_.clock().step_seconds);
  Trial trial = model_.Try(*mix);
  InnerIteration(trial);
  const double decrease = watchdog_.cost() - trial.cost;
  iteration.step_norm = trial.step_norm;
  if (trial.predicted_decrease > 0 && std::isfinite(decrease)) {
    iteration.gain = decrease / trial.predicted_decrease;
  }
  return trial;
}

// Left to itself, it starts when the model is a poor guide, and stops when it adds little. A gain
// far above 1 comes of a robust loss, whose weights then need many steps to settle.
void TrustRegion::InnerIteration(Trial& trial) {
  constexpr double kMinGoodGain = 0.9, kMaxGoodGain = 1.5, kMinShare = 0.1;
  const bool automatic = options_.polish == Polish::kAuto;
  const double decrease = watchdog_.cost() - trial.cost, gain = decrease / trial.predicted_decrease;
  if (automatic && !(gain > kMinGoodGain && gain < kMaxGoodGain) &&
      trial.predicted_decrease > options_.function_tolerance * state_.cost) {
    state_.inner_iterations = true;
  }
  if (automatic && state_.curvature_level > 0) state_.inner_iterations = true;
  if (!state_.inner_iterations) return;
  trial.cost = model_.InnerIteration(trial);
  const double improved = watchdog_.cost() - trial.cost;
  if (automatic && improved - decrease < kMinShare * improved) state_.inner_iterations = false;
}

// A probe is all but undamped, and may go far along a free gauge. It has to be worth that.
bool TrustRegion::IsAcceptable(const Trial& trial, double gain) const {
  const double margin = probing() ? options_.function_tolerance * std::abs(state_.cost) : 0;
  return gain > state_.min_gain && trial.cost < state_.cost - margin;
}

// Ends the descent if the step meets a tolerance, unless less damping might yet gain more.
std::optional<TrustRegion::Probe> TrustRegion::TestConvergence(const Trial& trial,
                                                               const Iteration& iteration) {
  if (watchdog_.uphill()) return std::nullopt;
  std::optional<Ending> met = FindToleranceMet(model_, options_, state_, trial);
  const double previous = std::exchange(previous_prediction_, met ? trial.predicted_decrease : 0);
  if (!met || IsOnItsWay(trial, iteration, previous)) return std::nullopt;
  const double significant = SignificantDecrease(options_, state_.cost);
  const double least = model_.damping_range().least / linearization_.overdamping;
  const bool probed = probe_ && probe_->cost - trial.cost <= significant;
  const bool hides = !probed && strategy_.HiddenDecrease(trial, least) > significant;
  const bool contradicts = derivatives_.Fails(significant);
  if ((hides || contradicts) && !model_.IsRounding(state_.cost)) {
    if (!contradicts) return Probe{std::min(state_.cost, trial.cost), state_.radius, *met};
    met = {Ending::kContradiction};
  }
  ending_ = met;
  return std::nullopt;
}

// A small fit can afford to follow small steps that went as predicted. Under heavy damping they
// grow by themselves, where a probe would lose all caution. After a long descent they may be
// passing a saddle, until one is smaller than the last.
bool TrustRegion::IsOnItsWay(const Trial& trial, const Iteration& iteration,
                             double previous_prediction) const {
  constexpr double kGoodGain = 0.75, kHeavyShare = 0.1;
  constexpr int kLongDescent = 5;
  if (!model_.CanStartOver() || !iteration.accepted || iteration.gain < kGoodGain) return false;
  const bool heavy =
      &strategy_ == &levenberg_marquardt_ &&
      std::pow(trial.scaled_norm, 2) / state_.radius > kHeavyShare * trial.predicted_decrease;
  return heavy ||
         (state_.iteration >= kLongDescent && trial.predicted_decrease > previous_prediction);
}

void TrustRegion::StartProbe(const Probe& probe) {
  probe_ = probe;
  state_.rejections = 0;
  strategy_.Relax(model_.damping_range().least);
  if (linearization_.overdamping == 1) return;
  model_.RenewScaling();
  // From here on it goes as a new solve would.
  probe_->radius = 0;
  state_.downhill_only = false;
  linearized_ = false;
}

void TrustRegion::Accept(const Trial& trial, double gain) {
  const bool curved = state_.curvature_level > 0;
  AdaptCurvature(trial, gain);
  model_.Accept();
  // Near the end of a robust solve, a gain above 1 is no sign of a poor model.
  strategy_.Accepted(trial, curved ? std::min(gain, 1.0) : gain);
  watchdog_.Arrived();
  derivatives_ = {};
  state_.cost = trial.cost;
  state_.distance += trial.scaled_norm;
  state_.rejections = 0;
  if (probe_) probe_->open = false;
  linearized_ = false;
}

// Reweighting overstates a loss's curvature. That keeps the first steps safe, but leaves the last
// ones short, as their gain shows.
void TrustRegion::AdaptCurvature(const Trial& trial, double gain) {
  constexpr double kPoorGain = 0.5, kGoodGain = 0.9, kShortGain = 1.1;
  constexpr int kMaxLevel = 3;
  const int level = state_.curvature_level;
  const bool settled = state_.cost - trial.cost < model_.settled_share() * std::abs(trial.cost);
  if (level > 0 ? gain > kGoodGain : gain > kShortGain && settled) {
    SetCurvatureLevel(std::min(level + 1, kMaxLevel));
  } else if (level > 0 && gain < kPoorGain) {
    SetCurvatureLevel(level - 1);
  }
}

void TrustRegion::SetCurvatureLevel(int level) {
  constexpr double kShareOfLevel = 0.25;
  state_.curvature_level = level;
  model_.SetMinCurvature(std::pow(kShareOfLevel, level));
}

// In a curved valley an undamped step often overshoots, and the next one lands far lower. Where the
// valley is soft, even slight damping would bend that step. A dogleg needs its whole step anyway.
bool TrustRegion::GoUphill(const Trial& trial) {
  constexpr double kSoftCurvature = 1e-7;
  const bool soft = watchdog_.uphill() ||
                    trial.predicted_decrease < kSoftCurvature * std::pow(trial.scaled_norm, 2);
  if (ending_ || state_.rejections > 0 || (probing() && probe_->radius > 0) ||
      !strategy_.IsUndamped() || !watchdog_.GoUphill(trial)) {
    return false;
  }
  if (soft || &strategy_ == &dogleg_) strategy_.Relax(model_.damping_range().least);
  linearized_ = false;
  return true;
}

void TrustRegion::Reject(std::optional<Trial> trial, double gain) {
  if (watchdog_.uphill()) {
    trial = watchdog_.ReturnToBest();
    linearized_ = false;
  } else if (trial) {
    derivatives_.Rejected(*trial, gain);
  }
  strategy_.Rejected(trial);
  ++state_.rejections;
  if (ending_) return;
  if (probing()) {
    if (state_.radius <= probe_->radius) ending_ = probe_->ending;
  } else if (state_.rejections == kRejectionsBeforeFp64 && model_.RaisePrecision()) {
    linearized_ = false;
  }
}

void TrustRegion::NoteFailure(const Trial& trial) {
  step_failed_ = true;
  if (trial.predicted_decrease > kLargeShare * state_.cost) large_step_failed_ = true;
}

void TrustRegion::Record(Iteration iteration) {
  iteration.index = state_.iteration;
  const bool best = state_.cost < cost_to_beat_;
  iteration.cost = best ? state_.cost : control_.summary().final_cost;
  iteration.accepted = iteration.accepted && best;
  iteration.gradient_norm = linearization_.gradient_norm;
  iteration.radius = state_.radius;
  if (options_.update_values_for_callback && control_.watched() && best && !watchdog_.uphill()) {
    model_.Publish();
  }
  control_.Record(iteration);
}

}  // namespace piazzi::internal
