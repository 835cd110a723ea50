// The summaries as text. Scripts read these, so the labels are those that Ceres's manual shows.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "ceres/gradient_problem_solver.h"
#include "ceres/solver.h"
#include "ceres/version.h"

namespace ceres {
namespace {

class Report {
 public:
  explicit Report(const internal::MinimizerSummary& summary) : summary_(summary) {}

  void Line(absl::string_view text = "") { absl::StrAppend(&text_, text, "\n"); }
  void Row(absl::string_view label, const absl::AlphaNum& first,
           const absl::AlphaNum& second = "") {
    const int width = 45 - static_cast<int>(label.size());
    absl::StrAppendFormat(&text_, "%s%*s%*s\n", label, width, first.Piece(),
                          second.size() == 0 ? 0 : 25, second.Piece());
  }
  // A count of 0 or more follows in brackets.
  void Seconds(absl::string_view label, double seconds, int count = -1) {
    Row(label, absl::StrFormat("%.6f", seconds));
    if (count >= 0) text_.insert(text_.size() - 1, absl::StrFormat(" (%d)", count));
  }

  void Costs() {
    Line("\nCost:");
    Row("Initial", absl::StrFormat("%e", summary_.initial_cost));
    if (summary_.IsSolutionUsable()) {
      Row("Final", absl::StrFormat("%e", summary_.final_cost));
      Row("Change", absl::StrFormat("%e", summary_.initial_cost - summary_.final_cost));
    }
    Line();
    Row("Minimizer iterations", summary_.iterations.size());
  }

  std::string Finish() {
    Seconds("Total", summary_.total_time_in_seconds);
    absl::StrAppendFormat(&text_, "\nTermination: %32s (%s)\n",
                          TerminationTypeToString(summary_.termination_type), summary_.message);
    return text_;
  }

 private:
  const internal::MinimizerSummary& summary_;
  std::string text_ =
      "\nSolver Summary (Piazzi " PIAZZI_VERSION ", as Ceres " CERES_VERSION_STRING ")\n\n";
};

std::string Brief(const char* solver, const internal::MinimizerSummary& summary) {
  return absl::StrFormat(
      "Ceres %s Report: Iterations: %d, Initial cost: %e, Final cost: %e, Termination: %s", solver,
      summary.iterations.size(), summary.initial_cost, summary.final_cost,
      TerminationTypeToString(summary.termination_type));
}

}  // namespace

std::string Solver::Summary::BriefReport() const { return Brief("Solver", *this); }

std::string Solver::Summary::FullReport() const {
  Report report(*this);
  report.Row("", "Original", "Reduced");
  report.Row("Parameter blocks", num_parameter_blocks, num_parameter_blocks_reduced);
  report.Row("Parameters", num_parameters, num_parameters_reduced);
  report.Row("Effective parameters", num_effective_parameters, num_effective_parameters_reduced);
  report.Row("Residual blocks", num_residual_blocks, num_residual_blocks_reduced);
  report.Row("Residuals", num_residuals, num_residuals_reduced);
  report.Line();
  report.Row("Minimizer", MinimizerTypeToString(minimizer_type));
  report.Row("Trust region strategy", TrustRegionStrategyTypeToString(trust_region_strategy_type));
  report.Line();
  report.Row("", "Given", "Used");
  report.Row("Linear solver", LinearSolverTypeToString(linear_solver_type_given),
             LinearSolverTypeToString(linear_solver_type_used));
  if (preconditioner_type_used != IDENTITY) {
    report.Row("Preconditioner", PreconditionerTypeToString(preconditioner_type_given),
               PreconditionerTypeToString(preconditioner_type_used));
  }
  report.Row("Threads", num_threads_given, num_threads_used);
  report.Line();
  for (const std::string& note : notes) report.Line(note);

  report.Costs();
  report.Row("Successful steps", num_successful_steps);
  report.Row("Unsuccessful steps", num_unsuccessful_steps);
  report.Line("\nTime (in seconds):");
  report.Seconds("Preprocessor", preprocessor_time_in_seconds);
  report.Line();
  report.Seconds("  Residual only evaluation", residual_evaluation_time_in_seconds,
                 num_residual_evaluations);
  report.Seconds("  Jacobian & residual evaluation", jacobian_evaluation_time_in_seconds,
                 num_jacobian_evaluations);
  report.Seconds("  Linear solver", linear_solver_time_in_seconds, num_linear_solves);
  if (inner_iterations_used)
    report.Seconds("  Inner iterations", inner_iteration_time_in_seconds,
                   num_inner_iteration_steps);
  report.Seconds("Minimizer", minimizer_time_in_seconds);
  report.Line();
  report.Seconds("Postprocessor", postprocessor_time_in_seconds);
  return report.Finish();
}

std::string GradientProblemSolver::Summary::BriefReport() const {
  return Brief("GradientProblemSolver", *this);
}

std::string GradientProblemSolver::Summary::FullReport() const {
  Report report(*this);
  report.Row("Parameters", num_parameters);
  report.Row("Tangent parameters", num_tangent_parameters);
  report.Row("Line search direction",
             line_search_direction_type == NONLINEAR_CONJUGATE_GRADIENT
                 ? NonlinearConjugateGradientTypeToString(nonlinear_conjugate_gradient_type)
                 : LineSearchDirectionTypeToString(line_search_direction_type));
  report.Row("Line search type",
             absl::StrCat(LineSearchInterpolationTypeToString(line_search_interpolation_type), " ",
                          LineSearchTypeToString(line_search_type)));
  report.Costs();
  report.Line("\nTime (in seconds):");
  report.Seconds("  Cost evaluation", cost_evaluation_time_in_seconds, num_cost_evaluations);
  report.Seconds("  Gradient & cost evaluation", gradient_evaluation_time_in_seconds,
                 num_gradient_evaluations);
  return report.Finish();
}

}  // namespace ceres
