// How a trust-region radius becomes a step, and how the step's outcome changes the radius.
#pragma once

#include <optional>

#include "solver/minimizer/minimizer.h"
#include "solver/minimizer/trust_region_model.h"

namespace piazzi::internal {

class StepStrategy {
 public:
  StepStrategy(TrustRegionModel& model, MinimizerState& state) : model_(model), state_(state) {}
  virtual ~StepStrategy() = default;

  // Chooses the first radius.
  virtual void Begin() = 0;
  // Whether the steps are Gauss-Newton's, for all but the softest directions.
  virtual bool IsUndamped() const = 0;
  // Makes the next step a Gauss-Newton step with this damping.
  virtual void Relax(double damping) = 0;
  // Empty if the linear solve failed. Adds the solver's steps to `linear_iterations`.
  virtual std::optional<StepMix> Propose(FunctionRef<bool()> stop, int& linear_iterations) = 0;
  // At most how much more a step with only `least` damping would have predicted than the latest.
  virtual double HiddenDecrease(const Trial& trial, double least) const = 0;
  virtual void Accepted(const Trial& trial, double gain) = 0;
  virtual void Rejected(const std::optional<Trial>& trial) = 0;
  // The model has been linearised again.
  virtual void Forget() {}

 protected:
  // The damping after a step that went as predicted.
  double Lowered(double damping, const Trial& trial, double factor) const;

  TrustRegionModel& model_;
  MinimizerState& state_;
};

// Damps by D^2 / radius, with Nielsen's (1999) smooth update of the radius. As in More (1978), a
// step that fails is followed by a shorter one, however little damping it had.
class LevenbergMarquardt final : public StepStrategy {
 public:
  using StepStrategy::StepStrategy;
  void Begin() override;
  bool IsUndamped() const override;
  void Relax(double damping) override;
  std::optional<StepMix> Propose(FunctionRef<bool()> stop, int& linear_iterations) override;
  double HiddenDecrease(const Trial& trial, double least) const override;
  void Accepted(const Trial& trial, double gain) override;
  void Rejected(const std::optional<Trial>& trial) override;
};

// Powell's path from the Cauchy point to the Gauss-Newton point, cut where |D s| is the radius. A
// rejected step needs no new linear solve.
class Dogleg final : public StepStrategy {
 public:
  using StepStrategy::StepStrategy;
  void Begin() override;
  bool IsUndamped() const override;
  void Relax(double damping) override;
  std::optional<StepMix> Propose(FunctionRef<bool()> stop, int& linear_iterations) override;
  double HiddenDecrease(const Trial& trial, double least) const override;
  void Accepted(const Trial& trial, double gain) override;
  void Rejected(const std::optional<Trial>& trial) override;
  void Forget() override { terms_.reset(); }

 private:
  // With less, the directions that a bundle's data barely see make up most of the Gauss-Newton
  // step, and leave little of the radius to the others.
  static constexpr double kFirstDamping = 1e-8;

  double damping_ = kFirstDamping;  // Of the Gauss-Newton point.
  bool cut_ = false;                // The latest step ended before that point.
  std::optional<DoglegTerms> terms_;
  double length_ = 0;  // |D s| of the latest step.
};

}  // namespace piazzi::internal
