// Improves each variable of the eliminated group on its own, with all others fixed.
#pragma once

#include "evaluation/evaluator.h"

namespace piazzi::internal {

// A variable takes the best of: where it is, a Gauss-Newton step from there, and, if its residuals
// have a Guess, the place which that gives and a step from it. The guess brings back points that a
// rough start has left behind their cameras or far away, from where no local step returns.
//
// `step` is scratch memory with an entry for each column. False, with nothing changed, if there are
// no tracks or no memory for their sums.
bool RunInnerIteration(Evaluator& evaluator, State& point, double* step);

}  // namespace piazzi::internal
