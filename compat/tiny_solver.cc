#include <glog/logging.h>

#include <cmath>
#include <numeric>
#include <optional>

#include "ceres/internal/tiny_solver_base.h"
#include "compat/borrowed_context.h"
#include "compat/numerics/dense_model.h"
#include "solver/minimizer/minimizer.h"

namespace ceres::internal {

void TinySolverBase::Minimize(const std::function<bool(const double*, double*, double*)>& function,
                              int rows, int columns, double* parameters) {
  BorrowedContext context(1);
  piazzi::internal::DenseModel model(context->host(), function, rows, {parameters, columns});
  piazzi::Options rules;
  rules.max_iterations = options.max_num_iterations;
  rules.initial_radius = options.initial_trust_region_radius;
  // These have other meanings here.
  rules.function_tolerance = rules.gradient_tolerance = rules.parameter_tolerance = 0;

  summary = Summary();
  std::optional<Status> status;
  const auto test = [&](const piazzi::Iteration& iteration) -> std::optional<Status> {
    const double change = std::exchange(summary.final_cost, iteration.cost) - iteration.cost;
    const double length =
        std::sqrt(std::inner_product(parameters, parameters + columns, parameters, 0.0));
    if (iteration.cost < options.cost_threshold) return COST_TOO_SMALL;
    if (iteration.index == 0) return std::nullopt;
    if (iteration.step_norm <
        options.parameter_tolerance * (length + options.parameter_tolerance)) {
      return RELATIVE_STEP_SIZE_TOO_SMALL;
    }
    if (iteration.accepted && 2 * change < options.function_tolerance) return COST_CHANGE_TOO_SMALL;
    return std::nullopt;
  };
  piazzi::Summary outcome;
  piazzi::internal::SolveClock clock;
  piazzi::internal::IterationControl control(rules, clock, outcome);
  const piazzi::internal::Observer watch(control, [&](const piazzi::Iteration& iteration) {
    summary.iterations = iteration.index;
    status = test(iteration);
    if (status) control.Stop(piazzi::Termination::kConverged, "");
  });

  piazzi::internal::MinimizerState state;
  state.gradient_limit = options.gradient_tolerance;
  if (const auto result = piazzi::internal::Minimize(model, rules, control, state); !result.ok()) {
    LOG(ERROR) << "TinySolver: at the starting point, " << result.message();
    return;
  }
  summary.initial_cost = outcome.initial_cost;
  summary.gradient_max_norm = model.gradient_norm();
  summary.status = status.value_or(
      summary.gradient_max_norm <= options.gradient_tolerance      ? GRADIENT_TOO_SMALL
      : outcome.termination == piazzi::Termination::kMaxIterations ? HIT_MAX_ITERATIONS
                                                                   : COST_CHANGE_TOO_SMALL);
}

}  // namespace ceres::internal
