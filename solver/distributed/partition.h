// A block-sparse problem that ranks share. Each has some tracks with their residuals, and a copy of
// the reduced system's variables. Sums over the reduced columns are all-reduced, and all that
// follows from them, CG included, is computed alike on every rank.
#pragma once

#include "solver/planning/plan.h"

namespace piazzi::internal {

// Throws unless the ranks have the same reduced system and options.
void RequireSameProblem(const Program& program, const Options& options);

// That of the whole problem, the same on each rank.
ProblemShape WholeShape(const Ranks& ranks, const ProblemShape& own);

// The methods are those that one process would choose for the whole, so that the number of ranks
// does not change the path of a solve. The memory is planned for this rank's partition.
Result<SolvePlan> PlanPartition(const Ranks& ranks, const ProblemShape& whole,
                                const ProblemShape& own, Hardware hardware,
                                const Requests& options);

// Adds the other ranks' variables.
void CountAllVariables(const Program& program, Summary& summary);

// Fills in what a summary says of several ranks. `before` is the traffic when the run began.
void SummarizeRanks(const Ranks& ranks, const Traffic& before, Summary& summary);
Traffic TrafficSoFar(const Ranks& ranks);

}  // namespace piazzi::internal
