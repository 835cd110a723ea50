#include "piazzi/problems/pose_graph/solve.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "piazzi/base/internal/guard.h"
#include "piazzi/problems/pose_graph/internal/chordal.h"
#include "piazzi/problems/pose_graph/internal/graph_problem.h"
#include "piazzi/problems/pose_graph/internal/solve_series.h"

namespace piazzi {
namespace internal {
namespace {

// Stops a solve that at its present pace would not get below `goal` within its iterations.
class Race {
 public:
  Race(const Options& options, double goal) : options_(options), goal_(goal) {}

  Action operator()(const Iteration& iteration) {
    if (options_.callback && options_.callback(iteration) == Action::kStop) return Action::kStop;
    // A step that the model predicted badly says little about the pace.
    constexpr double kGoodGain = 0.75;
    const double reach = (cost_ - iteration.cost) * (options_.max_iterations - iteration.index);
    cost_ = iteration.cost;
    const bool lost =
        iteration.accepted && iteration.gain > kGoodGain && iteration.cost - reach > goal_;
    return lost ? Action::kStop : Action::kContinue;
  }

 private:
  const Options& options_;
  double goal_, cost_ = 0;
};

class GraphSolver {
 public:
  GraphSolver(const PoseGraph& graph, const PoseGraphOptions& options, Context& context)
      : graph_(graph),
        options_(options),
        context_(context),
        series_(context),
        problem_(graph, options.loss),
        given_(PlaceVertices(graph)) {}

  PoseGraphSummary Run(Vertices& result) {
    problem_.SetValues(given_);
    const bool elsewhere = options_.start != Start::kGiven;
    const double given_cost = elsewhere ? *problem_.problem().Cost() : 0;
    if (options_.reject_outliers) {
      RejectOutliers();
    } else if (options_.start == Start::kAuto) {
      SolveFromBoth(given_cost);
    } else {
      SolveFrom(options_.start, options_);
    }
    if (elsewhere) summary_.initial_cost = given_cost;
    const std::vector<std::string>& warnings = problem_.warnings();
    summary_.warnings.insert(summary_.warnings.begin(), warnings.begin(), warnings.end());
    series_.WriteTimes(summary_);
    result = std::move(best_);
    return std::move(summary_);
  }

 private:
  void MoveTo(Start start, const std::vector<bool>& trusted) {
    if (start != Start::kChordal) return problem_.SetValues(given_);
    Vertices vertices = given_;
    InitializeChordally(graph_, trusted, context_, vertices);
    problem_.SetValues(vertices);
  }

  void Keep(Start start, Summary summary) {
    static_cast<Summary&>(summary_) = std::move(summary);
    summary_.start = start;
    best_ = given_;
    problem_.GetValues(best_);
  }

  Summary Minimize(Start start, const Options& options) {
    MoveTo(start, std::vector<bool>(graph_.edges.size(), true));
    Summary summary = *Solve(problem_.problem(), series_.Remaining(options), context_);
    series_.Count(summary);
    return summary;
  }

  void SolveFrom(Start start, const Options& options) { Keep(start, Minimize(start, options)); }

  void SolveFromBoth(double given_cost) {
    SolveFrom(Start::kChordal, options_);
    const double goal = summary_.final_cost;
    Options options = options_;
    // With no time left, or with no values to speak of, the given start is only looked at.
    const auto& vertices = graph_.vertices;
    if (WasCutShort(summary_) ||
        std::none_of(vertices.begin(), vertices.end(), [](auto& v) { return v.has_value; })) {
      if (given_cost >= goal) return;
      if (WasCutShort(summary_)) options.max_iterations = 0;
    }
    Race race(options_, goal);
    options.callback = std::ref(race);
    Summary second = Minimize(Start::kGiven, options);
    if (second.final_cost >= goal) return;
    if (WasCutShort(summary_)) {
      second.termination = summary_.termination;
      second.message = summary_.message;
    }
    Keep(Start::kGiven, std::move(second));
  }

  void RejectOutliers() {
    const std::vector<bool> odometry = FindOdometry(graph_);
    std::vector<int64_t> edges;
    std::vector<ResidualId> suspects;
    for (size_t i = 0; i < odometry.size(); ++i) {
      if (odometry[i]) continue;
      edges.push_back(static_cast<int64_t>(i));
      suspects.push_back(problem_.residual(i));
    }
    const auto search = [&](Start start, const std::vector<bool>& trusted, size_t to_beat) {
      MoveTo(start, trusted);
      OutlierSummary summary =
          *SolveWithoutOutliers(problem_.problem(), suspects, series_.Remaining(options_), context_,
                                options_.inlier_probability);
      series_.Count(summary);
      if (summary.rejected.size() >= to_beat) return;
      if (to_beat <= suspects.size() && WasCutShort(summary)) return;
      summary_.rejected.clear();
      for (const int64_t suspect : summary.rejected) summary_.rejected.push_back(edges[suspect]);
      Keep(start, summary);
    };
    search(options_.start == Start::kChordal ? Start::kChordal : Start::kGiven, odometry,
           suspects.size() + 1);
    // After a long drift true closures look false too, and a start that believes them finds more.
    const size_t rejected = summary_.rejected.size();
    if (options_.start == Start::kAuto && 4 * rejected > suspects.size() &&
        !WasCutShort(summary_)) {
      search(Start::kChordal, std::vector<bool>(odometry.size(), true), rejected);
    }
  }

  const PoseGraph& graph_;
  const PoseGraphOptions& options_;
  Context& context_;
  SolveSeries series_;
  GraphProblem problem_;
  Vertices given_, best_;
  PoseGraphSummary summary_;
};

}  // namespace
}  // namespace internal

Result<PoseGraphSummary> SolvePoseGraph(PoseGraph& graph, const PoseGraphOptions& options,
                                        Context& context) {
  return internal::Guard([&]() -> Result<PoseGraphSummary> {
    internal::CheckGraph(graph);
    if (!options.checkpoint.path.empty()) {
      return Unavailable("a pose graph is a series of short solves, and takes no checkpoint");
    }
    return internal::GraphSolver(graph, options, context).Run(graph.vertices);
  });
}

Result<PoseGraphSummary> SolvePoseGraph(PoseGraph& graph, const PoseGraphOptions& options) {
  Context context;
  return SolvePoseGraph(graph, options, context);
}

Status InitializePoseGraph(PoseGraph& graph, Context& context) {
  return internal::Guard([&]() -> Status {
    internal::CheckGraph(graph);
    internal::Vertices vertices = internal::PlaceVertices(graph);
    internal::InitializeChordally(graph, std::vector<bool>(graph.edges.size(), true), context,
                                  vertices);
    graph.vertices = std::move(vertices);
    return {};
  });
}

}  // namespace piazzi
