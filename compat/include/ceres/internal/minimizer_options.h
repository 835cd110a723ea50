// The fields that Solver and GradientProblemSolver have in common.
#pragma once

#include <string>
#include <vector>

#include "ceres/iteration_callback.h"
#include "ceres/types.h"

namespace ceres {
namespace internal {

struct MinimizerOptions {
  int max_num_iterations = 50;
  double max_solver_time_in_seconds = 1e9;
  // A step changes the cost by less than this share of it.
  double function_tolerance = 1e-6;
  // No component of the projected gradient exceeds this.
  double gradient_tolerance = 1e-10;
  // A step is shorter than this share of the length of the parameter vector.
  double parameter_tolerance = 1e-8;

  LoggingType logging_type = PER_MINIMIZER_ITERATION;
  bool minimizer_progress_to_stdout = false;
  // Write the parameters before each round of callbacks.
  bool update_state_every_iteration = false;
  std::vector<IterationCallback*> callbacks;

  // The rest act on a GradientProblem only.
  LineSearchDirectionType line_search_direction_type = LBFGS;
  LineSearchType line_search_type = WOLFE;
  NonlinearConjugateGradientType nonlinear_conjugate_gradient_type = FLETCHER_REEVES;
  int max_lbfgs_rank = 20;
  bool use_approximate_eigenvalue_bfgs_scaling = false;
  LineSearchInterpolationType line_search_interpolation_type = CUBIC;
  double min_line_search_step_size = 1e-9;
  double line_search_sufficient_function_decrease = 1e-4;
  double line_search_sufficient_curvature_decrease = 0.9;
  double max_line_search_step_contraction = 1e-3;
  double min_line_search_step_contraction = 0.6;
  double max_line_search_step_expansion = 10;
  int max_num_line_search_step_size_iterations = 20;
  int max_num_line_search_direction_restarts = 5;
};

// -1 stands for a figure that the solve did not get as far as.
struct MinimizerSummary {
  bool IsSolutionUsable() const {
    return termination_type != FAILURE && termination_type != USER_FAILURE;
  }

  TerminationType termination_type = FAILURE;
  std::string message = "Solve has not been called.";
  double initial_cost = -1, final_cost = -1;
  std::vector<IterationSummary> iterations;
  double total_time_in_seconds = -1;
  int num_parameters = -1;

  // As in the options.
  LineSearchDirectionType line_search_direction_type = LBFGS;
  LineSearchType line_search_type = WOLFE;
  LineSearchInterpolationType line_search_interpolation_type = CUBIC;
  NonlinearConjugateGradientType nonlinear_conjugate_gradient_type = FLETCHER_REEVES;
  int max_lbfgs_rank = -1;
  double line_search_polynomial_minimization_time_in_seconds = 0;
};

}  // namespace internal
}  // namespace ceres
