#pragma once

#include <string>
#include <vector>

#include "ceres/cost_function.h"
#include "ceres/manifold.h"
#include "ceres/numeric_diff_options.h"

namespace ceres {
namespace internal {

// GradientChecker::ProbeResults without Eigen, whose objects never cross into the library.
struct JacobianComparison {
  struct Block {
    std::vector<double> given, numeric, given_tangent, numeric_tangent;
  };

  bool evaluated = false;
  std::vector<double> residuals;
  std::vector<Block> blocks;
  double largest_error = 0;
  std::string complaint;  // Empty if they agree.
};

// `manifolds` is empty, or has an entry for each block, which may be null.
JacobianComparison CompareJacobians(const CostFunction& function,
                                    const std::vector<const Manifold*>& manifolds,
                                    const NumericDiffOptions& options,
                                    double const* const* parameters, double relative_precision);

}  // namespace internal
}  // namespace ceres
