// The one trust-region loop: a descent from the model's current point.
#pragma once

#include <optional>

#include "solver/minimizer/convergence.h"
#include "solver/minimizer/step_strategy.h"
#include "solver/minimizer/watchdog.h"

namespace piazzi::internal {

class TrustRegion {
 public:
  TrustRegion(TrustRegionModel& model, const Options& options, Strategy strategy,
              IterationControl& control, MinimizerState& state);
  TrustRegion(const TrustRegion&) = delete;
  TrustRegion& operator=(const TrustRegion&) = delete;

  // Evaluates and records the first point of a solve.
  Status Begin();
  // Takes steps until it comes to an end or is stopped, or until the solve has made that many
  // iterations. It leaves the model at its best point, from where it can go on.
  void Descend(int pause_at = std::numeric_limits<int>::max());
  // The same, but a point counts as the best so far only if its cost is below `cost_to_beat`.
  void Challenge(double cost_to_beat, int pause_at);
  // The model has been elsewhere since the last step.
  void Returned() { linearized_ = false; }

  const std::optional<Ending>& ending() const { return ending_; }
  bool step_failed() const { return step_failed_; }
  bool large_step_failed() const { return large_step_failed_; }
  // Whether some parameter has lost all but a thousandth of its effect on the way.
  bool column_faded() const { return column_faded_; }

 private:
  // A step that met a tolerance may have been small only for its damping. Steps with less then
  // probe for a gain: first with the least, and from there upwards.
  struct Probe {
    double cost = 0, radius = 0;  // After the small step, and of it.
    Ending ending;                // If they find none.
    bool open = true;             // No step has been accepted since.
  };

  bool Prepare();
  Status Linearize();
  void Iterate();
  std::optional<Trial> TryStep(Iteration& iteration);
  void InnerIteration(Trial& trial);
  bool IsAcceptable(const Trial& trial, double gain) const;
  std::optional<Probe> TestConvergence(const Trial& trial, const Iteration& iteration);
  bool IsOnItsWay(const Trial& trial, const Iteration& iteration, double previous_prediction) const;
  void StartProbe(const Probe& probe);
  void Accept(const Trial& trial, double gain);
  bool GoUphill(const Trial& trial);
  void Reject(std::optional<Trial> trial, double gain);
  void AdaptCurvature(const Trial& trial, double gain);
  void SetCurvatureLevel(int level);
  void NoteFailure(const Trial& trial);
  void Record(Iteration iteration);
  bool probing() const { return probe_ && probe_->open; }

  TrustRegionModel& model_;
  IterationControl& control_;
  const Options& options_;
  MinimizerState& state_;
  LevenbergMarquardt levenberg_marquardt_;
  Dogleg dogleg_;
  StepStrategy& strategy_;
  Watchdog watchdog_;
  DerivativeCheck derivatives_;
  Linearization linearization_;
  std::optional<Probe> probe_;
  std::optional<Ending> ending_;
  double cost_to_beat_ = HUGE_VAL;
  double previous_prediction_ = 0;  // Of the step before, if that met a tolerance.
  bool linearized_ = false, step_failed_ = false, large_step_failed_ = false, column_faded_ = false;
};

}  // namespace piazzi::internal
