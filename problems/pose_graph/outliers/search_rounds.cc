// The rounds in which a search expels and admits suspects, until nothing changes.
#include <cmath>
#include <numeric>

#include "base/quantile.h"
#include "problems/pose_graph/outliers/search.h"

namespace piazzi::internal {
namespace {

constexpr int kMaxRounds = 100;
// A suspect that has been expelled so often under the same limits stays out, which ends cycles.
constexpr int kMaxExpulsions = 2;
// A false suspect raises the errors around it. So a round expels none that is this many times less
// in excess than the worst, and admits none if the worst exceeds the square of it.
constexpr double kWindow = 10;

}  // namespace

void Search::SortWorstFirst(std::vector<Unit>& units) {
  std::stable_sort(units.begin(), units.end(),
                   [](const Unit& a, const Unit& b) { return a.score > b.score; });
}

bool Search::Refit() {
  if (!suspects_->Fit(accepted_)) return false;
  cost_ = suspects_->cost();
  assessment_.Predict(accepted_);
  return true;
}

bool Search::Settle() {
  for (int round = 0; round < kMaxRounds && Revise(); ++round) {
    if (!Refit()) return false;
  }
  return true;
}

// Returns whether it changed anything.
bool Search::Revise() {
  constexpr int kGreatLoss = 8, kMaxRegrowths = 3;  // One suspect in so many.
  for (;;) {
    assessment_.SetLimits(strict_);
    const int64_t before = Count(accepted_);
    const double worst = Expel();
    if (worst > kWindow * kWindow) return true;
    // After a great loss the predictions are wide again, and the set has to grow with care.
    if ((before - Count(accepted_)) * kGreatLoss > before && regrowths_++ < kMaxRegrowths) {
      strict_ = true;
      patience_ = 0;
      return true;
    }
    const auto [admitted, waiting] = Admit();
    const bool changed = admitted > 0 || worst > 0;
    if (!strict_ || waiting > 0 || admitted * kTrickle > Count(accepted_)) return changed;
    strict_ = false;
    assessment_.Defer(nullptr);
    std::fill(expulsions_.begin(), expulsions_.end(), 0);
    if (changed) return true;
  }
}

// Of offenders that only contradict each other, just the least likely goes. Returns the largest
// excess, or 0.
double Search::Expel() {
  constexpr float kSameConflict = 0.7F;  // The correlation of two errors.
  std::vector<Unit> offenders = assessment_.Offenders(strict_ ? 0.5 : 1);
  // A member of a credible group that is just beyond, but passed when it was left out, may stay.
  const auto has_passed = [&](const Unit& unit) {
    const int64_t i = unit.members[0];
    return !strict_ && unit.excess == kJustBeyond && expulsions_[i] > 0 &&
           assessment_.Group(i).size() > 1 && assessment_.Doubt(i) < 0;
  };
  offenders.erase(std::remove_if(offenders.begin(), offenders.end(), has_passed), offenders.end());
  double worst = 0;
  for (const Unit& offender : offenders) worst = std::max(worst, offender.excess);
  SortWorstFirst(offenders);
  std::vector<const float*> expelled;
  for (const Unit& offender : offenders) {
    const float* signature = offender.prediction.signature;
    const auto explains = [&](const float* other) {
      return std::abs(std::inner_product(other, other + kSimulations, signature, 0.0F)) >
             kSameConflict;
    };
    if (offender.excess * kWindow < worst) continue;
    if (std::any_of(expelled.begin(), expelled.end(), explains)) continue;
    expelled.push_back(signature);
    for (const int64_t member : offender.members) {
      expulsions_[member] += accepted_[member] ? 1 : 0;
      accepted_[member] = false;
    }
  }
  return worst;
}

bool Search::IsCandidate(int64_t i) const {
  return !assessment_.fitted(i) && !banned_[i] && expulsions_[i] < kMaxExpulsions &&
         assessment_.Excess(i) <= 1;
}

// Whether the trusted residuals have a gap that a local suspect may yet close. Until it does, the
// two sides swing freely, and any false suspect between them would fit.
bool Search::HasGap() const {
  for (int64_t i = 0; i < assessment_.count(); ++i) {
    if (assessment_.fitted(i) || assessment_.prediction(i).checked || !suspects_->IsLocal(i))
      continue;
    if (strict_ || IsCandidate(i)) return true;
  }
  return false;
}

double Search::Rank(int64_t i) const {
  constexpr double kExpulsion = 4;
  return assessment_.Limits(i).Rank(assessment_.prediction(i)) + assessment_.Doubt(i) +
         kExpulsion * expulsions_[i];
}

// The rank up to which candidates are risked: a share of those whose like mostly pass.
double Search::MaxRank(const std::vector<int64_t>& candidates, bool early) const {
  constexpr double kEarlyShare = 0.25, kLateShare = 0.1, kAlike = 4;
  std::vector<double> credible;
  double best = HUGE_VAL;
  for (const int64_t i : candidates) {
    best = std::min(best, Rank(i));
    if (assessment_.odds(i) < 0) credible.push_back(Rank(i));
  }
  return kAlike + (credible.empty() ? best : Quantile(credible, early ? kEarlyShare : kLateShare));
}

// Under strict limits it takes the candidates that score like the accepted suspects, and risks
// the best of the others, unless a far narrower one of their group can go first. Returns how many
// it admits, and how many have to wait.
std::pair<int64_t, int64_t> Search::Admit() {
  constexpr double kPatience = 3;
  constexpr size_t kMinScores = 25;
  const bool gap = HasGap();
  std::vector<int64_t> candidates;
  std::vector<double> scores, narrowest(suspects_->groups().size(), HUGE_VAL);
  for (int64_t i = 0; i < assessment_.count(); ++i) {
    if (accepted_[i] && assessment_.prediction(i).checked) scores.push_back(assessment_.Score(i));
    if (!IsCandidate(i)) continue;
    if (gap && !assessment_.prediction(i).checked && !suspects_->IsLocal(i)) continue;
    candidates.push_back(i);
    double& volume = narrowest[assessment_.group_of(i)];
    volume = std::min(volume, assessment_.prediction(i).volume);
  }
  if (candidates.empty()) return {0, 0};
  const double max_rank = MaxRank(candidates, scores.size() < candidates.size());
  const double max_score =
      scores.size() < kMinScores ? -HUGE_VAL : Quantile(scores, 0.9) + (patience_ += kPatience);
  int64_t admitted = 0;
  for (const int64_t i : candidates) {
    const Prediction& prediction = assessment_.prediction(i);
    const bool loose =
        prediction.volume > narrowest[assessment_.group_of(i)] + kLoose * prediction.rows;
    if (strict_ && (loose || Rank(i) > max_rank) && assessment_.Score(i) > max_score) continue;
    accepted_[i] = true;
    ++admitted;
  }
  return {admitted, static_cast<int64_t>(candidates.size()) - admitted};
}

}  // namespace piazzi::internal
