#include "solver/minimizer/convergence.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "piazzi/math/internal/trust_region_rules.h"

namespace piazzi::internal {

void Ending::Describe(std::string& message) const {
  const auto reached = [&](const char* name, const char* quantity) {
    absl::StrAppendFormat(&message, "%s: %s = %.2e <= %.2e", name, quantity, value, limit);
  };
  message.clear();
  switch (cause) {
    case kFlat:
      return reached("gradient tolerance reached", "largest component");
    case kGradient:
      return reached("gradient tolerance reached", "|J step| / |residuals|");
    case kFunction:
      return reached("function tolerance reached", "|change| / cost");
    case kParameter:
      return reached("parameter tolerance reached", "step / distance");
    case kRounding:
      absl::StrAppendFormat(&message, "the fit is exact: a decrease of %.2e is lost in rounding",
                            value);
      return;
    case kNoDescent:
      absl::StrAppendFormat(&message, "no step lowers the cost: the radius fell to %.1e", value);
      return;
    case kContradiction:
      message = "no step lowers the cost, though the derivatives say that one should";
      return;
    case kUndefined:
      message = failure.message();
  }
}

std::optional<Ending> FindToleranceMet(TrustRegionModel& model, const Options& options,
                                       const MinimizerState& state, const Trial& trial) {
  // A step that a bound cut short says nothing about convergence.
  if (trial.clipped || !std::isfinite(trial.cost)) return std::nullopt;
  const double decrease = state.cost - trial.cost, predicted = trial.predicted_decrease;
  // A loss may make the cost negative.
  const double cost = std::abs(state.cost);

  const double change = std::max(std::abs(decrease), predicted);
  if (change <= options.function_tolerance * cost) {
    return Ending{Ending::kFunction, change == 0 ? 0 : change / cost, options.function_tolerance};
  }
  if (const double cosine = std::sqrt(predicted / cost); cosine <= options.gradient_tolerance) {
    return Ending{Ending::kGradient, cosine, options.gradient_tolerance};
  }
  // The first test holds wherever the origin is, and the second however bad the start was.
  if (trial.scaled_norm < options.parameter_tolerance * state.distance &&
      model.IsShort(options.parameter_tolerance)) {
    return Ending{Ending::kParameter, trial.scaled_norm / state.distance,
                  options.parameter_tolerance};
  }
  // All tests above are relative, so a solve that starts at an exact fit meets none.
  if (predicted >= 0 && decrease < predicted / 2 &&
      (predicted <= kCostRounding * cost || model.IsRounding(predicted))) {
    return Ending{Ending::kRounding, predicted};
  }
  return std::nullopt;
}

double SignificantDecrease(const Options& options, double cost) {
  return SignificantShare(options.function_tolerance) * std::abs(cost);
}

void DerivativeCheck::Rejected(const Trial& trial, double gain) {
  constexpr double kAlike = 0.1;
  if (gain == 0 || (prediction_ > 0 && trial.predicted_decrease > 0.75 * prediction_)) return;
  like_gains_ = std::abs(gain - gain_) < kAlike * std::abs(gain) ? like_gains_ + 1 : 0;
  gain_ = gain;
  prediction_ = trial.predicted_decrease;
  largest_prediction_ = std::max(largest_prediction_, prediction_);
}

}  // namespace piazzi::internal
