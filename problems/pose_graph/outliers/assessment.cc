#include "problems/pose_graph/outliers/assessment.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/quantile.h"

namespace piazzi::internal {
namespace {

// In the units of a score, for each factor of e in the size of a group, and in the odds.
constexpr double kSupport = 3, kOdds = 4;

}  // namespace

Assessment::Assessment(const Suspects& suspects, Influence& influence, double inlier_probability,
                       double stated_variance)
    : suspects_(&suspects),
      influence_(&influence),
      probability_(inlier_probability),
      stated_variance_(stated_variance),
      group_of_(influence.suspect_count()),
      predictions_(group_of_.size()),
      odds_(group_of_.size()) {
  for (size_t group = 0; group < suspects.groups().size(); ++group) {
    for (const int64_t i : suspects.groups()[group]) group_of_[i] = static_cast<int64_t>(group);
  }
}

void Assessment::Predict(const std::vector<bool>& fitted) {
  fitted_ = fitted;
  influence_->Update(fitted);
  for (int64_t i = 0; i < count(); ++i) predictions_[i] = influence_->Predict(i);
}

void Assessment::SetLimits(bool strict) {
  strict_ = strict;
  std::map<int, ErrorLimits::Evidence> kinds;
  for (int64_t i = 0; i < count(); ++i) {
    const Prediction& prediction = predictions_[i];
    ErrorLimits::Evidence& evidence = kinds[prediction.rows];
    ++evidence.count;
    if (!prediction.checked || !std::isfinite(prediction.square)) continue;
    (fitted_[i] ? evidence.accepted : evidence.rejected).push_back(&prediction);
  }
  int64_t max_count = 0;
  for (const auto& [rows, evidence] : kinds) {
    ErrorLimits& limits =
        limits_.try_emplace(rows, rows, probability_, stated_variance_).first->second;
    if (evidence.count > max_count) {
      max_count = evidence.count;
      usual_rows_ = rows;
      shown_variance_ = limits.ShownVariance(evidence);
    }
    if (strict) {
      limits.SetStrict(evidence);
      continue;
    }
    // False suspects that have slipped in widen the limit, which must not tame the wild ones.
    const double before = wild_[rows] > 0 ? limits.max_square() : HUGE_VAL;
    limits.SetLenient(evidence, 0);
    const auto is_wild = [&](const Prediction* prediction) {
      const double excess = prediction->square / std::min(before, limits.max_square());
      return excess > 1 && suspects_->IsWild(prediction - predictions_.data(), excess);
    };
    int64_t wild = std::count_if(evidence.rejected.begin(), evidence.rejected.end(), is_wild);
    // A few among many that are not may be just the end of the tail, unless they were seen before.
    if (wild_[rows] == 0 && 4 * wild < static_cast<int64_t>(evidence.rejected.size())) wild = 0;
    wild_[rows] = wild;
    limits.SetLenient(evidence, wild);
    limits.SetMaxScore(evidence, wild);
  }
  SetOdds();
}

// Suspects are alike if they are local, or else if their groups are of about the same size.
void Assessment::SetOdds() {
  constexpr double kMinOdds = 0.01;
  constexpr int kLocal = 8;
  const auto class_of = [&](int64_t i) {
    return suspects_->IsLocal(i) ? kLocal : std::min(kLocal - 1, std::ilogb(Group(i).size()));
  };
  const auto fails = [&](int64_t i) { return !(predictions_[i].square <= Limits(i).max_square()); };
  double passes[kLocal + 1] = {}, failures[kLocal + 1] = {}, odds[kLocal + 1];
  for (int64_t i = 0; i < count(); ++i) {
    ++(fails(i) ? failures : passes)[class_of(i)];
  }
  for (int k = 0; k <= kLocal; ++k) {
    odds[k] = kOdds * std::log((failures[k] + 1) / (passes[k] + 1) + kMinOdds);
  }
  for (int64_t i = 0; i < count(); ++i) odds_[i] = odds[class_of(i)];
  constexpr size_t kMinRefuted = 5;
  refuted_.clear();
  for (const std::vector<int64_t>& group : suspects_->groups()) {
    const size_t failing = std::count_if(group.begin(), group.end(), fails);
    refuted_.push_back(group.size() >= kMinRefuted && 2 * failing > group.size());
  }
}

const ErrorLimits& Assessment::Limits(int64_t suspect) const {
  const Assessment& judge = other_ != nullptr && other_->fitted_[suspect] ? *other_ : *this;
  return judge.limits_.at(predictions_[suspect].rows);
}

double Assessment::FittedVariance() const {
  std::vector<double> squares;
  for (int64_t i = 0; i < count(); ++i) {
    const Prediction& prediction = predictions_[i];
    if (fitted_[i] && prediction.checked && prediction.rows == usual_rows_) {
      squares.push_back(prediction.square);
    }
  }
  return squares.empty() ? HUGE_VAL : Median(squares) / ChiSquaredQuantile(usual_rows_, 0.5);
}

double Assessment::Doubt(int64_t suspect) const {
  return odds_[suspect] - kSupport * std::log(Group(suspect).size());
}

// A high score is forgiven if the error itself is usual and its like are mostly true, or else if
// they nearly all are. An unusual error is not, in a group that mostly fails.
double Assessment::Excess(int64_t suspect) const {
  constexpr double kGoodOdds = -2 * kOdds, kRefutedMargin = 3, kRareFailure = 0.03;
  const Prediction& prediction = predictions_[suspect];
  const ErrorLimits& limits = Limits(suspect);
  double excess = limits.Excess(prediction);
  if (limits.max_score() < HUGE_VAL && suspects_->IsLocal(suspect)) {
    // The false suspects have narrowed the limit, but hardly any of them may be local.
    excess *= std::min(1.0, std::exp(odds_[suspect] / kOdds) / kRareFailure);
  }
  if (excess > 1 || !prediction.checked || limits.max_score() == HUGE_VAL) return excess;
  if (refuted_[group_of_[suspect]] && !limits.IsUsual(prediction, kRefutedMargin))
    return kJustBeyond;
  const double credit = std::max(
      {0.0, limits.IsUsual(prediction) ? -Doubt(suspect) : 0, 2 * (kGoodOdds - odds_[suspect])});
  return limits.Score(prediction) - credit > limits.max_score() ? kJustBeyond : excess;
}

Assessment::Unit Assessment::Single(int64_t suspect) const {
  return {predictions_[suspect], {suspect}, Excess(suspect), Score(suspect)};
}

// Besides its shared error, a group fails if its members are all close to their limit. Their number
// excuses errors that they have in common, but not the miss of a wide prediction among false ones.
std::vector<Assessment::Unit> Assessment::Groups(double power) const {
  constexpr size_t kMinStrained = 5;
  constexpr double kMaxMeanExcess = 0.5;
  std::vector<Unit> units;
  std::vector<int64_t> members;
  for (const std::vector<int64_t>& group : suspects_->groups()) {
    members.clear();
    std::copy_if(group.begin(), group.end(), std::back_inserter(members),
                 [&](int64_t i) { return fitted_[i] && std::isfinite(predictions_[i].square); });
    if (members.size() < 2) continue;
    const Prediction prediction = influence_->Predict(suspects_->Share(members));
    const ErrorLimits& limits = Limits(members[0]);
    const auto size = static_cast<double>(members.size());
    const bool wide = !strict_ && HasWild(members[0]) && IsWide(prediction);
    double square = prediction.square / (wide ? 1 : std::pow(size, power)), mean = 0;
    for (const int64_t member : members) mean += predictions_[member].square / size;
    if (!strict_ && members.size() >= kMinStrained)
      square = std::max(square, mean / kMaxMeanExcess);
    units.push_back({prediction, members, square / limits.max_square(),
                     limits.Score(prediction) - kSupport * std::log(size)});
  }
  return units;
}

std::vector<Assessment::Unit> Assessment::Offenders(double power) const {
  std::vector<Unit> offenders;
  for (int64_t i = 0; i < count(); ++i) {
    if (fitted_[i] && Excess(i) > 1) offenders.push_back(Single(i));
  }
  for (Unit& group : Groups(power)) {
    if (group.excess > 1) offenders.push_back(std::move(group));
  }
  return offenders;
}

}  // namespace piazzi::internal
