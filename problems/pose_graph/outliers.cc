#include "piazzi/problems/pose_graph/outliers.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "piazzi/base/internal/guard.h"
#include "piazzi/problems/pose_graph/internal/solve_series.h"
#include "piazzi/solver/internal/influence.h"

namespace piazzi {
namespace internal {
namespace {

constexpr double kSharpening = 1.4;  // Of the surrogate loss, each round.
constexpr int kIterationsPerRound = 2;
constexpr int kMostRounds = 200;
constexpr int kMostLastSolves = 100;

// The chance that a chi-squared variable exceeds x, by the recurrence in steps of two degrees.
double ChiSquaredTail(int degrees, double x) {
  double tail = degrees % 2 == 1 ? std::erfc(std::sqrt(x / 2)) : 0;
  double log_term = -x / 2 + (degrees % 2 == 1 ? std::log(2 * x / M_PI) / 2 : 0);
  for (int k = degrees % 2 + 2; k <= degrees; k += 2) {
    tail += std::exp(log_term);
    log_term += std::log(x / k);
  }
  return tail;
}

double ChiSquaredQuantile(int degrees, double probability) {
  double low = 0, high = 100 + 4.0 * degrees;
  for (int step = 0; step < 60; ++step) {
    const double middle = (low + high) / 2;
    (ChiSquaredTail(degrees, middle) > 1 - probability ? low : high) = middle;
  }
  return high;
}

// The slope of the surrogate at `excess`, a squared norm over its threshold. As `sharpness` grows
// it goes from the slope of an absolute value to a step at 1.
double SurrogateWeight(double excess, double sharpness) {
  return std::clamp(std::sqrt(sharpness * (sharpness + 1) / excess) - sharpness, 0.0, 1.0);
}

class Graduation {
 public:
  Graduation(Problem& problem, Span<const ResidualId> suspects, double probability,
             Context& context)
      : problem_(problem),
        suspects_(suspects),
        probability_(probability),
        context_(context),
        series_(context),
        degrees_(suspects.size()),
        tried_(suspects.size()),
        excess_(suspects.size()),
        weights_(suspects.size(), 1.0) {}

  OutlierSummary Run(const Options& options) {
    Measure();
    for (int64_t i = 0; i < suspects_.size(); ++i) SetWeight(i, 1);
    const double initial_cost = *problem_.Cost();
    Options brief = options;
    brief.callback = nullptr;
    brief.max_iterations = std::min(options.max_iterations, kIterationsPerRound);

    // At first the surrogate is convex up to beyond the largest residual.
    double sharpness = 1;
    for (const double excess : excess_) sharpness = std::min(sharpness, 0.5 / excess);
    while (summary_.rounds < kMostRounds && !Weigh(sharpness)) {
      SolveOnce(brief);
      if (WasCutShort(summary_)) break;
      sharpness *= kSharpening;
    }
    Decide();
    for (int solve = 1;; ++solve) {
      SolveOnce(options);
      if (WasCutShort(summary_) || solve == kMostLastSolves) break;
      MeasureNoise();
      if (!Decide() && !RejectMostInfluential()) break;
    }

    for (int64_t i = 0; i < suspects_.size(); ++i) {
      if (weights_[i] == 0) summary_.rejected.push_back(i);
    }
    summary_.initial_cost = initial_cost;
    series_.WriteTimes(summary_);
    return summary_;
  }

 private:
  void SolveOnce(const Options& options) {
    ThrowIfError(Solve(problem_, series_.Remaining(options), context_, summary_));
    series_.Count(summary_);
    ++summary_.rounds;
    Measure();
  }

  void Measure() {
    for (int64_t i = 0; i < suspects_.size(); ++i) {
      const std::vector<double> residual = (*problem_.Evaluate(suspects_[i])).residual;
      const int degrees = degrees_[i] = static_cast<int>(residual.size());
      double& threshold = thresholds_[degrees];
      if (threshold == 0) threshold = ChiSquaredQuantile(degrees, probability_);
      double square = 0;
      for (const double entry : residual) square += entry * entry;
      excess_[i] = std::isfinite(square) ? square / threshold : HUGE_VAL;
    }
  }

  // Returns whether every weight is now 0 or 1.
  bool Weigh(double sharpness) {
    bool decided = true;
    for (int64_t i = 0; i < suspects_.size(); ++i) {
      SetWeight(i, SurrogateWeight(excess_[i], sharpness));
      decided = decided && (weights_[i] == 0 || weights_[i] == 1);
    }
    return decided;
  }

  // Information is often stated too low, which hides false edges. So the threshold falls to that
  // for three times the noise that the fit shows, if there is enough redundancy to tell. That
  // margin is for the long tails of single edges. The errors of the many edges round a loop add up
  // to something nearer to a Gaussian, and get twice the noise.
  void MeasureNoise() {
    constexpr double kLeastRedundancy = 100, kMargin = 3 * 3, kLoopMargin = 2 * 2,
                     kLeastLimit = 0.1;
    auto redundancy = static_cast<double>(summary_.residual_rows - summary_.parameters);
    for (int64_t i = 0; i < suspects_.size(); ++i) redundancy -= weights_[i] == 0 ? degrees_[i] : 0;
    if (redundancy < kLeastRedundancy) return;
    const double variance = std::max(2 * summary_.final_cost / redundancy, kLeastLimit / kMargin);
    limit_ = std::min(kMargin * variance, limit_);
    loop_limit_ = std::min(kLoopMargin * variance, loop_limit_);
  }

  // A false edge that has bent the solution to itself has a small residual. It also raises the
  // influence of the true ones around it, so only the worst goes. Returns whether one did.
  bool RejectMostInfluential() {
    if (summary_.termination != Termination::kConverged) return false;
    CovarianceOptions any_gauge;
    any_gauge.pseudo_inverse = true;
    const Covariance covariance = *EstimateCovariance(problem_, any_gauge, context_);
    int64_t worst = -1;
    double most = limit_;
    for (int64_t i = 0; i < suspects_.size(); ++i) {
      if (weights_[i] == 0 || tried_[i]) continue;
      const double excess = Influence(context_.host(), problem_.data(), covariance, suspects_[i],
                                      loop_limit_ / limit_) /
                            thresholds_[degrees_[i]];
      if (excess <= most) continue;
      most = excess;
      worst = i;
    }
    if (worst < 0) return false;
    SetWeight(worst, 0);
    tried_[worst] = true;
    return true;
  }

  // Applies the threshold itself. Returns whether that changed a weight.
  bool Decide() {
    const std::vector<double> before = weights_;
    for (int64_t i = 0; i < suspects_.size(); ++i)
      SetWeight(i, excess_[i] <= (weights_[i] == 0 ? limit_ : 1) ? 1 : 0);
    return weights_ != before;
  }

  void SetWeight(int64_t i, double weight) {
    weights_[i] = weight;
    ThrowIfError(problem_.SetEnabled(suspects_[i], weight > 0));
    ThrowIfError(problem_.SetWeight(suspects_[i], weight > 0 ? weight : 1));
  }

  Problem& problem_;
  Span<const ResidualId> suspects_;
  double probability_;
  Context& context_;
  SolveSeries series_;
  std::map<int, double> thresholds_;  // By the size of the residual.
  std::vector<int> degrees_;
  std::vector<bool> tried_;  // Rejected for its influence, which happens only once.
  std::vector<double> excess_, weights_;
  double limit_ = 1;       // On influence, and on the excess of a suspect that is to return.
  double loop_limit_ = 1;  // The same for the part of an error that the other residuals make.
  OutlierSummary summary_;
};

}  // namespace
}  // namespace internal

Result<OutlierSummary> SolveWithoutOutliers(Problem& problem, Span<const ResidualId> suspects,
                                            const Options& options, Context& context,
                                            double inlier_probability) {
  if (!(inlier_probability > 0 && inlier_probability < 1)) {
    return InvalidInput(absl::StrCat("the inlier probability is ", inlier_probability,
                                     ", but must lie between 0 and 1"));
  }
  PIAZZI_RETURN_IF_ERROR(problem.TakeError());
  return internal::Guard([&]() -> Result<OutlierSummary> {
    return internal::Graduation(problem, suspects, inlier_probability, context).Run(options);
  });
}

}  // namespace piazzi
