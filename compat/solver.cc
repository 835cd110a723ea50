#include "ceres/solver.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <optional>
#include <tuple>

#include "base/guard.h"
#include "compat/borrowed_context.h"
#include "compat/hints.h"
#include "compat/problem/access.h"
#include "compat/problem/block_evaluator.h"
#include "compat/problem/native_problem.h"
#include "compat/progress.h"
#include "compat/watched_model.h"
#include "solver/minimizer/minimizer.h"
#include "solver/sparse_solve.h"

namespace ceres {
namespace internal {
namespace {

using piazzi::Status;

// Names the first value that no solve can start from; or is empty.
std::string CheckStart(const ProblemStore& store) {
  for (const int32_t slot : store.slots_in_order()) {
    const ParameterBlock& block = store.block(slot);
    for (int k = 0; k < block.size; ++k) {
      const double value = block.values[k], lower = block.Lower(k), upper = block.Upper(k);
      const bool feasible = block.IsConstant() ? lower <= value && value <= upper : lower <= upper;
      if (std::isfinite(value) && feasible) continue;
      return absl::StrFormat("%s cannot start: its value %d is %g, %swith bounds [%g, %g].",
                             block.Describe(), k, value, block.IsConstant() ? "constant, " : "",
                             lower, upper);
    }
  }
  return {};
}

std::string AsSentence(std::string text) {
  if (text.empty()) return text;
  text[0] = absl::ascii_toupper(text[0]);
  return text.back() == '.' || text.back() == '\n' ? text : text + '.';
}

// Puts the caller's values back, for a solve that writes to them before it knows its outcome.
class Backup {
 public:
  explicit Backup(const ProblemStore& store) : store_(store) {
    ForEach([&](const ParameterBlock& block) {
      values_.insert(values_.end(), block.values, block.values + block.size);
    });
  }
  Backup(const Backup&) = delete;
  Backup& operator=(const Backup&) = delete;
  ~Backup() {
    const double* next = values_.data();
    ForEach([&](const ParameterBlock& block) {
      std::copy_n(std::exchange(next, next + block.size), block.size, block.values);
    });
  }

 private:
  template <typename Body>
  void ForEach(const Body& body) const {
    for (const int32_t slot : store_.slots_in_order()) {
      if (!store_.block(slot).IsConstant()) body(store_.block(slot));
    }
  }

  const ProblemStore& store_;
  std::vector<double> values_;
};

// One call of Solve, for a problem and options that have passed their checks.
class Run {
 public:
  Run(const Solver::Options& options, const ProblemStore& store, Progress& progress,
      Solver::Summary& summary)
      : options_(options),
        store_(store),
        progress_(progress),
        summary_(summary),
        context_(options.num_threads, NamesCuda(options)),
        native_(Lower()) {}

  Status Solve() {
    Count();
    PIAZZI_RETURN_IF_ERROR(SumFixedCost());
    summary_.preprocessor_time_in_seconds = progress_.seconds();
    if (native_.counts().residual_blocks == 0) {
      progress_.End(CONVERGENCE, "No residual block has a parameter that can change.");
      return {};
    }

    std::optional<Backup> backup;
    if (options_.update_state_every_iteration || store_.options().evaluation_callback != nullptr)
      backup.emplace(store_);
    const Status status = piazzi::internal::Guard([this] { return Minimize(); });
    const double finish = progress_.seconds();
    summary_.minimizer_time_in_seconds = finish - summary_.preprocessor_time_in_seconds;
    const bool keeps_updates =
        options_.update_state_every_iteration && summary_.termination_type == USER_FAILURE;
    backup.reset();
    if (status.ok() && (summary_.IsSolutionUsable() || keeps_updates)) native_.Write();
    summary_.postprocessor_time_in_seconds = progress_.seconds() - finish;
    return status.code() == piazzi::StatusCode::kNumericalFailure ? Explain(status) : status;
  }

 private:
  int64_t BlockCount() const { return static_cast<int64_t>(store_.residuals().size()); }

  // A large bundle adjustment is bound for the GPU, which can start meanwhile.
  NativeProblem Lower() {
    constexpr int64_t kLarge = 500000;
    std::future<void> opening;
    if (BlockCount() >= kLarge && IsSchurType(options_.linear_solver_type)) {
      opening = std::async(std::launch::async | std::launch::deferred,
                           [this] { std::ignore = context_->OpenGpu(); });
    }
    return {store_, {}};
  }

  void Count() {
    const NativeProblem::Counts& counts = native_.counts();
    summary_.num_parameter_blocks_reduced = counts.parameter_blocks;
    summary_.num_parameters_reduced = counts.values;
    summary_.num_effective_parameters_reduced = counts.tangents;
    summary_.num_residual_blocks_reduced = counts.residual_blocks;
    summary_.num_residuals_reduced = counts.rows;
    summary_.is_constrained = counts.bounds;
    summary_.num_threads_used = 1;
    summary_.num_successful_steps = summary_.num_unsuccessful_steps = 0;
    summary_.num_inner_iteration_steps = summary_.num_line_search_steps = 0;
    summary_.num_linear_solves = summary_.num_residual_evaluations =
        summary_.num_jacobian_evaluations = 0;
    summary_.minimizer_time_in_seconds = summary_.postprocessor_time_in_seconds = 0;
    summary_.linear_solver_time_in_seconds = 0;
    summary_.residual_evaluation_time_in_seconds = summary_.jacobian_evaluation_time_in_seconds = 0;
  }

  Status SumFixedCost() {
    if (!native_.fixed().empty())
      PrepareForEvaluation(store_, /*jacobians=*/false, /*new_point=*/true);
    BlockEvaluator evaluator(store_, /*apply_loss=*/true);
    double total = 0;
    for (const ResidualBlock* residual : native_.fixed()) {
      double cost = 0;
      if (!evaluator.Evaluate(*residual, &cost, nullptr, nullptr))
        return piazzi::NumericalFailure(evaluator.complaint());
      total += cost;
    }
    summary_.fixed_cost = total;
    if (native_.counts().residual_blocks == 0) summary_.initial_cost = summary_.final_cost = total;
    return {};
  }

  Status Minimize() {
    summary_.num_threads_used = context_->threads();
    piazzi::Options options = NativeOptions(options_, store_, native_.counts());
    options.time_limit_seconds =
        std::max(0.0, options_.max_solver_time_in_seconds - progress_.seconds());
    piazzi::Summary outcome;
    piazzi::internal::SolveClock clock;
    piazzi::internal::IterationControl control(options, clock, outcome);
    piazzi::internal::SparseSolve solve(native_.problem(), options, *context_, control);
    WatchedModel model(solve.Preprocess(options), store_, native_, options_, summary_);
    summary_.preprocessor_time_in_seconds = progress_.seconds();

    reach_ = native_.Length();
    const piazzi::internal::Observer watch(control, [&](const piazzi::Iteration& iteration) {
      if (Observe(iteration, model)) control.Stop(piazzi::Termination::kInterrupted, "");
    });
    piazzi::internal::MinimizerState state;
    state.gradient_limit = options_.gradient_tolerance;
    state.min_gain = options_.min_relative_decrease;
    state.largest_radius = options_.max_trust_region_radius;
    PIAZZI_RETURN_IF_ERROR(piazzi::internal::Minimize(model, options, control, state));
    solve.Finish();

    const bool limited = outcome.termination == piazzi::Termination::kMaxIterations ||
                         outcome.termination == piazzi::Termination::kTimeLimit;
    progress_.End(limited ? NO_CONVERGENCE : CONVERGENCE, AsSentence(outcome.message));
    DescribePlan(options_, outcome.plan, summary_);
    return {};
  }

  // True if the solve must stop.
  bool Observe(const piazzi::Iteration& iteration, WatchedModel& model) {
    if (!model.failure().empty()) return progress_.End(FAILURE, AsSentence(model.failure()));
    const std::optional<piazzi::internal::Trial> trial = model.TakeTrial();
    const auto publish = [&] {
      model.Publish();
      native_.Write();
    };
    if (progress_.Record(Summarize(iteration, trial, model), publish) || iteration.index == 0)
      return progress_.ended();

    invalid_steps_ = trial && std::isfinite(trial->predicted_decrease) ? 0 : invalid_steps_ + 1;
    if (invalid_steps_ > 0 && invalid_steps_ >= options_.max_num_consecutive_invalid_steps) {
      return progress_.End(
          FAILURE, absl::StrFormat("The linear solver failed %d times in a row.", invalid_steps_));
    }
    if (iteration.accepted) reach_ += iteration.step_norm;
    // A step that a bound cut short says nothing about convergence.
    if (trial && !trial->clipped && progress_.IsShort(trial->step_norm, reach_)) {
      model.Publish();
      reach_ = native_.Length();
      if (progress_.TestStep(trial->step_norm, reach_)) return true;
    }
    return iteration.radius < options_.min_trust_region_radius &&
           progress_.End(CONVERGENCE,
                         absl::StrFormat("The trust region radius fell to %.2e < %.2e.",
                                         iteration.radius, options_.min_trust_region_radius));
  }

  // As in Ceres, the start counts as a successful step, and a rejected step has its own cost.
  IterationSummary Summarize(const piazzi::Iteration& iteration,
                             const std::optional<piazzi::internal::Trial>& trial,
                             const WatchedModel& model) {
    const double cost = iteration.cost + summary_.fixed_cost;
    if (iteration.index == 0) summary_.initial_cost = summary_.final_cost = cost;
    const double previous = std::exchange(summary_.final_cost, cost);
    ++(iteration.accepted ? summary_.num_successful_steps : summary_.num_unsuccessful_steps);

    IterationSummary result;
    result.step_is_successful = iteration.accepted;
    result.step_is_valid = iteration.accepted || (trial && trial->predicted_decrease > 0);
    result.cost = iteration.accepted || !trial
                      ? cost
                      : std::fmin(trial->cost + summary_.fixed_cost, kNoBound);
    result.cost_change = previous - result.cost;
    result.gradient_max_norm = model.gradient_max_norm();
    result.gradient_norm = model.gradient_norm();
    result.step_norm = iteration.step_norm;
    result.relative_decrease = iteration.gain;
    result.trust_region_radius = iteration.radius;
    result.linear_solver_iterations = std::max(iteration.linear_iterations, trial ? 1 : 0);
    result.eta = iteration.linear_iterations > 1 ? options_.eta : 0;
    result.step_solver_time_in_seconds =
        summary_.linear_solver_time_in_seconds -
        std::exchange(solver_seconds_, summary_.linear_solver_time_in_seconds);
    return result;
  }

  // The native message numbers batches, which the caller has never seen.
  Status Explain(const Status& failure) const {
    PrepareForEvaluation(store_, /*jacobians=*/true, /*new_point=*/true);
    const std::string culprit = FindUndefinedResidual(store_);
    return culprit.empty() ? failure
                           : piazzi::NumericalFailure("At the starting point, " + culprit);
  }

  const Solver::Options& options_;
  const ProblemStore& store_;
  Progress& progress_;
  Solver::Summary& summary_;
  BorrowedContext context_;
  NativeProblem native_;
  double reach_ = 0;  // The parameter vector is no longer than this.
  double solver_seconds_ = 0;
  int invalid_steps_ = 0;
};

Status CheckAndRun(const Solver::Options& options, const Problem* problem, Progress& progress,
                   Solver::Summary& summary) {
  if (problem == nullptr) return piazzi::InvalidInput("The problem is null.");
  const ProblemStore& store = Access::Store(*problem);
  DescribeRequest(options, store, summary);
  std::string complaint = store.misuse();
  if (complaint.empty() && options.IsValid(&complaint)) complaint = CheckStart(store);
  return complaint.empty() ? Run(options, store, progress, summary).Solve()
                           : piazzi::InvalidInput(complaint);
}

}  // namespace
}  // namespace internal

void Solver::Solve(const Options& options, Problem* problem, Summary* summary) {
  if (summary == nullptr) {
    LOG(ERROR) << "Solve: the summary is null, and nothing was solved.";
    return;
  }
  *summary = Summary();
  internal::Progress progress(options, TRUST_REGION, *summary);
  const piazzi::Status status = piazzi::internal::Guard(
      [&] { return internal::CheckAndRun(options, problem, progress, *summary); });
  if (!status.ok()) progress.End(FAILURE, internal::AsSentence(status.message()));
  LOG_IF(ERROR, summary->termination_type == FAILURE) << "Solve failed. " << summary->message;
  summary->total_time_in_seconds = progress.seconds();
}

void Solve(const Solver::Options& options, Problem* problem, Solver::Summary* summary) {
  Solver().Solve(options, problem, summary);
}

}  // namespace ceres
