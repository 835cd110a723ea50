// From Ceres's options to Piazzi's, and from what ran back to Ceres's summary.
#pragma once

#include "ceres/solver.h"
#include "compat/problem/native_problem.h"
#include "piazzi/solver/options.h"
#include "piazzi/solver/summary.h"

namespace ceres::internal {

// Then the time that the GPU takes to start does not count against it.
bool NamesCuda(const Solver::Options& options);

// Without the time limit.
piazzi::Options NativeOptions(const Solver::Options& options, const ProblemStore& store,
                              const NativeProblem::Counts& counts);

// Fills in what the caller asked for.
void DescribeRequest(const Solver::Options& options, const ProblemStore& store,
                     Solver::Summary& summary);

// Fills in what ran.
void DescribePlan(const Solver::Options& options, const piazzi::Plan& plan,
                  Solver::Summary& summary);

}  // namespace ceres::internal
