#pragma once

#include "ceres/types.h"

namespace ceres {

// The state at the end of an iteration. Iteration 0 is the starting point.
struct IterationSummary {
  int iteration = 0;
  bool step_is_valid = false, step_is_nonmonotonic = false, step_is_successful = false;

  double cost = 0, cost_change = 0;
  double gradient_max_norm = 0, gradient_norm = 0;
  double step_norm = 0;

  // Of the trust region.
  double relative_decrease = 0, trust_region_radius = 0, eta = 0;
  int linear_solver_iterations = 0;

  // Of the line search.
  double step_size = 0;
  int line_search_function_evaluations = 0, line_search_gradient_evaluations = 0;
  int line_search_iterations = 0;

  double iteration_time_in_seconds = 0, step_solver_time_in_seconds = 0;
  double cumulative_time_in_seconds = 0;
};

class IterationCallback {
 public:
  virtual ~IterationCallback() = default;
  virtual CallbackReturnType operator()(const IterationSummary& summary) = 0;
};

}  // namespace ceres
