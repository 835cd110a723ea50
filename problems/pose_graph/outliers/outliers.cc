#include "piazzi/problems/pose_graph/outliers.h"

#include <algorithm>
#include <cmath>

#include "base/guard.h"
#include "problems/pose_graph/outliers/consensus.h"
#include "problems/pose_graph/outliers/error_limits.h"
#include "solver/sparse_solve.h"

namespace piazzi {
namespace internal {
namespace {

// Calls visit(values, size) for each variable that a solve may move.
template <typename Visit>
void ForEachVariable(const ProblemData& data, const Visit& visit) {
  for (int32_t set = 0; set < static_cast<int32_t>(data.variable_sets.size()); ++set) {
    const VariableSet* variables = data.variable_sets[set].get();
    for (int32_t i = 0; variables != nullptr && i < variables->handles.capacity(); ++i) {
      const VariableId variable = HandleOf(data, set, i);
      if (data.Find(variable) == nullptr || !HasColumns(data, variable)) continue;
      visit(variables->Values(i), variables->size);
    }
  }
}

// Any residuals of a problem. Nothing is known of how they are related.
class SuspectResiduals final : public Suspects {
 public:
  SuspectResiduals(Problem& problem, Span<const ResidualId> suspects, const Options& options,
                   double probability, Context& context)
      : problem_(problem),
        suspects_(suspects),
        options_(options),
        probability_(probability),
        context_(context),
        clock_(context),
        all_(suspects.size(), true) {
    for (int64_t i = 0; i < suspects.size(); ++i) groups_.push_back({i});
  }

  OutlierSummary Run() {
    Enable(all_);
    const double initial_cost = *problem_.Cost();
    const std::vector<bool> accepted = suspects_.empty() ? all_ : Search(initial_cost);
    Enable(accepted);
    SolveOnce(options_);
    for (int64_t i = 0; i < suspects_.size(); ++i) {
      if (!accepted[i]) summary_.rejected.push_back(i);
    }
    summary_.initial_cost = initial_cost;
    clock_.EndSetUp();
    clock_.WriteTimes(summary_);
    return summary_;
  }

  bool Fit(const std::vector<bool>& accepted) override {
    constexpr int kMaxIterations = 30;
    constexpr double kTolerance = 1e-4;
    Enable(accepted);
    SolveOnce(Brief(options_, kMaxIterations, kTolerance));
    Enable(all_);
    return !WasCutShort(summary_);
  }
  double cost() const override { return summary_.final_cost; }
  void Save() override { saved_ = Values(); }
  void Restore() override { SetValues(saved_); }
  bool IsWild(int64_t /*suspect*/, double excess) const override { return excess > 10; }
  const std::vector<std::vector<int64_t>>& groups() const override { return groups_; }

 private:
  // A set can grow from the trusted residuals if they roughly determine the variables, as odometry
  // does. A fit of few variables to many suspects has nothing to grow from.
  std::vector<bool> Search(double initial_cost) {
    constexpr int64_t kMaxSuspectsPerVariable = 20;
    Influence influence(context_.host(), problem_.data(), suspects_);
    const std::vector<double> start = Values();
    if (std::isfinite(initial_cost)) {
      if (!Fit(all_) || AcceptsAll(*this, influence, probability_)) return all_;
      SetValues(start);
    }
    const int64_t variables = problem_.variable_count();
    const bool grows = 2 * (problem_.residual_count() - suspects_.size()) >= variables &&
                       suspects_.size() <= kMaxSuspectsPerVariable * variables;
    return FindConsensus(*this, influence, grows ? std::vector<bool>(all_.size()) : Graduate(),
                         probability_);
  }

  // Graduated non-convexity with the truncated square (Yang, Antonante, Tzoumas and Carlone, 2020).
  // As the sharpness grows, a weight goes from the slope of an absolute value to a step.
  std::vector<bool> Graduate() {
    constexpr double kSharpening = 1.4;
    constexpr int kMaxRounds = 200, kIterationsPerRound = 2;
    std::vector<double> excess = Excesses();
    double sharpness = 1;
    for (const double e : excess)
      sharpness = e < HUGE_VAL ? std::min(sharpness, 0.5 / e) : sharpness;
    for (int round = 0; round < kMaxRounds; ++round, sharpness *= kSharpening) {
      bool decided = true;
      for (int64_t i = 0; i < suspects_.size(); ++i) {
        const double weight =
            std::clamp(std::sqrt(sharpness * (sharpness + 1) / excess[i]) - sharpness, 0.0, 1.0);
        SetWeight(i, weight);
        decided = decided && (weight == 0 || weight == 1);
      }
      if (decided) break;
      SolveOnce(Brief(options_, kIterationsPerRound, options_.function_tolerance));
      if (WasCutShort(summary_)) break;
      excess = Excesses();
    }
    std::vector<bool> accepted;
    accepted.reserve(excess.size());
    for (const double e : excess) accepted.push_back(e <= 1);
    return accepted;
  }

  // Each suspect's squared norm over its quantile.
  std::vector<double> Excesses() {
    std::vector<double> excess;
    for (const ResidualId suspect : suspects_) {
      const std::vector<double> residual = (*problem_.Evaluate(suspect)).residual;
      if (quantiles_.size() <= residual.size()) quantiles_.resize(residual.size() + 1);
      double& quantile = quantiles_[residual.size()];
      if (quantile == 0)
        quantile = ChiSquaredQuantile(static_cast<int>(residual.size()), probability_);
      double square = 0;
      for (const double entry : residual) square += entry * entry;
      excess.push_back(std::isfinite(square) ? square / quantile : HUGE_VAL);
    }
    return excess;
  }

  void SolveOnce(const Options& options) {
    static_cast<Summary&>(summary_) = Solve(problem_, options, context_, clock_);
    ++summary_.rounds;
  }

  void SetWeight(int64_t i, double weight) {
    ThrowIfError(problem_.SetEnabled(suspects_[i], weight > 0));
    ThrowIfError(problem_.SetWeight(suspects_[i], weight > 0 ? weight : 1));
  }

  void Enable(const std::vector<bool>& accepted) {
    for (int64_t i = 0; i < suspects_.size(); ++i) SetWeight(i, accepted[i] ? 1 : 0);
  }

  std::vector<double> Values() const {
    std::vector<double> all;
    ForEachVariable(problem_.data(), [&](const double* values, int size) {
      all.insert(all.end(), values, values + size);
    });
    return all;
  }

  void SetValues(const std::vector<double>& all) {
    const double* next = all.data();
    ForEachVariable(problem_.data(), [&](double* values, int size) {
      std::copy_n(next, size, values);
      next += size;
    });
  }

  Problem& problem_;
  Span<const ResidualId> suspects_;
  const Options& options_;
  double probability_;
  Context& context_;
  SolveClock clock_;
  std::vector<bool> all_;
  std::vector<std::vector<int64_t>> groups_;
  std::vector<double> quantiles_;  // By the size of the residual.
  std::vector<double> saved_;
  OutlierSummary summary_;
};

}  // namespace
}  // namespace internal

Result<OutlierSummary> SolveWithoutOutliers(Problem& problem, Span<const ResidualId> suspects,
                                            const Options& options, Context& context,
                                            double inlier_probability) {
  return internal::Guard([&]() -> Result<OutlierSummary> {
    internal::CheckInlierProbability(inlier_probability);
    PIAZZI_RETURN_IF_ERROR(problem.TakeError());
    return internal::SuspectResiduals(problem, suspects, options, inlier_probability, context)
        .Run();
  });
}

}  // namespace piazzi
