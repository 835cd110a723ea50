#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "ceres/cost_function.h"
#include "ceres/dynamic_numeric_diff_cost_function.h"
#include "ceres/internal/eigen.h"
#include "ceres/internal/jacobian_comparison.h"
#include "ceres/local_parameterization.h"
#include "ceres/manifold.h"
#include "ceres/numeric_diff_options.h"

namespace ceres {

// Compares a cost function's Jacobians with finite differences, by the tangent vectors.
class GradientChecker {
 public:
  struct ProbeResults {
    bool return_value = false;  // Of the cost function.
    Vector residuals;
    std::vector<Matrix> jacobians, local_jacobians, numeric_jacobians, local_numeric_jacobians;
    double maximum_relative_error = 0;
    std::string error_log;
  };

  // Borrows the function and the manifolds. The list, or any entry of it, may be null.
  GradientChecker(const CostFunction* function, const std::vector<const Manifold*>* manifolds,
                  const NumericDiffOptions& options)
      : function_(function), options_(options) {
    if (manifolds != nullptr) manifolds_ = *manifolds;
  }
  template <typename P, internal::IfParameterization<P> = 0>
  GradientChecker(const CostFunction* function, const std::vector<const P*>* parameterizations,
                  const NumericDiffOptions& options)
      : function_(function), options_(options) {
    if (parameterizations == nullptr) return;
    for (const P* entry : *parameterizations) {
      adapters_.push_back(entry != nullptr ? internal::AsManifold(*entry) : nullptr);
      manifolds_.push_back(adapters_.back().get());
    }
  }

  // True if every entry agrees to that share of its size. `results` may be null.
  bool Probe(double const* const* parameters, double relative_precision,
             ProbeResults* results) const {
    const internal::JacobianComparison comparison = internal::CompareJacobians(
        *function_, manifolds_, options_, parameters, relative_precision);
    if (results != nullptr) *results = Convert(comparison);
    return comparison.complaint.empty();
  }

 private:
  static ProbeResults Convert(const internal::JacobianComparison& comparison) {
    const auto rows = static_cast<Eigen::Index>(comparison.residuals.size());
    const auto matrix = [rows](const std::vector<double>& entries) {
      return ConstMatrixRef(entries.data(), rows, static_cast<Eigen::Index>(entries.size()) / rows);
    };
    ProbeResults results;
    results.return_value = comparison.evaluated;
    results.residuals = ConstVectorRef(comparison.residuals.data(), rows);
    for (const auto& block : comparison.blocks) {
      results.jacobians.emplace_back(matrix(block.given));
      results.local_jacobians.emplace_back(matrix(block.given_tangent));
      results.numeric_jacobians.emplace_back(matrix(block.numeric));
      results.local_numeric_jacobians.emplace_back(matrix(block.numeric_tangent));
    }
    results.maximum_relative_error = comparison.largest_error;
    results.error_log = comparison.complaint;
    return results;
  }

  const CostFunction* function_;
  std::vector<std::unique_ptr<Manifold>> adapters_;
  std::vector<const Manifold*> manifolds_;
  NumericDiffOptions options_;
};

}  // namespace ceres
