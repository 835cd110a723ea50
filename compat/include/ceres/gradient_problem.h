#pragma once

#include <memory>

#include "ceres/first_order_function.h"
#include "ceres/local_parameterization.h"
#include "ceres/manifold.h"

namespace ceres {

// A smooth function to minimise, over a manifold if one is given. It owns both.
class GradientProblem {
 public:
  explicit GradientProblem(FirstOrderFunction* function, Manifold* manifold = nullptr)
      : function_(function), manifold_(manifold) {}
  explicit GradientProblem(std::unique_ptr<FirstOrderFunction> function,
                           std::unique_ptr<Manifold> manifold = nullptr)
      : GradientProblem(function.release(), manifold.release()) {}
  template <typename P, internal::IfParameterization<P> = 0>
  GradientProblem(FirstOrderFunction* function, P* parameterization) : function_(function) {
    Adopt(parameterization);
  }

  int NumParameters() const { return function_->NumParameters(); }
  int NumTangentParameters() const {
    return manifold_ != nullptr ? manifold_->TangentSize() : NumParameters();
  }
  int NumLocalParameters() const { return NumTangentParameters(); }

  // The gradient, which may be null, is by the tangent vector.
  bool Evaluate(const double* parameters, double* cost, double* gradient) const;
  bool Plus(const double* x, const double* delta, double* x_plus_delta) const;

  const FirstOrderFunction* function() const { return function_.get(); }
  FirstOrderFunction* mutable_function() { return function_.get(); }
  const Manifold* manifold() const { return manifold_.get(); }
  Manifold* mutable_manifold() { return manifold_.get(); }
  const LocalParameterization* parameterization() const { return parameterization_.get(); }
  LocalParameterization* mutable_parameterization() { return parameterization_.get(); }

 private:
  void Adopt(LocalParameterization* parameterization);

  std::unique_ptr<FirstOrderFunction> function_;
  std::unique_ptr<LocalParameterization> parameterization_;
  std::unique_ptr<Manifold> manifold_;
};

}  // namespace ceres
