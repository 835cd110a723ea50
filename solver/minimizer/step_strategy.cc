#include "solver/minimizer/step_strategy.h"

#include <algorithm>
#include <cmath>

#include "piazzi/math/internal/trust_region_rules.h"

namespace piazzi::internal {
namespace {

constexpr double kMinDamping = 1e-30;

// The damping's part of a damped step's predicted decrease, which is |J s|^2 / 2 + damping |D s|^2.
double DampingTerm(double damping, const Trial& trial) {
  return damping * trial.scaled_norm * trial.scaled_norm;
}

double HiddenBy(double damping, const Trial& trial, double least) {
  return DecreaseHiddenBy(damping, DampingTerm(damping, trial), least);
}

}  // namespace

double StepStrategy::Lowered(double damping, const Trial& trial, double factor) const {
  constexpr double kNoticeableShare = 0.01, kLargeShare = 0.2;
  const DampingRange range = model_.damping_range();
  const double term = DampingTerm(std::max(damping, std::min(range.first, range.small)), trial);
  // A long chain bends so easily that any damping distorts its steps, and an exact fit keeps the
  // error that damping leaves.
  if (range.starts_undamped() && damping <= range.first && !state_.downhill_only &&
      term > std::min(kLargeShare * trial.predicted_decrease, std::abs(trial.cost))) {
    return std::clamp(damping * factor, kMinDamping, range.least);
  }
  const bool holds_back = term > kNoticeableShare * trial.predicted_decrease;
  return std::max(damping * factor,
                  holds_back
                      ? kMinDamping
                      : std::clamp(damping, std::min(range.first, range.small), range.small));
}

void LevenbergMarquardt::Begin() { Relax(model_.damping_range().first); }

bool LevenbergMarquardt::IsUndamped() const {
  const DampingRange range = model_.damping_range();
  return range.starts_undamped() && state_.radius >= 1 / range.first;
}

void LevenbergMarquardt::Relax(double damping) {
  state_.radius = std::min(1 / damping, state_.largest_radius);
  state_.shrink_factor = 2;
}

std::optional<StepMix> LevenbergMarquardt::Propose(FunctionRef<bool()> stop,
                                                   int& linear_iterations) {
  const DampedSolve solve = model_.Solve(1 / state_.radius, stop);
  linear_iterations += solve.iterations;
  return solve.ok ? std::optional(StepMix{}) : std::nullopt;
}

double LevenbergMarquardt::HiddenDecrease(const Trial& trial, double least) const {
  return HiddenBy(1 / state_.radius, trial, std::max(least, 1 / state_.largest_radius));
}

void LevenbergMarquardt::Accepted(const Trial& trial, double gain) {
  const double damping = 1 / state_.radius;
  Relax(Lowered(damping, trial, DampingFactor(damping, gain)));
}

void LevenbergMarquardt::Rejected(const std::optional<Trial>& trial) {
  const double damping = 1 / state_.radius, factor = state_.shrink_factor;
  double curvature = kExactSteps.small;  // If the matrix was too singular to factor.
  if (trial && trial->scaled_norm > 0) {
    curvature = CurvatureAlong(damping, trial->predicted_decrease, std::pow(trial->scaled_norm, 2));
  }
  // In a bundle the fault is often that of a few landmarks, for which a little more is enough.
  constexpr double kMaxJump = 10;
  const bool gently = !model_.damping_range().starts_undamped() && !model_.CanStartOver();
  state_.radius = 1 / std::min(RaisedDamping(damping, factor, curvature),
                               gently ? kMaxJump * factor * damping : HUGE_VAL);
  state_.shrink_factor *= 2;
}

void Dogleg::Begin() { Relax(std::min(kFirstDamping, model_.damping_range().first)); }

bool Dogleg::IsUndamped() const { return model_.damping_range().starts_undamped(); }

void Dogleg::Relax(double damping) {
  damping_ = damping;
  terms_.reset();
  state_.radius = 0;  // Propose makes it the step's length.
  state_.shrink_factor = 2;
}

std::optional<StepMix> Dogleg::Propose(FunctionRef<bool()> stop, int& linear_iterations) {
  while (!terms_) {
    const DampedSolve solve = model_.Solve(damping_, stop);
    linear_iterations += solve.iterations;
    if (solve.ok) {
      terms_ = model_.Dogleg();
    } else if (damping_ < 1 && !stop()) {
      damping_ = 10 * std::max(damping_, kExactSteps.small);
    } else {
      return std::nullopt;
    }
  }
  const auto [newton_square, descent_square, cross, curvature] = *terms_;
  const double newton = std::sqrt(newton_square);
  if (state_.radius == 0) state_.radius = std::min(newton, state_.largest_radius);
  const double radius = state_.radius;
  length_ = std::min(newton, radius);
  cut_ = newton > radius;
  if (!cut_) return StepMix{1, 0};

  const double cauchy = descent_square / curvature;
  const double cauchy_square = cauchy * cauchy * descent_square;
  if (!(cauchy_square < radius * radius)) return StepMix{0, radius / std::sqrt(descent_square)};

  // Solves |c + t (n - c)| = radius for t in [0, 1], without cancellation.
  const double along = cauchy * cross - cauchy_square;
  const double leg_square = newton_square - 2 * cauchy * cross + cauchy_square;
  const double room = radius * radius - cauchy_square;
  const double root = std::sqrt(along * along + leg_square * room);
  const double t = along > 0 ? room / (root + along) : (root - along) / leg_square;
  return StepMix{t, (1 - t) * cauchy};
}

double Dogleg::HiddenDecrease(const Trial& trial, double least) const {
  // -g'n is at least the decrease at the Gauss-Newton point.
  const Trial whole{0, 0, 0, std::sqrt(terms_->newton_square)};
  return HiddenBy(damping_, whole, least) + (cut_ ? terms_->cross - trial.predicted_decrease : 0);
}

void Dogleg::Accepted(const Trial& trial, double gain) {
  constexpr double kPoorGain = 0.25, kGoodGain = 0.75;
  if (gain < kPoorGain) state_.radius = 0.5 * length_;
  if (gain > kGoodGain) {
    state_.radius = std::min(std::max(state_.radius, 3 * length_), state_.largest_radius);
    if (!cut_ && IsUndamped()) {
      damping_ = Lowered(damping_, trial, 0.1);
    } else if (damping_ > kFirstDamping) {
      damping_ = std::max(kFirstDamping, damping_ / 5);
    }
  }
  state_.shrink_factor = 2;
}

// It halves the step a few times, and then shortens it ever faster.
void Dogleg::Rejected(const std::optional<Trial>& trial) {
  const double length = trial && trial->scaled_norm > 0 ? trial->scaled_norm : state_.radius;
  state_.radius = length / std::max(2.0, state_.shrink_factor / 8);
  state_.shrink_factor *= 2;
}

}  // namespace piazzi::internal
