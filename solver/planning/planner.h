// Chooses how to solve a problem. These are pure functions of sizes, hardware and requests. They do
// not know the number of threads, so that it cannot change a result.
#pragma once

#include <cstdint>

#include "solver/planning/plan.h"

namespace piazzi::internal {

bool IsSchur(LinearSolver solver);

// Whether to open the GPU before planning, and once it is open, whether to plan for it.
bool WantsGpu(const ProblemShape& shape, const Hardware& hardware, const Requests& requests);

Result<SolvePlan> MakePlan(const ProblemShape& shape, const Hardware& hardware,
                           const Requests& requests);

// An upper estimate of the memory that a plan takes.
int64_t BytesNeeded(const ProblemShape& shape, const SolvePlan& plan);

}  // namespace piazzi::internal
