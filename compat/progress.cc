#include "compat/progress.h"

#include <absl/strings/str_format.h>
#include <glog/logging.h>

#include <iostream>
#include <utility>

namespace ceres::internal {

Progress::Progress(const MinimizerOptions& options, MinimizerType type, MinimizerSummary& summary)
    : options_(options), type_(type), summary_(summary) {
  summary.line_search_direction_type = options.line_search_direction_type;
  summary.line_search_type = options.line_search_type;
  summary.line_search_interpolation_type = options.line_search_interpolation_type;
  summary.nonlinear_conjugate_gradient_type = options.nonlinear_conjugate_gradient_type;
  summary.max_lbfgs_rank = options.max_lbfgs_rank;
}

bool Progress::Record(IterationSummary iteration, piazzi::internal::FunctionRef<void()> publish) {
  std::vector<IterationSummary>& history = summary_.iterations;
  iteration.iteration = static_cast<int>(history.size());
  iteration.cumulative_time_in_seconds = seconds();
  iteration.iteration_time_in_seconds =
      iteration.cumulative_time_in_seconds -
      (history.empty() ? 0 : history.back().cumulative_time_in_seconds);
  history.push_back(iteration);

  if (options_.logging_type != SILENT && options_.minimizer_progress_to_stdout) {
    std::cout << LogLine(iteration) << std::endl;
  } else if (options_.logging_type != SILENT) {
    VLOG(1) << LogLine(iteration);
  }
  if (options_.update_state_every_iteration) publish();
  for (IterationCallback* callback : options_.callbacks) {
    const CallbackReturnType answer = (*callback)(iteration);
    if (answer == SOLVER_ABORT) return End(USER_FAILURE, "A callback returned SOLVER_ABORT.");
    if (answer == SOLVER_TERMINATE_SUCCESSFULLY) {
      return End(USER_SUCCESS, "A callback returned SOLVER_TERMINATE_SUCCESSFULLY.");
    }
  }
  return ended_;
}

bool Progress::IsShort(double step, double length) const {
  return step <= (length + options_.parameter_tolerance) * options_.parameter_tolerance;
}

bool Progress::TestStep(double step, double length) {
  if (!IsShort(step, length)) return ended_;
  return End(CONVERGENCE,
             absl::StrFormat("Parameter tolerance reached: step %.2e <= %.2e |x|, with |x| = %.2e.",
                             step, options_.parameter_tolerance, length));
}

bool Progress::End(TerminationType type, std::string message) {
  if (std::exchange(ended_, true)) return true;
  summary_.termination_type = type;
  summary_.message = std::move(message);
  return true;
}

// The columns are those that Ceres's manual describes.
std::string Progress::LogLine(const IterationSummary& now) const {
  if (type_ == LINE_SEARCH) {
    return absl::StrFormat("%4d: f:% e d:% .2e g:% .2e h:% .2e s:% .2e e:%3d it:% .2e tt:% .2e",
                           now.iteration, now.cost, now.cost_change, now.gradient_max_norm,
                           now.step_norm, now.step_size, now.line_search_function_evaluations,
                           now.iteration_time_in_seconds, now.cumulative_time_in_seconds);
  }
  const char* heading = now.iteration > 0
                            ? ""
                            : "iter      cost      cost_change  |gradient|   |step|    "
                              "tr_ratio  tr_radius  ls_iter  iter_time  total_time\n";
  return absl::StrFormat("%s%4d %13.6e %11.2e %11.2e %10.2e %10.2e %9.2e %8d %11.2e %11.2e",
                         heading, now.iteration, now.cost, now.cost_change, now.gradient_max_norm,
                         now.step_norm, now.relative_decrease, now.trust_region_radius,
                         now.linear_solver_iterations, now.iteration_time_in_seconds,
                         now.cumulative_time_in_seconds);
}

}  // namespace ceres::internal
