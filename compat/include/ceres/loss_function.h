// Robust losses. A residual block r costs rho(s) / 2, with s = |r|^2.
#pragma once

#include <glog/logging.h>

#include <memory>

#include "ceres/internal/ownership.h"
#include "ceres/types.h"

namespace ceres {

class LossFunction {
 public:
  virtual ~LossFunction();

  // Gives rho(s) and its first two derivatives.
  virtual void Evaluate(double s, double out[3]) const = 0;

 private:
  friend struct internal::Access;
  mutable internal::OwnerCount owners_;
};

// s
class TrivialLoss : public LossFunction {
 public:
  void Evaluate(double s, double out[3]) const override;
};

#define PIAZZI_LOSS_WITH_SCALE(Name)                       \
  class Name : public LossFunction {                       \
   public:                                                 \
    explicit Name(double a) : a_(a) {}                     \
    void Evaluate(double s, double out[3]) const override; \
                                                           \
   private:                                                \
    double a_;                                             \
  }
PIAZZI_LOSS_WITH_SCALE(HuberLoss);     // s up to a^2, then 2 a sqrt(s) - a^2
PIAZZI_LOSS_WITH_SCALE(SoftLOneLoss);  // 2 a^2 (sqrt(1 + s / a^2) - 1)
PIAZZI_LOSS_WITH_SCALE(CauchyLoss);    // a^2 log(1 + s / a^2)
PIAZZI_LOSS_WITH_SCALE(ArctanLoss);    // a atan(s / a)
PIAZZI_LOSS_WITH_SCALE(TukeyLoss);     // a^2 (1 - (1 - s / a^2)^3) / 3 up to a^2, then a^2 / 3
#undef PIAZZI_LOSS_WITH_SCALE

// b log(1 + exp((s - a) / b)), less its value at 0.
class TolerantLoss : public LossFunction {
 public:
  TolerantLoss(double a, double b) : a_(a), b_(b) {}
  void Evaluate(double s, double out[3]) const override;

 private:
  double a_, b_;
};

// In the next three, a null loss is the trivial one.

// f(g(s))
class ComposedLoss : public LossFunction {
 public:
  ComposedLoss(const LossFunction* f, Ownership ownership_f, const LossFunction* g,
               Ownership ownership_g)
      : outer_(f, {ownership_f}), inner_(g, {ownership_g}) {}
  void Evaluate(double s, double out[3]) const override;

 private:
  internal::MaybeOwned<const LossFunction> outer_, inner_;
};

// a rho(s)
class ScaledLoss : public LossFunction {
 public:
  ScaledLoss(const LossFunction* rho, double a, Ownership ownership)
      : loss_(rho, {ownership}), factor_(a) {}
  void Evaluate(double s, double out[3]) const override;

 private:
  internal::MaybeOwned<const LossFunction> loss_;
  double factor_;
};

// A loss that can be swapped after it has been given to a problem.
class LossFunctionWrapper : public LossFunction {
 public:
  LossFunctionWrapper(LossFunction* rho, Ownership ownership) : loss_(rho, {ownership}) {}
  void Evaluate(double s, double out[3]) const override;
  void Reset(LossFunction* rho, Ownership ownership) { loss_ = {rho, {ownership}}; }

 private:
  internal::MaybeOwned<const LossFunction> loss_;
};

}  // namespace ceres
