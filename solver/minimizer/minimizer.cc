#include "solver/minimizer/minimizer.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <optional>

#include "base/option_checks.h"
#include "solver/minimizer/trust_region.h"

namespace piazzi::internal {
namespace {

// A try that takes longer than this is probably in a long valley, and gives way to the next.
constexpr int kBoldIterations = 40, kCautiousIterations = 80;

bool HasConverged(const TrustRegion& descent) {
  return descent.ending() && descent.ending()->termination() == Termination::kConverged;
}

// Different tries can end on the same plateau, so agreeing with such an end means little.
bool IsCredible(const TrustRegion& descent) {
  return HasConverged(descent) && !descent.column_faded();
}

// A bold step can throw a parameter to where it has no more effect. So where a small problem gives
// trouble, it is solved again from its start with more caution, until two tries agree.
class Tries {
 public:
  Tries(TrustRegionModel& model, const Options& options, IterationControl& control,
        MinimizerState& state, TrustRegion& first)
      : model_(model), options_(options), control_(control), state_(state), best_(&first) {}

  // Returns the lowest try, with the model and the state at its best point.
  TrustRegion& Run() {
    if (!model_.CanStartOver() || state_.iteration > 0) return *best_;
    best_->Descend(kBoldIterations);
    if (!best_->step_failed()) best_->Descend();
    if (IsCredible(*best_) && !best_->large_step_failed()) return *best_;
    if (Settles(Caution::kBySize, second_)) return *best_;
    // A second try that leads, and has only paused, has more use for the iterations.
    if (best_ != &*second_ || best_->ending()) Settles(Caution::kByEffect, third_);
    return *best_;
  }

  // Whether the solve was stopped while its best end was still in doubt.
  bool CutShort() const {
    if (!second_ || !control_.stopped()) return false;
    return control_.summary().termination == Termination::kInterrupted ||
           (!third_ && !IsCredible(*best_));
  }

 private:
  // True if no further try is called for.
  bool Settles(Caution caution, std::optional<TrustRegion>& descent) {
    if (control_.stopped() || IsExact()) return true;
    MinimizerState earlier = state_;
    // Of two minima that are alike, such as mirror images, rounding must not be what chooses.
    const double margin = SignificantDecrease(options_, earlier.cost);
    model_.Remember(Bookmark::kBestTry);
    StartOver(caution);
    descent.emplace(model_, options_, Strategy::kLevenbergMarquardt, control_, state_)
        .Challenge(earlier.cost - margin, state_.iteration + kCautiousIterations);
    if (state_.cost < earlier.cost - margin) {
      best_ = &*descent;
      return false;
    }
    const bool agree =
        IsCredible(*best_) && HasConverged(*descent) && state_.cost <= earlier.cost + margin;
    earlier.iteration = state_.iteration;
    state_ = earlier;
    model_.Return(Bookmark::kBestTry);
    model_.RenewScaling();
    best_->Returned();
    return agree;
  }

  // At a multiple root the cost falls for ever, and only the parameters settle.
  bool IsExact() const {
    const bool settled = best_->ending() && best_->ending()->cause == Ending::kParameter &&
                         !best_->large_step_failed();
    return (settled && state_.cost < DBL_EPSILON * DBL_EPSILON * control_.initial_cost()) ||
           model_.IsRounding(state_.cost);
  }

  void StartOver(Caution caution) {
    model_.SetMinCurvature(1);
    state_.radius = std::min(1 / model_.StartOver(caution), state_.largest_radius);
    state_.cost = control_.initial_cost();
    state_.shrink_factor = 2;
    state_.distance = state_.rejections = state_.curvature_level = 0;
    state_.downhill_only = true;
  }

  TrustRegionModel& model_;
  const Options& options_;
  IterationControl& control_;
  MinimizerState& state_;
  std::optional<TrustRegion> second_, third_;
  TrustRegion* best_;
};

}  // namespace

Status CheckOptions(const Options& options) {
  PIAZZI_RETURN_IF_ERROR(CheckNotNegative({{"max_iterations", options.max_iterations},
                                           {"initial_radius", options.initial_radius},
                                           {"max_uphill_steps", options.max_uphill_steps},
                                           {"time_limit_seconds", options.time_limit_seconds},
                                           {"function_tolerance", options.function_tolerance},
                                           {"gradient_tolerance", options.gradient_tolerance},
                                           {"parameter_tolerance", options.parameter_tolerance},
                                           {"linear_tolerance", options.linear_tolerance}}));
  if (std::isinf(options.initial_radius)) return InvalidInput("initial_radius must be finite");
  if (options.max_linear_iterations < 1) {
    return InvalidInput(absl::StrFormat("max_linear_iterations is %d, but must be above 0",
                                        options.max_linear_iterations));
  }
  return {};
}

Status Minimize(TrustRegionModel& model, const Options& options, IterationControl& control,
                MinimizerState& state) {
  if (options.polish != Polish::kAuto) state.inner_iterations = options.polish == Polish::kAlways;
  Summary& summary = control.summary();
  TrustRegion first(model, options, options.strategy, control, state);
  PIAZZI_RETURN_IF_ERROR(first.Begin());
  Tries tries(model, options, control, state, first);
  TrustRegion& best = tries.Run();
  best.Descend();
  model.SetMinCurvature(1);
  summary.final_cost = state.cost;
  // Otherwise the control has stopped the solve, and said why.
  if (const std::optional<Ending>& ending = best.ending(); ending && !tries.CutShort()) {
    summary.termination = ending->termination();
    ending->Describe(summary.message);
  }
  return {};
}

}  // namespace piazzi::internal
