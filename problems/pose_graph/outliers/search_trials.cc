// Once a search has settled, it tries whether other choices of suspects end better.
#include <cmath>
#include <functional>
#include <iterator>

#include "base/quantile.h"
#include "problems/pose_graph/outliers/search.h"

namespace piazzi::internal {

bool Search::Run() {
  // Few suspects check each other least, and their trials are cheap.
  constexpr size_t kMinTrials = 4, kMaxTrials = 16, kSuspectsInAllTrials = 4000;
  const size_t max_trials =
      std::clamp(kSuspectsInAllTrials / accepted_.size(), kMinTrials, kMaxTrials);
  if (!Refit()) return false;
  assessment_.SetLimits(true);
  shown_variance_ = assessment_.shown_variance();
  if (!Settle()) return false;
  std::vector<Members> weak = FindWeak();
  for (size_t next = 0, trial = 0; next < weak.size() && trial < max_trials; ++trial) {
    if (!Replace(weak[next++])) continue;
    weak = FindWeak();
    next = 0;
  }
  Pardon();
  return true;
}

// A tail with gaps can stop the limits short. So the kinds of suspect without wild ones are
// tried whole, and kept if their tail then reaches them all.
void Search::Pardon() {
  constexpr double kMaxRise = 1.5;  // Of the variance.
  if (strict_) return;
  Search trial = *this;
  for (int64_t i = 0; i < assessment_.count(); ++i) {
    if (!assessment_.HasWild(i) && assessment_.prediction(i).square < HUGE_VAL) {
      trial.accepted_[i] = true;
    }
  }
  const int64_t pardoned = Count(trial.accepted_) - Count(accepted_);
  if (pardoned == 0 || pardoned * kTrickle > Count(accepted_)) return;
  suspects_->Save();
  if (trial.Refit()) {
    trial.assessment_.SetLimits(false);
    bool holds = trial.assessment_.Offenders(1).empty();
    for (int64_t i = 0; holds && i < assessment_.count(); ++i) {
      holds = trial.assessment_.Limits(i).variance() < kMaxRise * assessment_.Limits(i).variance();
    }
    if (holds) {
      *this = std::move(trial);
      return;
    }
  }
  suspects_->Restore();
}

// Whether most of their group is left out.
bool Search::AreFew(const Members& members) const {
  return 2 * members.size() < assessment_.Group(members[0]).size();
}

// Once a false suspect has folded the fit, others meet it by chance and hold the fold together.
// They have large errors, or are the few of their group.
Search::Members Search::FindStrained() const {
  constexpr int64_t kLongTail = 5;  // With one large error in so many, they are the data's own.
  Members strained;
  int64_t large = 0;
  for (const Members& group : suspects_->groups()) {
    Members members;
    std::copy_if(group.begin(), group.end(), std::back_inserter(members),
                 [&](int64_t i) { return accepted_[i]; });
    for (const int64_t i : members) {
      const bool usual = assessment_.Limits(i).IsUsual(assessment_.prediction(i));
      large += usual ? 0 : 1;
      if (!usual || AreFew(members)) strained.push_back(i);
    }
  }
  return large * kLongTail > Count(accepted_) ? Members() : strained;
}

// What is worth leaving out: the strained suspects, and then each accepted unit that the rest
// checks so loosely that a false one could have got in.
std::vector<Search::Members> Search::FindWeak() const {
  constexpr double kMinDoubt = -24, kSize = 5;  // A false group keeps out more than a false edge.
  std::vector<Unit> units = assessment_.Groups(1), weak;
  std::vector<double> volumes;
  for (int64_t i = 0; i < assessment_.count(); ++i) {
    const Prediction& prediction = assessment_.prediction(i);
    if (!accepted_[i] || !prediction.checked) continue;
    volumes.push_back(prediction.volume / prediction.rows);
    units.push_back(assessment_.Single(i));
  }
  if (volumes.empty() || Count(accepted_) == assessment_.count()) return {};
  const double narrow = Quantile(volumes, 0.25);
  for (Unit& unit : units) {
    const Prediction& prediction = unit.prediction;
    const int64_t first = unit.members[0];
    const double doubt = AreFew(unit.members) ? 0 : assessment_.Doubt(first);
    if (!prediction.checked || doubt < kMinDoubt) continue;
    if (std::max(prediction.volume / prediction.rows - narrow, prediction.gain / prediction.rows) <=
        kLoose)
      continue;
    unit.score =
        assessment_.Limits(first).Score(prediction) + doubt + kSize * std::log(unit.members.size());
    weak.push_back(std::move(unit));
  }
  SortWorstFirst(weak);
  std::vector<Members> sets;
  if (Members strained = FindStrained(); strained.size() > 1) sets.push_back(std::move(strained));
  for (const Unit& unit : weak) {
    sets.push_back(AreFew(unit.members) ? unit.members : assessment_.Group(unit.members[0]));
  }
  return sets;
}

// What speaks for these suspects. A group counts for less than as many single ones.
double Search::Weight(const std::vector<bool>& marks) const {
  constexpr double kMinShare = 0.25;
  double weight = 0;
  for (const std::vector<int64_t>& group : suspects_->groups()) {
    const auto size = static_cast<double>(
        std::count_if(group.begin(), group.end(), [&](int64_t i) { return marks[i]; }));
    weight += std::max(std::sqrt(size), kMinShare * size);
  }
  return weight;
}

// The banned suspects may have had true ones among them.
bool Search::Unban() {
  std::fill(banned_.begin(), banned_.end(), false);
  std::fill(expulsions_.begin(), expulsions_.end(), 0);
  return Settle();
}

// Those that only the banned suspects vouched for have to be admitted anew.
bool Search::DropDependants(const Assessment& before) {
  const int64_t count = Count(accepted_);
  for (int64_t i = 0; i < assessment_.count(); ++i) {
    const Prediction& now = assessment_.prediction(i);
    if (now.volume > before.prediction(i).volume + kLoose * now.rows) accepted_[i] = false;
  }
  return Count(accepted_) == count || Refit();
}

// Whether the `marks`, at the present cost, would be better than what `other` has accepted. They
// must have something new. Each unit of weight is worth the limit on a square, and the further
// members of a group are worth half their usual square.
bool Search::Beats(const std::vector<bool>& marks, const Search& other) const {
  const std::vector<bool>& rival = other.accepted_;
  const auto added =
      std::mismatch(marks.begin(), marks.end(), rival.begin(), std::less_equal<>()).first;
  if (added == marks.end()) return false;
  const int64_t i = added - marks.begin();
  const ErrorLimits &own = assessment_.Limits(i), &others = other.assessment_.Limits(i);
  const double limit = std::min(own.max_square(), others.max_square());
  const double usual =
      assessment_.prediction(i).rows * std::min(own.variance(), others.variance()) / 2;
  return (limit - usual) * (Weight(marks) - Weight(rival)) +
             usual * static_cast<double>(Count(marks) - Count(rival)) >
         2 * (cost_ - other.cost_);
}

// Searches on without the members. True if that ends better.
bool Search::Replace(const Members& members) {
  Search trial = *this;
  trial.assessment_.Defer(&assessment_);
  trial.assessment_.ForgetLimits();
  trial.strict_ = true;
  trial.patience_ = trial.regrowths_ = 0;
  std::fill(trial.expulsions_.begin(), trial.expulsions_.end(), 0);
  for (const int64_t i : members) {
    trial.accepted_[i] = false;
    trial.banned_[i] = true;
  }
  suspects_->Save();
  if (trial.Refit() && trial.DropDependants(assessment_)) {
    trial.assessment_.SetLimits(true);
    std::vector<bool> hopes = trial.accepted_;
    for (int64_t i = 0; i < assessment_.count(); ++i) hopes[i] = hopes[i] || trial.IsCandidate(i);
    if (trial.Beats(hopes, *this) && trial.Settle() && trial.Unban() &&
        trial.Beats(trial.accepted_, *this)) {
      trial.assessment_.Defer(nullptr);
      *this = std::move(trial);
      return true;
    }
  }
  suspects_->Restore();
  return false;
}

}  // namespace piazzi::internal
