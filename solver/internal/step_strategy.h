// How a trust-region radius becomes a step, and how the step's outcome changes the radius.
#pragma once

#include <optional>

#include "piazzi/solver/internal/minimizer.h"
#include "piazzi/solver/internal/model.h"

namespace piazzi::internal {

class StepStrategy {
 public:
  virtual ~StepStrategy() = default;
  // Empty if the linear solve failed. Adds the solver's steps to `linear_iterations`.
  virtual std::optional<StepMix> Propose(Model& model, const MinimizerState& state,
                                         FunctionRef<bool()> stop, int& linear_iterations) = 0;
  virtual void Accepted(double gain, MinimizerState& state) = 0;
  virtual void Rejected(MinimizerState& state) = 0;
  // The model has been linearised again.
  virtual void Forget() {}
};

// Damps by D^2 / radius, with Nielsen's (1999) smooth update of the radius.
class LevenbergMarquardt final : public StepStrategy {
 public:
  std::optional<StepMix> Propose(Model& model, const MinimizerState& state,
                                 FunctionRef<bool()> stop, int& linear_iterations) override;
  void Accepted(double gain, MinimizerState& state) override;
  void Rejected(MinimizerState& state) override;
};

// Powell's path from the Cauchy point to the Gauss-Newton point, cut where |D s| is the radius. A
// rejected step needs no new linear solve.
class Dogleg final : public StepStrategy {
 public:
  std::optional<StepMix> Propose(Model& model, const MinimizerState& state,
                                 FunctionRef<bool()> stop, int& linear_iterations) override;
  void Accepted(double gain, MinimizerState& state) override;
  void Rejected(MinimizerState& state) override;
  void Forget() override { terms_.reset(); }

 private:
  // Keeps the Gauss-Newton system definite when the problem has a free gauge.
  static constexpr double kLeastDamping = 1e-10;
  double damping_ = kLeastDamping;
  std::optional<DoglegTerms> terms_;
  double length_ = 0;  // |D s| of the latest step.
};

}  // namespace piazzi::internal
