#include "ceres/gradient_problem.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "ceres/gradient_problem_solver.h"
#include "compat/numerics/descent.h"
#include "compat/progress.h"

namespace ceres {
namespace {

using piazzi::internal::Descent;
using piazzi::internal::DescentRules;
using Options = GradientProblemSolver::Options;
using Summary = GradientProblemSolver::Summary;

DescentRules::Direction DirectionOf(const Options& options) {
  using Direction = DescentRules::Direction;
  switch (options.line_search_direction_type) {
    case STEEPEST_DESCENT:
      return Direction::kSteepest;
    case BFGS:
      return Direction::kBfgs;
    case LBFGS:
      return Direction::kLimitedBfgs;
    default:
      const NonlinearConjugateGradientType type = options.nonlinear_conjugate_gradient_type;
      return type == FLETCHER_REEVES ? Direction::kFletcherReeves
             : type == POLAK_RIBIERE ? Direction::kPolakRibiere
                                     : Direction::kHestenesStiefel;
  }
}

DescentRules RulesOf(const Options& options) {
  using Fit = piazzi::internal::LineSearchRules::Fit;
  DescentRules rules;
  rules.direction = DirectionOf(options);
  rules.memory = options.max_lbfgs_rank;
  rules.scale_start = options.use_approximate_eigenvalue_bfgs_scaling;
  rules.most_restarts = options.max_num_line_search_direction_restarts;
  rules.resolution = options.min_line_search_step_size;
  auto& search = rules.line_search;
  const LineSearchInterpolationType fit = options.line_search_interpolation_type;
  search.fit = fit == CUBIC ? Fit::kCubic : fit == QUADRATIC ? Fit::kQuadratic : Fit::kBisection;
  search.wolfe = options.line_search_type == WOLFE;
  search.min_gain = options.line_search_sufficient_function_decrease;
  search.most_slope = options.line_search_sufficient_curvature_decrease;
  search.least_shrink = options.max_line_search_step_contraction;
  search.most_shrink = options.min_line_search_step_contraction;
  search.most_growth = options.max_line_search_step_expansion;
  search.most_trials = options.max_num_line_search_step_size_iterations;
  return rules;
}

double Length(const std::vector<double>& x) {
  return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
}

// One call of Solve, for a problem and options that have passed their checks.
class Run final : private piazzi::internal::SmoothFunction {
 public:
  Run(const Options& options, const GradientProblem& problem, internal::Progress& progress,
      Summary& summary)
      : options_(options),
        problem_(problem),
        progress_(progress),
        summary_(summary),
        descent_(*this, RulesOf(options)) {
    summary.num_cost_evaluations = summary.num_gradient_evaluations = 0;
    summary.cost_evaluation_time_in_seconds = summary.gradient_evaluation_time_in_seconds = 0;
  }

  void Solve(double* parameters) {
    const std::vector<double> start(parameters, parameters + problem_.NumParameters());
    if (!descent_.Start(start, problem_.NumTangentParameters())) {
      progress_.End(FAILURE,
                    "At the starting point, the function returned false or is not finite.");
      return;
    }
    const Descent::Point& point = descent_.point();
    const auto publish = [&] { std::copy(point.x.begin(), point.x.end(), parameters); };
    summary_.initial_cost = summary_.final_cost = point.cost;
    progress_.Record(Summarize(start), publish);
    while (!Finished()) {
      const std::vector<double> previous = point.x;
      if (descent_.Step()) {
        progress_.Record(Summarize(previous), publish);
      } else {
        progress_.End(CONVERGENCE, "No step along the gradient lowers the cost.");
      }
    }
    if (summary_.IsSolutionUsable()) publish();
  }

 private:
  bool Evaluate(const double* x, double* cost, double* gradient) override {
    const bool plain = gradient == nullptr;
    const piazzi::internal::ScopedTimer timer(plain ? summary_.cost_evaluation_time_in_seconds
                                                    : summary_.gradient_evaluation_time_in_seconds);
    ++(plain ? summary_.num_cost_evaluations : summary_.num_gradient_evaluations);
    ++pending_.line_search_function_evaluations;
    pending_.line_search_gradient_evaluations += plain ? 0 : 1;
    return problem_.Evaluate(x, cost, gradient);
  }
  bool Plus(const double* x, const double* step, double* result) override {
    ++pending_.line_search_iterations;
    return problem_.Plus(x, step, result);
  }

  IterationSummary Summarize(std::vector<double> previous) {
    const Descent::Point& point = descent_.point();
    IterationSummary iteration = std::exchange(pending_, {});
    iteration.step_is_valid = iteration.step_is_successful = true;
    iteration.cost = point.cost;
    iteration.cost_change = std::exchange(summary_.final_cost, point.cost) - point.cost;
    for (const double entry : point.gradient) {
      iteration.gradient_max_norm = std::max(iteration.gradient_max_norm, std::abs(entry));
    }
    iteration.gradient_norm = Length(point.gradient);
    for (size_t k = 0; k < previous.size(); ++k) previous[k] -= point.x[k];
    iteration.step_norm = Length(previous);
    iteration.step_size = descent_.step_size();
    return iteration;
  }

  bool Finished() {
    if (progress_.ended()) return true;
    const IterationSummary& latest = summary_.iterations.back();
    if (latest.gradient_max_norm <= options_.gradient_tolerance) {
      return progress_.End(CONVERGENCE,
                           absl::StrFormat("Gradient tolerance reached: %.2e <= %.2e.",
                                           latest.gradient_max_norm, options_.gradient_tolerance));
    }
    if (latest.iteration > 0) {
      if (progress_.TestStep(latest.step_norm, Length(descent_.point().x))) return true;
      const double share = latest.cost_change / std::abs(latest.cost + latest.cost_change);
      if (share <= options_.function_tolerance) {
        return progress_.End(
            CONVERGENCE,
            absl::StrFormat("Function tolerance reached: |change| / cost = %.2e <= %.2e.", share,
                            options_.function_tolerance));
      }
    }
    if (latest.iteration >= options_.max_num_iterations) {
      return progress_.End(
          NO_CONVERGENCE, absl::StrFormat("Reached the limit of %d iterations.", latest.iteration));
    }
    return progress_.seconds() >= options_.max_solver_time_in_seconds &&
           progress_.End(NO_CONVERGENCE,
                         absl::StrFormat("Time limit reached: %.3g s.", progress_.seconds()));
  }

  const Options& options_;
  const GradientProblem& problem_;
  internal::Progress& progress_;
  Summary& summary_;
  Descent descent_;
  IterationSummary pending_;  // The counts of the search under way.
};

std::string CheckProblem(const GradientProblem& problem, const double* parameters) {
  if (problem.function() == nullptr || parameters == nullptr)
    return "The function or the parameters are null.";
  const int size = problem.NumParameters();
  const int ambient = problem.manifold() != nullptr ? problem.manifold()->AmbientSize() : size;
  if (size > 0 && ambient == size) return {};
  return absl::StrFormat("The function has %d parameters, and its manifold has %d.", size, ambient);
}

}  // namespace

void GradientProblem::Adopt(LocalParameterization* parameterization) {
  parameterization_.reset(parameterization);
  if (parameterization != nullptr) manifold_ = internal::AsManifold(*parameterization);
}

bool GradientProblem::Evaluate(const double* parameters, double* cost, double* gradient) const {
  if (gradient == nullptr || manifold_ == nullptr)
    return function_->Evaluate(parameters, cost, gradient);
  std::vector<double> ambient(NumParameters());
  return function_->Evaluate(parameters, cost, ambient.data()) &&
         manifold_->RightMultiplyByPlusJacobian(parameters, 1, ambient.data(), gradient);
}

bool GradientProblem::Plus(const double* x, const double* delta, double* x_plus_delta) const {
  if (manifold_ != nullptr) return manifold_->Plus(x, delta, x_plus_delta);
  std::transform(x, x + NumParameters(), delta, x_plus_delta, std::plus<>());
  return true;
}

void GradientProblemSolver::Solve(const Options& options, const GradientProblem& problem,
                                  double* parameters, Summary* summary) {
  if (summary == nullptr) {
    LOG(ERROR) << "Solve: the summary is null, and nothing was solved.";
    return;
  }
  *summary = Summary();
  internal::Progress progress(options, LINE_SEARCH, *summary);
  std::string complaint = CheckProblem(problem, parameters);
  if (complaint.empty() && options.IsValid(&complaint)) {
    summary->num_parameters = problem.NumParameters();
    summary->num_tangent_parameters = summary->num_local_parameters =
        problem.NumTangentParameters();
    Run(options, problem, progress, *summary).Solve(parameters);
  } else {
    progress.End(FAILURE, complaint);
  }
  LOG_IF(ERROR, summary->termination_type == FAILURE) << "Solve failed. " << summary->message;
  summary->total_time_in_seconds = progress.seconds();
}

void Solve(const Options& options, const GradientProblem& problem, double* parameters,
           Summary* summary) {
  GradientProblemSolver().Solve(options, problem, parameters, summary);
}

}  // namespace ceres
