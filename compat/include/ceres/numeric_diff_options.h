#pragma once

namespace ceres {

struct NumericDiffOptions {
  // FORWARD and CENTRAL step by this share of a value, and by at least 1.5e-8.
  double relative_step_size = 1e-6;

  // RIDDERS starts from this share of a value, or of 1 if the value is smaller.
  double ridders_relative_initial_step_size = 1e-2;
  // Piazzi's extrapolation has a fixed schedule, so these three have no effect.
  int max_num_ridders_extrapolations = 10;
  double ridders_epsilon = 1e-12;
  double ridders_step_shrink_factor = 2.0;
};

}  // namespace ceres
