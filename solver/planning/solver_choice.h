// The planner's second stage: the choices that need the pattern, or that show only while solving.
#pragma once

#include <memory>

#include "evaluation/evaluator.h"
#include "linear_solvers/linear_system_solver.h"
#include "solver/planning/plan.h"

namespace piazzi::internal {

// The solver notes in `changes` where it departs from the plan. All three arguments outlive it.
std::unique_ptr<LinearSystemSolver> MakeLinearSystemSolver(Evaluator& evaluator,
                                                           const PlannedProgram& planned,
                                                           PlanChanges& changes);

}  // namespace piazzi::internal
