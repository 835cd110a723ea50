#include "problems/pose_graph/outliers/consensus.h"

#include <cmath>

#include "problems/pose_graph/outliers/search.h"

namespace piazzi::internal {

// A long tail may be the data's own, or come from false suspects that have bent the fit. Those
// spring back if they are let go.
bool AcceptsAll(Suspects& suspects, Influence& influence, double inlier_probability) {
  constexpr double kMaxVariance = 1.5;
  Assessment assessment(suspects, influence, inlier_probability, 1);
  std::vector<bool> accepted(assessment.count(), true);
  assessment.Predict(accepted);
  assessment.SetLimits(false);
  for (int64_t i = 0; i < assessment.count(); ++i) {
    if (assessment.Limits(i).variance() > kMaxVariance) return false;
  }
  if (!assessment.Offenders(1).empty()) return false;
  assessment.SetLimits(true);
  const std::vector<Assessment::Unit> doubtful = assessment.Offenders(0);
  if (doubtful.empty()) return true;
  for (const Assessment::Unit& unit : doubtful) {
    for (const int64_t member : unit.members) accepted[member] = false;
  }
  suspects.Save();
  const bool in_time = suspects.Fit(accepted);
  for (int64_t i = 0; in_time && i < assessment.count(); ++i) {
    if (!accepted[i] && suspects.IsWild(i, HUGE_VAL)) return false;
  }
  suspects.Restore();
  return true;
}

// Information may be overstated so much that few suspects meet it, and those only just. Then the
// noise that all show at the start takes its place, provided that most go on to show the same.
std::vector<bool> FindConsensus(Suspects& suspects, Influence& influence,
                                const std::vector<bool>& accepted, double inlier_probability) {
  constexpr double kSameNoise = 3;  // A ratio of variances.
  constexpr int64_t kMinTelling = 5;
  Search first(suspects, influence, accepted, inlier_probability, 1);
  if (!first.Run() || first.AcceptsMost() || first.shown_variance() < kSameNoise ||
      (Count(first.accepted()) >= kMinTelling && first.FittedVariance() < kSameNoise / 2)) {
    return first.accepted();
  }
  const double shown = first.shown_variance();
  Search second(suspects, influence, accepted, inlier_probability, shown);
  if (second.Run() && second.AcceptsMost() &&
      std::abs(std::log(second.FittedVariance() / shown)) < std::log(kSameNoise)) {
    return second.accepted();
  }
  suspects.Fit(first.accepted());
  return first.accepted();
}

}  // namespace piazzi::internal
