// Improves each variable of the eliminated group on its own, with all others fixed.
#pragma once

#include "evaluation/evaluator.h"

namespace piazzi::internal {

// The defaults suit squared residuals, for which one Gauss-Newton step is all but exact.
struct InnerEffort {
  bool robust = false;    // Each variable takes as many steps as its loss needs.
  double negligible = 0;  // A decrease of the whole cost that is not worth more steps.
  bool guess = true;
};

// A variable takes the best of: where it is, the steps from there, and, if its residuals have a
// Guess, the place which that gives and the steps from it. The guess brings back points that a
// rough start has left behind their cameras or far away, from where no local step returns, and
// those that have followed a wrong observation.
//
// `step` is scratch memory with an entry for each column. False, with nothing changed, if there are
// no tracks or no memory for their sums.
bool RunInnerIteration(Evaluator& evaluator, const InnerEffort& effort, State& point, double* step);

}  // namespace piazzi::internal
