#pragma once

#include "ceres/cost_function.h"
#include "ceres/numeric_diff_options.h"
#include "ceres/types.h"

namespace ceres {
namespace internal {

// Does the work of CostFunction::Evaluate, and asks `function` for residuals only.
bool EvaluateByDifferences(const CostFunction& function, NumericDiffMethodType method,
                           const NumericDiffOptions& options, double const* const* parameters,
                           double* residuals, double** jacobians);

}  // namespace internal
}  // namespace ceres
