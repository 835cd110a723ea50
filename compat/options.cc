// IsValid.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "ceres/gradient_problem_solver.h"
#include "ceres/solver.h"

namespace ceres {
namespace {

// Keeps the first rule that is broken.
class Checker {
 public:
  void Require(bool holds, const char* field, double value, const char* relation,
               const char* limit) {
    if (holds || !complaint_.empty()) return;
    complaint_ =
        absl::StrFormat("Options::%s is %g, but must be %s %s.", field, value, relation, limit);
  }
  void Require(bool holds, const char* complaint) {
    if (!holds && complaint_.empty()) complaint_ = complaint;
  }

  bool Answer(std::string* error) const {
    if (error != nullptr && !complaint_.empty()) *error = complaint_;
    return complaint_.empty();
  }

 private:
  std::string complaint_;
};

#define PIAZZI_REQUIRE(field, relation, limit) \
  checker.Require(options.field relation(limit), #field, options.field, #relation, #limit)

void CheckLimits(const internal::MinimizerOptions& options, Checker& checker) {
  PIAZZI_REQUIRE(max_num_iterations, >=, 0);
  PIAZZI_REQUIRE(max_solver_time_in_seconds, >=, 0);
  PIAZZI_REQUIRE(function_tolerance, >=, 0);
  PIAZZI_REQUIRE(gradient_tolerance, >=, 0);
  PIAZZI_REQUIRE(parameter_tolerance, >=, 0);
  checker.Require(std::count(options.callbacks.begin(), options.callbacks.end(), nullptr) == 0,
                  "Options::callbacks holds a null pointer.");
}

void CheckLineSearch(const internal::MinimizerOptions& options, Checker& checker) {
  PIAZZI_REQUIRE(max_lbfgs_rank, >, 0);
  PIAZZI_REQUIRE(min_line_search_step_size, >, 0);
  PIAZZI_REQUIRE(max_line_search_step_contraction, >, 0);
  PIAZZI_REQUIRE(min_line_search_step_contraction, >, options.max_line_search_step_contraction);
  PIAZZI_REQUIRE(min_line_search_step_contraction, <=, 1);
  PIAZZI_REQUIRE(max_num_line_search_step_size_iterations, >, 0);
  PIAZZI_REQUIRE(line_search_sufficient_function_decrease, >, 0);
  PIAZZI_REQUIRE(line_search_sufficient_curvature_decrease, >,
                 options.line_search_sufficient_function_decrease);
  PIAZZI_REQUIRE(line_search_sufficient_curvature_decrease, <, 1);
  PIAZZI_REQUIRE(max_line_search_step_expansion, >, 1);
  const LineSearchDirectionType direction = options.line_search_direction_type;
  checker.Require(options.line_search_type == WOLFE || (direction != BFGS && direction != LBFGS),
                  "Options::line_search_type must be WOLFE for the directions BFGS and LBFGS.");
}

void CheckTrustRegion(const Solver::Options& options, Checker& checker) {
  PIAZZI_REQUIRE(num_threads, >, 0);
  PIAZZI_REQUIRE(min_trust_region_radius, >, 0);
  PIAZZI_REQUIRE(initial_trust_region_radius, >=, options.min_trust_region_radius);
  PIAZZI_REQUIRE(max_trust_region_radius, >=, options.initial_trust_region_radius);
  PIAZZI_REQUIRE(min_relative_decrease, >=, 0);
  PIAZZI_REQUIRE(min_lm_diagonal, >=, 0);
  PIAZZI_REQUIRE(max_lm_diagonal, >=, options.min_lm_diagonal);
  PIAZZI_REQUIRE(max_num_consecutive_invalid_steps, >=, 0);
  PIAZZI_REQUIRE(eta, >, 0);
  PIAZZI_REQUIRE(min_linear_solver_iterations, >=, 0);
  PIAZZI_REQUIRE(max_linear_solver_iterations, >=, options.min_linear_solver_iterations);
  if (options.use_inner_iterations) PIAZZI_REQUIRE(inner_iteration_tolerance, >=, 0);
  if (options.use_nonmonotonic_steps) PIAZZI_REQUIRE(max_consecutive_nonmonotonic_steps, >, 0);
  if (!options.check_gradients) return;
  PIAZZI_REQUIRE(gradient_check_relative_precision, >, 0);
  PIAZZI_REQUIRE(gradient_check_numeric_derivative_relative_step_size, >, 0);
}

#undef PIAZZI_REQUIRE

}  // namespace

bool Solver::Options::IsValid(std::string* error) const {
  Checker checker;
  CheckLimits(*this, checker);
  CheckTrustRegion(*this, checker);
  if (minimizer_type == LINE_SEARCH) CheckLineSearch(*this, checker);
  return checker.Answer(error);
}

bool GradientProblemSolver::Options::IsValid(std::string* error) const {
  Checker checker;
  CheckLimits(*this, checker);
  CheckLineSearch(*this, checker);
  return checker.Answer(error);
}

}  // namespace ceres
