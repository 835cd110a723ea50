#pragma once

#include <string>

#include "ceres/internal/minimizer_options.h"

namespace ceres {

class GradientProblem;

// Minimises by line searches along quasi-Newton or conjugate directions.
class GradientProblemSolver {
 public:
  struct Options : internal::MinimizerOptions {
    // On failure `error`, unless it is null, gets the cause.
    bool IsValid(std::string* error) const;
  };

  struct Summary : internal::MinimizerSummary {
    std::string BriefReport() const;
    std::string FullReport() const;

    // Evaluations without the gradient, and with it.
    int num_cost_evaluations = -1, num_gradient_evaluations = -1;
    double cost_evaluation_time_in_seconds = -1, gradient_evaluation_time_in_seconds = -1;
    // The same number, under its two names.
    int num_tangent_parameters = -1, num_local_parameters = -1;
  };

  virtual ~GradientProblemSolver() = default;
  virtual void Solve(const Options& options, const GradientProblem& problem, double* parameters,
                     Summary* summary);
};

void Solve(const GradientProblemSolver::Options& options, const GradientProblem& problem,
           double* parameters, GradientProblemSolver::Summary* summary);

}  // namespace ceres
