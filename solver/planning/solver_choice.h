// The planner's second stage: the choices that need the pattern, or that show only while solving.
#pragma once

#include <memory>

#include "linear_solvers/linear_system_solver.h"
#include "solver/planning/planner.h"

namespace piazzi::internal {

// The plan is kept up to date with what runs, and outlives the solver.
std::unique_ptr<LinearSystemSolver> MakeLinearSystemSolver(Evaluator& evaluator,
                                                           const ProblemShape& shape,
                                                           const Options& options, SolvePlan& plan);

}  // namespace piazzi::internal
