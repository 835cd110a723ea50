// Tells the caller how long a reconstruction may still take.
#pragma once

#include "piazzi/problems/tomography/reconstruct.h"
#include "solver/minimizer/solve_clock.h"

namespace piazzi::internal {

class TimeLeft {
 public:
  TimeLeft(const tomography::ReconstructOptions& options, const SolveClock& clock, int slabs)
      : options_(options), clock_(clock), progress_{0, slabs}, started_(clock.seconds()) {}

  // The options, with a callback that also tells this of each iteration.
  tomography::ReconstructOptions Watching();
  void EndSlab();

 private:
  double StepsLeft(const Iteration& latest) const;
  void Observe(const Iteration& latest);

  const tomography::ReconstructOptions& options_;
  const SolveClock& clock_;
  tomography::Progress progress_;
  double started_, slab_started_ = started_;
  std::vector<Iteration> steps_;  // Of this slab.
};

}  // namespace piazzi::internal
