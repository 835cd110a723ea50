#pragma once

#include <functional>
#include <limits>

namespace ceres {
namespace internal {

struct TinySolverBase {
  enum Status {
    GRADIENT_TOO_SMALL,
    RELATIVE_STEP_SIZE_TOO_SMALL,
    COST_TOO_SMALL,
    HIT_MAX_ITERATIONS,
    COST_CHANGE_TOO_SMALL
  };

  struct Options {
    int max_num_iterations = 50;
    double gradient_tolerance = 1e-10;
    double parameter_tolerance = 1e-8;
    double function_tolerance = 1e-6;  // Of the change in the squared norm, not of its share.
    double cost_threshold = std::numeric_limits<double>::epsilon();
    double initial_trust_region_radius = 1e4;
  };

  struct Summary {
    double initial_cost = -1, final_cost = -1, gradient_max_norm = -1;
    int iterations = -1;
    Status status = HIT_MAX_ITERATIONS;
  };

  Options options;
  Summary summary;

 protected:
  void Minimize(const std::function<bool(const double*, double*, double*)>& function, int rows,
                int columns, double* parameters);
};

}  // namespace internal
}  // namespace ceres
