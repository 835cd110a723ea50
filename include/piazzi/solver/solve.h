// Solves a Problem.
#pragma once

#include "piazzi/base/context.h"
#include "piazzi/base/status.h"
#include "piazzi/solver/options.h"
#include "piazzi/solver/problem.h"
#include "piazzi/solver/summary.h"

namespace piazzi {

// Minimises the problem's cost, and writes the best point to its variables. After an error they
// are as they were, unless Options::update_values_for_callback is set. Separate problems with
// separate contexts may be solved at the same time.
Result<Summary> Solve(Problem& problem, const Options& options, Context& context);

// The same with a default context, which the problem keeps.
Result<Summary> Solve(Problem& problem, const Options& options = {});

// The same for loops that run at sensor rate. It reuses the memory of `summary`. The problem keeps
// its analysis, so on the CPU solving an unchanged structure again allocates nothing.
Status Solve(Problem& problem, const Options& options, Context& context, Summary& summary);

}  // namespace piazzi
