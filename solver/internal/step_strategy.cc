#include "piazzi/solver/internal/step_strategy.h"

#include <algorithm>
#include <cmath>

namespace piazzi::internal {

std::optional<StepMix> LevenbergMarquardt::Propose(Model& model, const MinimizerState& state,
                                                   FunctionRef<bool()> stop,
                                                   int& linear_iterations) {
  const DampedSolve solve = model.Solve(1 / state.radius, stop);
  linear_iterations += solve.iterations;
  return solve.ok ? std::optional(StepMix{}) : std::nullopt;
}

void LevenbergMarquardt::Accepted(double gain, MinimizerState& state) {
  const double excess = 2 * gain - 1;
  const double divisor = std::max(1.0 / 3, 1 - excess * excess * excess);
  state.radius = std::min(state.radius / divisor, state.largest_radius);
  state.shrink_factor = 2;
}

void LevenbergMarquardt::Rejected(MinimizerState& state) {
  state.radius /= state.shrink_factor;
  state.shrink_factor *= 2;
}

std::optional<StepMix> Dogleg::Propose(Model& model, const MinimizerState& state,
                                       FunctionRef<bool()> stop, int& linear_iterations) {
  while (!terms_) {
    const DampedSolve solve = model.Solve(damping_, stop);
    linear_iterations += solve.iterations;
    if (solve.ok) {
      terms_ = model.Dogleg();
    } else if (damping_ < 1 && !stop()) {
      damping_ *= 10;
    } else {
      return std::nullopt;
    }
  }
  const auto [newton_square, descent_square, cross, curvature] = *terms_;
  const double radius = state.radius;
  length_ = std::min(std::sqrt(newton_square), radius);
  if (length_ < radius) return StepMix{1, 0};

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

void Dogleg::Accepted(double gain, MinimizerState& state) {
  if (gain < 0.25) state.radius = 0.5 * length_;
  if (gain > 0.75)
    state.radius = std::min(std::max(state.radius, 3 * length_), state.largest_radius);
  damping_ = std::max(kLeastDamping, damping_ / 5);
}

void Dogleg::Rejected(MinimizerState& state) {
  state.radius = (terms_ ? length_ : state.radius) / state.shrink_factor;
}

}  // namespace piazzi::internal
