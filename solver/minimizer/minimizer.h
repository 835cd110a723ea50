// Minimises a model: by one trust-region descent, or by several if a small problem gives trouble.
#pragma once

#include <limits>

#include "piazzi/base/status.h"
#include "piazzi/solver/options.h"
#include "solver/minimizer/iteration_control.h"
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
  int curvature_level = 0;     // How closely J'J follows robust losses. At 0 it only reweights.

  // These stay as they start. They are for the Ceres layer.
  double gradient_limit = 0;  // On its largest component.
  double min_gain = 1e-3;     // Of a step that is accepted.
  double largest_radius = std::numeric_limits<double>::infinity();
};

Status CheckOptions(const Options& options);

// Leaves the best point as the model's current one, without publishing it. The options' limits and
// callback are the control's business. An error means that there is no usable result.
Status Minimize(TrustRegionModel& model, const Options& options, IterationControl& control,
                MinimizerState& state);

}  // namespace piazzi::internal
