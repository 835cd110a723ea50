#pragma once

#include <optional>
#include <string>

#include "ceres/solver.h"
#include "compat/problem/native_problem.h"
#include "solver/minimizer/sparse_model.h"

namespace ceres::internal {

// Stands between the minimizer and its model, to note what Ceres's summaries tell, and to run the
// evaluation callback and the gradient check.
class WatchedModel final : public piazzi::internal::TrustRegionModel {
 public:
  WatchedModel(piazzi::internal::SparseModel& model, const ProblemStore& store,
               const NativeProblem& native, const Solver::Options& options,
               Solver::Summary& summary);

  // The step since the last call, if the linear solver gave one.
  std::optional<piazzi::internal::Trial> TakeTrial() { return std::exchange(trial_, std::nullopt); }
  // At the current point.
  double gradient_max_norm() const { return gradient_max_norm_; }
  double gradient_norm() const { return gradient_norm_; }
  // Why the current point could not be linearised; or empty.
  const std::string& failure() const { return failure_; }

  piazzi::Result<piazzi::internal::Linearization> Linearize() override;
  piazzi::internal::DampedSolve Solve(double damping,
                                      piazzi::internal::FunctionRef<bool()> stop) override;
  piazzi::internal::Trial Try(const piazzi::internal::StepMix& mix) override;
  double InnerIteration(const piazzi::internal::Trial& trial) override;
  // Linearises at once, since an iteration's summary holds the gradient at its end.
  void Accept() override;

  piazzi::internal::DoglegTerms Dogleg() override { return model_.Dogleg(); }
  // A dogleg is for a few steps in real time, which are tuned to go no further than Ceres's.
  double settled_share() const override {
    return options_.trust_region_strategy_type == DOGLEG ? 0 : model_.settled_share();
  }
  void SetMinCurvature(double share) override { model_.SetMinCurvature(share); }
  bool IsRounding(double decrease) override { return model_.IsRounding(decrease); }
  piazzi::internal::DampingRange damping_range() const override { return model_.damping_range(); }
  void RenewScaling() override;
  bool RaisePrecision() override { return model_.RaisePrecision(); }
  void Publish() override { model_.Publish(); }

 private:
  piazzi::Result<piazzi::internal::Linearization> LinearizeNow(bool new_point);

  piazzi::internal::SparseModel& model_;
  const ProblemStore& store_;
  const NativeProblem& native_;
  const Solver::Options& options_;
  Solver::Summary& summary_;
  bool announces_;  // There is an evaluation callback.
  std::optional<piazzi::Result<piazzi::internal::Linearization>> ahead_;
  std::optional<piazzi::internal::Trial> trial_;
  double gradient_max_norm_ = 0, gradient_norm_ = 0;
  std::string failure_;
};

}  // namespace ceres::internal
