#pragma once

#include <memory>

#include "ceres/autodiff_manifold.h"
#include "ceres/local_parameterization.h"

namespace ceres {

// The parameterization of a functor with a template operator()(x, delta, x_plus_delta).
template <typename Functor, int kGlobalSize, int kLocalSize>
class AutoDiffLocalParameterization : public LocalParameterization {
 public:
  AutoDiffLocalParameterization() : functor_(std::make_unique<Functor>()) {}
  // Takes ownership.
  explicit AutoDiffLocalParameterization(Functor* functor) : functor_(functor) {}

  int GlobalSize() const override { return kGlobalSize; }
  int LocalSize() const override { return kLocalSize; }
  bool Plus(const double* x, const double* delta, double* x_plus_delta) const override {
    return (*functor_)(x, delta, x_plus_delta);
  }
  bool ComputeJacobian(const double* x, double* jacobian) const override {
    const double zero[kLocalSize] = {};
    return internal::DifferentiateAt<kGlobalSize, kLocalSize, kGlobalSize>(x, zero, *functor_,
                                                                           jacobian);
  }

  const Functor& functor() const { return *functor_; }

 private:
  std::unique_ptr<Functor> functor_;
};

}  // namespace ceres
