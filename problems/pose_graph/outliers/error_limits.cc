#include "problems/pose_graph/outliers/error_limits.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/quantile.h"

namespace piazzi::internal {
namespace {

// Fewer errors say too little about the noise, and the stated one holds.
constexpr size_t kMinErrors = 40;
constexpr double kMinVariance = 1e-8;  // Exact data show only their rounding.
constexpr double kStudentDegrees = 4;
constexpr double kWide = 2;  // What a wide prediction adds to the log of the variance of each row.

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

// The value that `count` others exceed.
double Largest(std::vector<double>& values, size_t count) {
  const auto place = values.begin() + static_cast<int64_t>(count);
  std::nth_element(values.begin(), place, values.end(), std::greater<>());
  return *place;
}

std::vector<double> Squares(const std::vector<const Prediction*>& predictions,
                            std::vector<double> squares = {}) {
  for (const Prediction* prediction : predictions) squares.push_back(prediction->square);
  return squares;
}

// Two points on the upper tail of some values, from which it is extrapolated. They leave out the
// few largest, which may be false.
struct Tail {
  explicit Tail(std::vector<double>& values)
      : outer_count(std::clamp<size_t>(values.size() / 10, 2, 10)),
        inner_count(std::min(10 * outer_count, values.size() / 2)),
        outer(Largest(values, outer_count)),
        inner(Largest(values, inner_count)),
        span(std::log(static_cast<double>(inner_count) / static_cast<double>(outer_count))) {}

  size_t outer_count, inner_count;
  double outer, inner, span;
};

// A point low in the distribution of the false suspects, which are the `wild` largest at least.
struct FalseOnes {
  FalseOnes(std::vector<double>& values, size_t wild)
      : value(Largest(values, wild * 4 / 5)),
        below(static_cast<double>(std::min(wild, values.size() - wild * 4 / 5))) {}

  double value, below;
};

}  // namespace

void CheckInlierProbability(double probability) {
  if (probability > 0 && probability < 1) return;
  throw Failure(InvalidInput(
      absl::StrCat("the inlier probability is ", probability, ", but must lie between 0 and 1")));
}

double ChiSquaredQuantile(int degrees, double probability) {
  double low = 0, high = 100 + 4.0 * degrees;
  for (int step = 0; step < 60; ++step) {
    const double middle = (low + high) / 2;
    (ChiSquaredTail(degrees, middle) > 1 - probability ? low : high) = middle;
  }
  return high;
}

bool IsWide(const Prediction& prediction) { return prediction.gain > kWide * prediction.rows; }

ErrorLimits::ErrorLimits(int rows, double inlier_probability, double stated_variance)
    : rows_(rows),
      probability_(inlier_probability),
      stated_(stated_variance),
      quantile_(ChiSquaredQuantile(rows, inlier_probability)),
      median_(ChiSquaredQuantile(rows, 0.5)),
      max_square_(quantile_),
      max_score_(HUGE_VAL),
      max_narrow_volume_(HUGE_VAL),
      first_max_score_(HUGE_VAL) {}

void ErrorLimits::Reset() {
  variance_ = stated_;
  max_square_ = quantile_ * stated_;
  max_score_ = max_narrow_volume_ = HUGE_VAL;
}

void ErrorLimits::SetVariance(std::vector<double>& squares) {
  variance_ = std::max(Largest(squares, squares.size() / 2) / median_, kMinVariance);
}

void ErrorLimits::SetStrict(const Evidence& evidence) {
  constexpr double kMargin = 3, kStatedMargin = 1.5;  // On quantiles of the chi-squared.
  constexpr double kTailMargin = 10;                  // On the last decile of the errors.
  Reset();
  std::vector<double> squares = Squares(evidence.accepted);
  if (squares.size() >= kMinErrors) {
    SetVariance(squares);
    max_square_ = std::max(kMargin * quantile_ * variance_,
                           kTailMargin * Largest(squares, squares.size() / 10));
  } else if (const double shown = ShownVariance(evidence); shown > kMinVariance) {
    variance_ = std::min(shown, stated_);
    max_square_ = kMargin * quantile_ * variance_;
  }
  max_square_ = std::min(max_square_, kStatedMargin * quantile_ * stated_);
}

// A Gaussian would put all errors below `gaussian`. By as much as the tail widens from one of its
// points to the next, it is taken to go on widening, within bounds.
void ErrorLimits::SetLenient(const Evidence& evidence, int64_t wild) {
  constexpr double kReachPerWidening = 3, kMaxReach = 30;
  constexpr double kMinReach = 10;
  constexpr double kReachAmongFalse = 4;
  constexpr double kNoiseMargin = 3 * 3;
  Reset();
  std::vector<double> squares = Squares(evidence.accepted);
  if (squares.size() < kMinErrors) return;
  SetVariance(squares);
  const Tail tail(squares);
  const auto quantile = [&](double above) {
    return ChiSquaredQuantile(rows_, 1 - above / static_cast<double>(squares.size()));
  };
  const auto outer_count = static_cast<double>(tail.outer_count);
  const double outer = tail.outer / quantile(outer_count),
               inner = tail.inner / quantile(static_cast<double>(tail.inner_count));
  const double gaussian = outer * quantile(1 - probability_);
  const double widening = outer > inner ? outer / inner : 1;
  max_square_ = std::min(
      gaussian * std::pow(widening, std::log(outer_count / (1 - probability_)) / tail.span),
      std::clamp(kReachPerWidening * widening, kMinReach, kMaxReach) * tail.outer);
  if (wild > 0) {
    // About one false suspect is as near as this.
    std::vector<double> rejected = Squares(evidence.rejected);
    const FalseOnes false_ones(rejected, wild);
    max_square_ = std::min(
        max_square_, std::max(kReachAmongFalse * tail.outer, false_ones.value / false_ones.below));
  }
  max_square_ =
      std::max(max_square_, quantile_ * std::clamp(stated_, variance_, kNoiseMargin * variance_));
  // A small minority may have met the limit by chance, and must not widen it.
  if (evidence.rejected.size() > 4 * squares.size()) {
    max_square_ = std::min(max_square_, quantile_ * stated_);
  }
}

// With a rising score true suspects get exponentially rarer, and false ones more frequent. The
// limit is where they are about equally so, but spares scores that hardly any false suspect
// reaches. False suspects that slip in lengthen the tail, so among them it never rises again.
void ErrorLimits::SetMaxScore(const Evidence& evidence, int64_t wild) {
  constexpr double kFalseScale = 7;  // The rise in score that makes them e times as frequent.
  constexpr double kHardlyAny = 0.02, kFew = 0.3;
  constexpr double kLoss = 2;  // Of a true suspect, against keeping a false one.
  constexpr size_t kMinScores = 10;
  if (evidence.accepted.size() < kMinScores || wild == 0) return;
  if (evidence.accepted.size() >= kMinErrors) {
    std::vector<double> volumes;
    for (const Prediction* prediction : evidence.accepted) volumes.push_back(prediction->volume);
    max_narrow_volume_ = Median(volumes) + kWide * rows_;
  }
  std::vector<double> accepted, rejected;
  for (const Prediction* prediction : evidence.accepted) accepted.push_back(Score(*prediction));
  for (const Prediction* prediction : evidence.rejected) rejected.push_back(Score(*prediction));
  const Tail tail(accepted);
  const double true_scale = std::max(1e-3, (tail.outer - tail.inner) / tail.span);
  const FalseOnes false_ones(rejected, wild);
  const auto reached_by = [&](double count) {
    return false_ones.value + kFalseScale * std::log(count / false_ones.below);
  };
  const double odds =
      kLoss * static_cast<double>(tail.outer_count) * kFalseScale / (true_scale * false_ones.below);
  const double crossing =
      (std::log(odds) + tail.outer / true_scale + false_ones.value / kFalseScale) /
      (1 / true_scale + 1 / kFalseScale);
  max_score_ = std::min(std::max({crossing, tail.outer, reached_by(kHardlyAny)}),
                        std::max(first_max_score_, reached_by(kFew)));
  if (first_max_score_ == HUGE_VAL) first_max_score_ = max_score_;
}

double ErrorLimits::ShownVariance(const Evidence& evidence) const {
  std::vector<double> all = Squares(evidence.rejected, Squares(evidence.accepted));
  if (all.size() < kMinErrors || 2 * static_cast<int64_t>(all.size()) <= evidence.count) return 0;
  return Largest(all, all.size() / 2) / median_;
}

// A wide prediction adds up the errors of many measurements, and so has no long tail.
double ErrorLimits::Excess(const Prediction& prediction) const {
  constexpr double kWideMargin = 2 * 2;
  const double excess = prediction.square / max_square_;
  const bool unlikely = prediction.volume > max_narrow_volume_ && IsWide(prediction) &&
                        prediction.square > kWideMargin * quantile_ * variance_;
  return unlikely ? std::max(excess, kJustBeyond) : excess;
}

bool ErrorLimits::IsUsual(const Prediction& prediction, double margin) const {
  return prediction.square <= margin * quantile_ * variance_;
}

double ErrorLimits::Score(const Prediction& prediction) const {
  return prediction.volume +
         (rows_ + kStudentDegrees) * std::log1p(prediction.square / (kStudentDegrees * variance_));
}

double ErrorLimits::Rank(const Prediction& prediction) const {
  constexpr double kSmallSquare = 0.4;
  return Score(prediction) -
         rows_ * std::log1p(kSmallSquare / (prediction.square / variance_ + 1e-30));
}

}  // namespace piazzi::internal
