#include "solver/constraints/augmented_lagrangian.h"

#include <algorithm>
#include <cmath>

#include "base/guard.h"
#include "solver/constraints/manifold_bounds.h"
#include "solver/constraints/penalties.h"
#include "solver/minimizer/minimizer.h"
#include "solver/problem/value_backup.h"
#include "solver/sparse_solve.h"

namespace piazzi::internal {
namespace {

// Soft penalties leave the valleys wide, in which the first rounds find their way. Stiff ones make
// the multipliers converge fast, and cost a direct solver nothing once the point is near.
constexpr double kFirstStiffness = 1, kMaxStiffness = 1e12;
// The stiffness grows by the first factor unless a round divides the error by the second.
constexpr double kGrowth = 10, kFastProgress = 100;
// What a covariance sees of the active constraints.
constexpr double kFinalStiffness = 1e8;

class AugmentedLagrangian {
 public:
  AugmentedLagrangian(Problem& problem, const Options& options, Context& context,
                      IterationControl& control)
      : problem_(problem),
        options_(options),
        context_(context),
        control_(control),
        penalties_(context.host(), problem.data()),
        inner_(options) {
    inner_.callback = nullptr;
    inner_.update_values_for_callback = false;
    // FP32 and CG would lose the cost's curvature beside that of the penalties.
    if (inner_.precision == Precision::kAuto) inner_.precision = Precision::kDouble;
  }

  void Run() {
    Record({});
    if (control_.stopped()) inner_.max_iterations = 0;
    double stiffness = kFirstStiffness;
    for (int round = 1;; ++round) {
      const double previous = measures_.error;
      penalties_.SetStiffness(stiffness);
      const bool minimized = Minimize(inner_, latest_), balanced = Balance(stiffness);
      measures_ = penalties_.Measure(/*update_multipliers=*/minimized || balanced || round == 1);
      if (inner_.max_iterations > 0) Record(Round(round));
      if (Ends(stiffness, previous) || !control_.AllowsMore(round)) break;
      if (round == 1 || kFastProgress * measures_.error > previous)
        stiffness = std::min(kGrowth * stiffness, kMaxStiffness);
    }
    if (control_.summary().termination == Termination::kInfeasible) penalties_.ClearMultipliers();
    penalties_.SetStiffness(std::max(stiffness, kFinalStiffness),
                            2 * options_.constraint_tolerance);
    Summarize();
  }

 private:
  // Returns whether it moved.
  bool Minimize(const Options& options, Summary& summary) {
    IterationControl control(options, control_.clock(), summary);
    SparseSolve solve(problem_, options, context_, control);
    solve.Preprocess(options);
    solve.Minimize();
    solve.Finish();
    return summary.final_cost < summary.initial_cost;
  }

  // The model lacks the constraints' curvature, so steps along them overshoot, and a solve may end
  // before stiff penalties are in balance. Their forces would then be wrong. Steps with this
  // damping are short along the constraints, and whole across them.
  bool Balance(double stiffness) {
    constexpr double kCurvatures = 30;
    if (stiffness < kCurvatures || WasCutShort(latest_)) return false;
    Options options = inner_;
    options.initial_radius = stiffness / kCurvatures;
    options.max_iterations = std::min(options.max_iterations, 2);
    options.max_uphill_steps = 0;
    options.function_tolerance = options.gradient_tolerance = options.parameter_tolerance = 0;
    return Minimize(options, balancing_);
  }

  Iteration Round(int index) const {
    Iteration round = latest_.iterations.back();
    round.index = index;
    round.accepted = true;
    round.linear_iterations = static_cast<int>(latest_.iterations.size()) - 1;
    return round;
  }

  void Record(Iteration iteration) {
    iteration.cost = *problem_.Cost();
    const EditLock lock(problem_.data());
    control_.Record(iteration);
  }

  bool Ends(double stiffness, double previous_error) {
    // Above this many tolerances, what is left is no matter of rounding.
    constexpr double kClearViolation = 100, kStagnation = 0.9;
    const double tolerance = options_.constraint_tolerance;
    if (WasCutShort(latest_)) {
      control_.Stop(latest_.termination, "%s", latest_.message);
    } else if (measures_.error <= tolerance) {
      control_.Stop(latest_.termination, "the constraints hold to %.1e; %s", measures_.violation,
                    latest_.message);
    } else if (stiffness == kMaxStiffness && measures_.error > kStagnation * previous_error) {
      if (measures_.violation > kClearViolation * tolerance) {
        control_.Stop(Termination::kInfeasible,
                      "no point near here meets the constraints: %s is violated by %.3g",
                      measures_.worst, measures_.violation);
      }
      control_.Stop(Termination::kStalled, "the constraints hold only to %.1e", measures_.error);
    }
    return control_.stopped();
  }

  void Summarize() {
    Summary& summary = control_.summary();
    summary.violation = measures_.violation;
    summary.plan = latest_.plan;
    summary.warnings = latest_.warnings;
    summary.variables = latest_.variables;
    summary.parameters = latest_.parameters;
    summary.residuals = latest_.residuals;
    summary.residual_rows = latest_.residual_rows;
    summary.peak_host_bytes = latest_.peak_host_bytes;
    summary.peak_device_bytes = latest_.peak_device_bytes;
  }

  Problem& problem_;
  const Options& options_;
  Context& context_;
  IterationControl& control_;
  Penalties penalties_;
  Penalties::Measures measures_;
  Options inner_;
  Summary latest_, balancing_;  // Of the latest round.
};

}  // namespace

bool HasConstraints(const ProblemData& data) {
  const auto constrains = [](const auto& set) {
    return set != nullptr && std::any_of(set->settings.limits.begin(), set->settings.limits.end(),
                                         [](const RowLimits& row) { return row.constraint; });
  };
  const auto bounds = [](const auto& set) {
    return set != nullptr && !set->lower.empty() && set->HasManifold();
  };
  return std::any_of(data.residual_sets.begin(), data.residual_sets.end(), constrains) ||
         std::any_of(data.variable_sets.begin(), data.variable_sets.end(), bounds);
}

void SolveWithConstraints(Problem& problem, const Options& options, Context& context,
                          IterationControl& control) {
  ProblemData& data = problem.data();
  ThrowIfError(data.error);
  ThrowIfError(CheckOptions(options));
  if (!(options.constraint_tolerance > 0))
    throw Failure(InvalidInput("constraint_tolerance must be above 0"));
  if (Ranks(context).size() > 1 || !options.checkpoint.path.empty() || data.HasLentArrays()) {
    throw Failure(Unavailable(
        "constraints need one rank, no checkpoint, and the problem's arrays in host memory"));
  }
  ValueBackup backup(data);
  if (options.update_values_for_callback) backup.Cancel();
  ManifoldBounds bounds(problem);
  bounds.AddConstraints();
  AugmentedLagrangian(problem, options, context, control).Run();
  bounds.RemoveConstraints();
  Summary& summary = control.summary();
  if (summary.termination == Termination::kConverged) bounds.Clip();
  summary.multipliers = ListMultipliers(data);
  control.clock().WriteTimes(summary);
  backup.Cancel();
}

}  // namespace piazzi::internal
