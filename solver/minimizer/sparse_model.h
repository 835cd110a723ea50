// The minimizer's model of a block-sparse problem.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "evaluation/evaluator.h"
#include "linear_solvers/linear_system_solver.h"
#include "solver/minimizer/column_scaling.h"
#include "solver/minimizer/small_fit.h"
#include "solver/minimizer/trust_region_model.h"
#include "solver/planning/plan.h"

namespace piazzi::internal {

class SparseModel final : public TrustRegionModel {
 public:
  // The planned program outlives the model.
  SparseModel(Backend& host, Backend& backend, const PlannedProgram& planned);

  // Begins a solve. With `reload`, reads the caller's memory again.
  void Start(const Options& options, bool reload);
  // True if a solve of the same problem would not go the same way again.
  bool Adapted() const { return raised_ || solver_->Adapted(); }
  bool raised() const { return raised_; }
  const PlanChanges& changes() const { return changes_; }
  Evaluator& evaluator() { return evaluator_; }

  void ScaleBy(Span<const double> sizes) { scaling_.Follow(sizes); }
  // Replaces b by x in (J'J + damping D^2) x = b, at the latest linearisation. With `again`, the
  // matrix is that of the call before.
  bool SolveFor(double damping, bool again, double* b);
  // The 2-norm of the free gradient, at the latest linearisation.
  double GradientLength();
  // Try, but the candidate is written to the caller's variables, and `ready` called, before its
  // cost is evaluated.
  Trial TryInPublic(const StepMix& mix, FunctionRef<void()> ready);

  Result<Linearization> Linearize() override;
  DampedSolve Solve(double damping, FunctionRef<bool()> stop) override;
  Trial Try(const StepMix& mix) override;
  void Accept() override;
  DampingRange damping_range() const override;
  DoglegTerms Dogleg() override;
  double InnerIteration(const Trial& trial) override;
  double settled_share() const override;
  void SetMinCurvature(double share) override { min_curvature_ = share; }
  bool IsRounding(double decrease) override;
  bool IsShort(double share) override;
  bool Remember(Bookmark bookmark) override;
  void Return(Bookmark bookmark) override;
  void RenewScaling() override;
  bool RaisePrecision() override;
  void Publish() override;
  bool CanStartOver() const override { return small_fit_.has_value(); }
  void BoundFirstStep() override { step_bound_ = small_fit_ ? 1 : 0; }
  double StartOver(Caution caution) override;

 private:
  int64_t FreeValues() const;
  bool HasLandmarks() const;
  // Adds the variables that are on a bound and that `direction` times `sign` presses against it.
  int64_t AddToActiveSet(double sign, const double* direction);
  // Over the columns of all ranks.
  StepSums Sum(const double* step);
  double Overshoot(const double* step);
  // Try, up to the cost.
  Trial Propose(const StepMix& mix);
  Trial Move(const StepMix& mix);
  void MakeCandidate(double* step);
  // Fills in the norm and the predicted decrease, by a product with the Jacobian.
  void Predict(const double* step, Trial& trial);
  void MakeClippedCandidate(const StepMix& mix, double overshoot, Trial& trial);
  double* MixStep(const StepMix& mix);

  Backend& backend_;
  const Program& program_;
  const SolvePlan& plan_;
  PlanChanges changes_;
  StepKernels& kernels_;
  int64_t size_;
  bool has_bounds_;
  Evaluator evaluator_;
  State candidate_;
  Array<double> gradient_, newton_;
  ColumnScaling scaling_;
  Array<double> mixed_step_;  // Only a dogleg or a bound needs a step besides the solver's.
  std::array<Array<double>, 2> bookmarks_;
  std::optional<SmallFit> small_fit_;
  std::unique_ptr<LinearSystemSolver> solver_;
  CgRule rule_;
  double damping_ = 0, largest_diagonal_ = 0;
  double cost_ = 0, function_tolerance_ = 0, min_curvature_ = 1;
  bool robust_ = false, dogleg_ = false, raised_ = false, allows_inner_iterations_ = true;
  double step_bound_ = 0;      // See BoundedShare.
  bool has_callback_ = false;  // It may change measurements between two steps.
  bool cautious_ = false;      // In a try by Caution::kBySize.
};

}  // namespace piazzi::internal
