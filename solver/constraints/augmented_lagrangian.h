// Constraints, by the method of multipliers around the one minimizer.
#pragma once

#include "piazzi/solver/problem.h"
#include "solver/minimizer/iteration_control.h"

namespace piazzi::internal {

// Bounds on a variable that has a manifold count as constraints.
bool HasConstraints(const ProblemData& data);

// Each round minimises the cost plus the constraints' penalties, and is one iteration of `control`.
void SolveWithConstraints(Problem& problem, const Options& options, Context& context,
                          IterationControl& control);

}  // namespace piazzi::internal
