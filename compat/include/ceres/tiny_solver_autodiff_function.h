#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "ceres/internal/autodiff.h"
#include "ceres/types.h"

namespace ceres {

// A function for TinySolver, from a borrowed functor with a template operator()(parameters,
// residuals). With Eigen::Dynamic residuals the functor also has NumResiduals().
template <typename CostFunctor, int kNumResiduals, int kNumParameters, typename T = double>
class TinySolverAutoDiffFunction {
 public:
  using Scalar = T;
  enum { NUM_RESIDUALS = kNumResiduals, NUM_PARAMETERS = kNumParameters };

  explicit TinySolverAutoDiffFunction(const CostFunctor& functor) : functor_(functor) {}

  bool operator()(const T* parameters, T* residuals, T* jacobian) const {
    if (jacobian == nullptr) return functor_(parameters, residuals);
    const int rows = NumResiduals();
    internal::Scratch<T, kNumResiduals * kNumParameters> by_rows(rows * kNumParameters);
    if (!internal::DifferentiateStrided<kNumResiduals,
                                        internal::StaticParameterDims<kNumParameters>>(
            functor_, rows, parameters, residuals, by_rows.data(), 1)) {
      return false;
    }
    internal::Transpose(by_rows.data(), rows, kNumParameters, jacobian);
    return true;
  }

  int NumResiduals() const {
    return Rows(std::integral_constant<bool, kNumResiduals == DYNAMIC>());
  }

 private:
  int Rows(std::false_type /*dynamic*/) const { return kNumResiduals; }
  int Rows(std::true_type /*dynamic*/) const { return functor_.NumResiduals(); }

  const CostFunctor& functor_;
};

}  // namespace ceres
