#include "piazzi/solver/internal/minimizer.h"

#include <absl/strings/str_format.h>

#include <cmath>
#include <optional>

#include "piazzi/solver/internal/step_strategy.h"

namespace piazzi::internal {
namespace {

constexpr double kLeastRadius = 1e-32;
// Below this gain the model is a poor guide.
constexpr double kPoorGain = 0.5;
// Polishing starts at a gain below kGoodGain, and stops when its share of a step's decrease is
// below kLeastPolish.
constexpr double kGoodGain = 0.9, kLeastPolish = 0.1;
// After this many rejected steps in a row, rounding is a likelier cause than curvature.
constexpr int kRejectionsBeforeFp64 = 4;

class TrustRegion {
 public:
  TrustRegion(Model& model, StepStrategy& strategy, const Options& options, const SolveClock& clock,
              MinimizerState& state, Summary& summary)
      : model_(model),
        strategy_(strategy),
        options_(options),
        clock_(clock),
        state_(state),
        summary_(summary) {}

  Status Run() {
    PIAZZI_RETURN_IF_ERROR(Linearize());
    summary_.initial_cost = state_.cost;
    Record(Iteration());
    while (!Finished()) {
      Iteration iteration;
      const std::optional<Trial> trial = TryStep(iteration);
      if (!trial && Halted()) break;
      const double decrease = trial ? cost_here() - trial->cost : 0;
      iteration.gain = trial && trial->predicted_decrease > 0 && std::isfinite(decrease)
                           ? decrease / trial->predicted_decrease
                           : 0;
      iteration.accepted = iteration.gain > state_.least_gain && trial->cost < state_.cost;
      if (trial && uphill_steps_ == 0) TestConvergence(*trial, iteration);
      if (iteration.accepted) {
        Accept(*trial, iteration.gain);
      } else if (!trial || !GoUphill(*trial)) {
        Reject();
      }
      ++state_.iteration;
      Record(iteration);
    }
    ReturnToBest();
    summary_.final_cost = state_.cost;
    return {};
  }

 private:
  double cost_here() const { return uphill_steps_ > 0 ? uphill_cost_ : state_.cost; }

  Status Linearize() {
    const ScopedTimer timer(summary_.linearize_seconds);
    const Result<Linearization> linearization = model_.Linearize();
    if (!linearization.ok()) return linearization.status();
    if (summary_.iterations.empty()) state_.cost = linearization->cost;
    gradient_norm_ = linearization->gradient_norm;
    linearized_ = true;
    strategy_.Forget();
    return {};
  }

  // Linearises only once it is known that another step follows.
  bool Finished() {
    if (ended_ || Halted()) return true;
    if (state_.iteration >= options_.max_iterations) {
      return End(Termination::kMaxIterations, "reached the limit of %d iterations",
                 options_.max_iterations);
    }
    if (state_.radius < kLeastRadius) {
      return End(Termination::kStalled, "no step lowers the cost: the radius fell to %.1e",
                 state_.radius);
    }
    if (uphill_steps_ > 0) {
      if (Linearize().ok()) return Halted();
      Reject();
    }
    if (!linearized_) {
      if (const Status status = Linearize(); !status.ok()) {
        return End(Termination::kStalled, "%s", status.message());
      }
    }
    if (gradient_norm_ <= options_.gradient_tolerance) {
      return End(Termination::kConverged, "gradient tolerance reached: %.2e <= %.2e",
                 gradient_norm_, options_.gradient_tolerance);
    }
    return Halted();
  }

  bool Halted() {
    if (options_.interrupt != nullptr && *options_.interrupt) {
      return End(Termination::kInterrupted, "interrupted after %d iterations", state_.iteration);
    }
    if (std::isinf(options_.time_limit_seconds)) return false;  // Small solves feel the clock.
    const double seconds = clock_.seconds();
    return seconds >= options_.time_limit_seconds &&
           End(Termination::kTimeLimit, "time limit reached: %.3g s >= %.3g s", seconds,
               options_.time_limit_seconds);
  }

  std::optional<Trial> TryStep(Iteration& iteration) {
    std::optional<StepMix> mix;
    {
      const ScopedTimer timer(summary_.linear_solver_seconds);
      mix = strategy_.Propose(
          model_, state_, [this] { return Halted(); }, iteration.linear_iterations);
    }
    if (!mix || ended_) return std::nullopt;
    const ScopedTimer timer(summary_.step_seconds);
    Trial trial = model_.Try(*mix);
    iteration.step_norm = trial.step_norm;
    const double decrease = cost_here() - trial.cost;
    if (options_.polish == Polish::kAuto && !(decrease > kGoodGain * trial.predicted_decrease) &&
        trial.predicted_decrease > options_.function_tolerance * state_.cost) {
      state_.polishing = true;
    }
    if (!state_.polishing) return trial;
    trial.cost = model_.Polish(trial.cost);
    const double polished = cost_here() - trial.cost;
    if (options_.polish == Polish::kAuto && polished - decrease < kLeastPolish * polished) {
      state_.polishing = false;
    }
    return trial;
  }

  // A step that a bound cut short says nothing about convergence.
  void TestConvergence(const Trial& trial, const Iteration& iteration) {
    if (trial.clipped || !std::isfinite(trial.cost)) return;
    const double change = std::abs(state_.cost - trial.cost);
    const double change_limit = options_.function_tolerance * state_.cost;
    const double step_limit = options_.parameter_tolerance * state_.distance;
    if (change <= change_limit &&
        (iteration.accepted || trial.predicted_decrease <= change_limit)) {
      End(Termination::kConverged, "function tolerance reached: |change| / cost = %.2e <= %.2e",
          change == 0 ? 0 : change / state_.cost, options_.function_tolerance);
    } else if (trial.step_norm <= step_limit) {
      End(Termination::kConverged, "parameter tolerance reached: step %.2e <= %.2e",
          trial.step_norm, step_limit);
    } else if (iteration.gain < kPoorGain && trial.predicted_decrease >= 0 &&
               model_.IsRounding(trial.predicted_decrease)) {
      // Both tests above are relative, so a solve that starts at an exact fit meets neither.
      End(Termination::kConverged, "the fit is exact: a decrease of %.2e is lost in rounding",
          trial.predicted_decrease);
    }
  }

  void Accept(const Trial& trial, double gain) {
    model_.Accept();
    strategy_.Accepted(gain, state_);
    state_.cost = trial.cost;
    state_.distance += trial.step_norm;
    state_.rejections = uphill_steps_ = 0;
    linearized_ = false;
  }

  // The watchdog technique of Chamberlain, Powell, Lemarechal and Pedersen (1982). The state stays
  // that of the best point, while the model moves on.
  bool GoUphill(const Trial& trial) {
    if (ended_ || state_.downhill_only || uphill_steps_ >= options_.max_uphill_steps ||
        !std::isfinite(trial.cost) || (uphill_steps_ == 0 && !model_.Remember())) {
      return false;
    }
    model_.Accept();
    ++uphill_steps_;
    uphill_cost_ = trial.cost;
    linearized_ = false;
    return true;
  }

  void ReturnToBest() {
    if (uphill_steps_ == 0) return;
    model_.Return();
    uphill_steps_ = 0;
    linearized_ = false;
    state_.downhill_only = true;
  }

  void Reject() {
    ReturnToBest();
    strategy_.Rejected(state_);
    if (++state_.rejections == kRejectionsBeforeFp64 && !ended_ && model_.RaisePrecision()) {
      linearized_ = false;
    }
  }

  void Record(Iteration iteration) {
    iteration.index = state_.iteration;
    iteration.cost = state_.cost;
    iteration.gradient_norm = gradient_norm_;
    iteration.radius = state_.radius;
    iteration.seconds = clock_.seconds();
    summary_.iterations.push_back(iteration);
    if (!options_.callback) return;
    if (options_.update_values_for_callback && uphill_steps_ == 0) model_.Publish();
    if (options_.callback(iteration) == Action::kStop) {
      End(Termination::kInterrupted, "the callback stopped the solve at iteration %d",
          state_.iteration);
    }
  }

  // The first reason stands. Always true.
  template <typename... Arguments>
  bool End(Termination termination, const absl::FormatSpec<Arguments...>& format,
           const Arguments&... arguments) {
    if (ended_) return true;
    summary_.termination = termination;
    summary_.message.clear();
    absl::StrAppendFormat(&summary_.message, format, arguments...);
    return ended_ = true;
  }

  Model& model_;
  StepStrategy& strategy_;
  const Options& options_;
  const SolveClock& clock_;
  MinimizerState& state_;
  Summary& summary_;
  double gradient_norm_ = 0, uphill_cost_ = 0;
  int uphill_steps_ = 0;  // Since the best point.
  bool linearized_ = false, ended_ = false;
};

}  // namespace

Status CheckOptions(const Options& options) {
  const std::pair<const char*, double> not_negative[] = {
      {"max_iterations", options.max_iterations},
      {"max_uphill_steps", options.max_uphill_steps},
      {"time_limit_seconds", options.time_limit_seconds},
      {"function_tolerance", options.function_tolerance},
      {"gradient_tolerance", options.gradient_tolerance},
      {"parameter_tolerance", options.parameter_tolerance},
      {"linear_tolerance", options.linear_tolerance}};
  for (const auto& [name, value] : not_negative) {
    if (!(value >= 0)) {
      return InvalidInput(absl::StrFormat("%s is %g, but must be at least 0", name, value));
    }
  }
  const std::pair<const char*, double> positive[] = {
      {"initial_radius", options.initial_radius},
      {"max_linear_iterations", options.max_linear_iterations}};
  for (const auto& [name, value] : positive) {
    if (!(value > 0 && std::isfinite(value))) {
      return InvalidInput(absl::StrFormat("%s is %g, but must be above 0 and finite", name, value));
    }
  }
  return {};
}

Status Minimize(Model& model, const Options& options, const SolveClock& clock,
                MinimizerState& state, Summary& summary) {
  constexpr int kUsualIterations = 128, kLongestMessage = 128;
  summary.iterations.clear();
  summary.iterations.reserve(kUsualIterations);
  summary.message.reserve(kLongestMessage);
  if (state.radius == 0) state.radius = options.initial_radius;
  if (options.polish != Polish::kAuto) state.polishing = options.polish == Polish::kAlways;
  LevenbergMarquardt levenberg_marquardt;
  Dogleg dogleg;
  StepStrategy& strategy = options.strategy == Strategy::kDogleg
                               ? static_cast<StepStrategy&>(dogleg)
                               : levenberg_marquardt;
  return TrustRegion(model, strategy, options, clock, state, summary).Run();
}

}  // namespace piazzi::internal
