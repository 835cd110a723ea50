// Improves each variable of the track group on its own, with all others fixed.
#pragma once

#include "piazzi/evaluation/internal/evaluator.h"

namespace piazzi::internal {

// A variable takes the best of: where it is, a Gauss-Newton step from there, and, if its residuals
// have a Guess, the place which that gives and a step from it. The guess brings back points that a
// rough start has left behind their cameras or far away, from where no local step returns.
class TrackPolisher {
 public:
  explicit TrackPolisher(Evaluator& evaluator);
  static int64_t BytesNeeded(Evaluator& evaluator);

  // `step` is scratch memory with an entry for each column.
  void Polish(State& point, double* step);

 private:
  Evaluator& evaluator_;
  StepKernels& kernels_;
  const VariableGroup& group_;
  bool has_guess_ = false;
  State trial_;
  Array<double> best_costs_;
};

}  // namespace piazzi::internal
