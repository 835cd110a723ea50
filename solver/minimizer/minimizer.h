// Minimises a model: by one trust-region descent, or by several if a small problem gives trouble.
#pragma once

#include <limits>

#include "base/stopwatch.h"
#include "piazzi/base/status.h"
#include "piazzi/solver/options.h"
#include "piazzi/solver/summary.h"
#include "solver/minimizer/trust_region_model.h"

namespace piazzi::internal {

// All that the loop carries from one iteration to the next. With the model's current point, it is
// enough to continue a solve.
struct MinimizerState {
  int iteration = 0;
  double cost = 0;
  double radius = 0;         // 0: start from Options::initial_radius.
  double shrink_factor = 2;  // Divides the radius at the next rejected step.
  double distance = 0;       // The sum of the accepted steps' scaled lengths.
  int rejections = 0;        // In a row.
  bool inner_iterations = false;
  bool downhill_only = false;  // Going uphill has failed once.

  // These stay as they start. They are for the Ceres layer.
  double gradient_limit = 0;  // On its largest component.
  double min_gain = 1e-3;     // Of a step that is accepted.
  double largest_radius = std::numeric_limits<double>::infinity();
};

// The clock of a solve, which leaves out the time spent starting the Context.
struct SolveClock {
  Stopwatch stopwatch;
  double offset = 0;
  double seconds() const { return stopwatch.seconds() + offset; }
};

Status CheckOptions(const Options& options);

// Leaves the best point as the model's current one, without publishing it. It fills in the costs,
// termination, message, iterations and phase times of `summary`. An error means that there is no
// usable result.
Status Minimize(TrustRegionModel& model, const Options& options, const SolveClock& clock,
                MinimizerState& state, Summary& summary);

}  // namespace piazzi::internal
