// One search for a consensus among the suspects. See FindConsensus.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "problems/pose_graph/outliers/assessment.h"

namespace piazzi::internal {

inline int64_t Count(const std::vector<bool>& marks) {
  return std::count(marks.begin(), marks.end(), true);
}

class Search {
 public:
  Search(Suspects& suspects, Influence& influence, std::vector<bool> accepted, double probability,
         double stated_variance)
      : suspects_(&suspects),
        assessment_(suspects, influence, probability, stated_variance),
        accepted_(std::move(accepted)),
        banned_(accepted_.size()),
        expulsions_(accepted_.size()) {}

  // False if it is cut short.
  bool Run();

  const std::vector<bool>& accepted() const { return accepted_; }
  bool AcceptsMost() const { return 2 * Count(accepted_) > assessment_.count(); }
  // Of all suspects at the start, and of the accepted ones at the end.
  double shown_variance() const { return shown_variance_; }
  double FittedVariance() const { return assessment_.FittedVariance(); }

 private:
  using Unit = Assessment::Unit;
  using Members = std::vector<int64_t>;

  // Less than one suspect for so many accepted ones is the end of growth, or of a tail.
  static constexpr int64_t kTrickle = 20;
  // A prediction is loose if the logarithm of its variance, for each row, is this far above
  // another.
  static constexpr double kLoose = 3;

  static void SortWorstFirst(std::vector<Unit>& units);

  // The rounds that expel and admit suspects, in search_rounds.cc.
  bool Refit();
  bool Settle();
  bool Revise();
  double Expel();
  bool IsCandidate(int64_t i) const;
  bool HasGap() const;
  double Rank(int64_t i) const;
  double MaxRank(const std::vector<int64_t>& candidates, bool early) const;
  std::pair<int64_t, int64_t> Admit();

  // The trials of other choices, in search_trials.cc.
  void Pardon();
  bool AreFew(const Members& members) const;
  Members FindStrained() const;
  std::vector<Members> FindWeak() const;
  double Weight(const std::vector<bool>& marks) const;
  bool Unban();
  bool DropDependants(const Assessment& before);
  bool Beats(const std::vector<bool>& marks, const Search& other) const;
  bool Replace(const Members& members);

  Suspects* suspects_;
  Assessment assessment_;
  std::vector<bool> accepted_, banned_;
  std::vector<int> expulsions_;
  bool strict_ = true;
  int regrowths_ = 0;
  double patience_ = 0;  // How far above the scores of the accepted suspects others are admitted.
  double shown_variance_ = 0, cost_ = 0;
};

}  // namespace piazzi::internal
