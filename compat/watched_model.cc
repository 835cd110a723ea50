#include "compat/watched_model.h"

#include <utility>

#include "base/stopwatch.h"
#include "compat/jacobian_comparison.h"
#include "compat/problem/block_evaluator.h"

namespace ceres::internal {

using piazzi::Result;
using piazzi::internal::Linearization;
using piazzi::internal::ScopedTimer;
using piazzi::internal::Trial;

WatchedModel::WatchedModel(piazzi::internal::SparseModel& model, const ProblemStore& store,
                           const NativeProblem& native, const Solver::Options& options,
                           Solver::Summary& summary)
    : model_(model),
      store_(store),
      native_(native),
      options_(options),
      summary_(summary),
      announces_(store.options().evaluation_callback != nullptr) {}

Result<Linearization> WatchedModel::Linearize() {
  return ahead_ ? *std::exchange(ahead_, std::nullopt) : LinearizeNow(/*new_point=*/true);
}

Result<Linearization> WatchedModel::LinearizeNow(bool new_point) {
  const ScopedTimer timer(summary_.jacobian_evaluation_time_in_seconds);
  ++summary_.num_jacobian_evaluations;
  if (announces_ || options_.check_gradients) model_.Publish();
  if (announces_) {
    native_.Write();
    PrepareForEvaluation(store_, /*jacobians=*/true, new_point);
  }
  Result<Linearization> result = model_.Linearize();
  if (!result.ok()) {
    failure_ = result.status().message();
    return result;
  }
  gradient_max_norm_ = result->gradient_norm;
  gradient_norm_ = model_.GradientLength();
  if (options_.check_gradients) failure_ = FindWrongJacobian(store_, native_, options_);
  return failure_.empty() ? result : piazzi::InvalidInput(failure_);
}

piazzi::internal::DampedSolve WatchedModel::Solve(double damping,
                                                  piazzi::internal::FunctionRef<bool()> stop) {
  const ScopedTimer timer(summary_.linear_solver_time_in_seconds);
  ++summary_.num_linear_solves;
  return model_.Solve(damping, stop);
}

Trial WatchedModel::Try(const piazzi::internal::StepMix& mix) {
  const ScopedTimer timer(summary_.residual_evaluation_time_in_seconds);
  ++summary_.num_residual_evaluations;
  const auto announce = [this] {
    native_.Write();
    PrepareForEvaluation(store_, /*jacobians=*/false, /*new_point=*/true);
  };
  return trial_.emplace(announces_ ? model_.TryInPublic(mix, announce) : model_.Try(mix));
}

double WatchedModel::InnerIteration(const Trial& trial) {
  const ScopedTimer timer(summary_.inner_iteration_time_in_seconds);
  trial_->cost = model_.InnerIteration(trial);
  summary_.num_inner_iteration_steps += trial_->cost < trial.cost ? 1 : 0;
  return trial_->cost;
}

void WatchedModel::RenewScaling() {
  model_.RenewScaling();
  ahead_ = LinearizeNow(/*new_point=*/true);
}

void WatchedModel::Accept() {
  model_.Accept();
  ahead_ = LinearizeNow(/*new_point=*/false);
}

}  // namespace ceres::internal
