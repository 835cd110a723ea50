#include "piazzi/problems/pose_graph/solve.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/guard.h"
#include "problems/pose_graph/chordal.h"
#include "problems/pose_graph/factors.h"
#include "problems/pose_graph/graph_problem.h"
#include "problems/pose_graph/online/replay.h"
#include "problems/pose_graph/outliers/closures.h"
#include "problems/pose_graph/outliers/error_limits.h"
#include "solver/sparse_solve.h"

namespace piazzi {
namespace internal {
namespace {

class GraphSolver {
 public:
  GraphSolver(const PoseGraph& graph, const PoseGraphOptions& options, Context& context)
      : graph_(graph), options_(options), context_(context), clock_(context) {
    context.host().threads().For(2, [&](int64_t task, int) {
      if (task == 0) problem_.emplace(graph, options.loss);
      if (task == 1) given_ = PlaceVertices(graph);
    });
  }

  PoseGraphSummary Run(Vertices& result) {
    problem_->SetValues(given_);
    const bool elsewhere =
        options_.start != Start::kGiven || options_.reject_outliers || options_.incremental;
    const double given_cost = elsewhere ? *problem_->problem().Cost() : 0;
    if (options_.incremental) {
      best_ = given_;
      Replay(graph_, options_, context_, clock_, best_, summary_);
    } else if (options_.reject_outliers) {
      RejectOutliers();
    } else if (options_.start == Start::kGiven) {
      SolveFrom(*problem_, Start::kGiven, given_);
    } else {
      SolveFromGuess(given_cost);
    }
    if (elsewhere) summary_.initial_cost = given_cost;
    const std::vector<std::string> warnings = problem_->warnings();
    summary_.warnings.insert(summary_.warnings.begin(), warnings.begin(), warnings.end());
    clock_.EndSetUp();
    clock_.WriteTimes(summary_);
    result = std::move(best_);
    return std::move(summary_);
  }

 private:
  Vertices Chordal() {
    Vertices vertices = given_;
    problem_->SuggestOrder(InitializeChordally(graph_, std::vector<bool>(graph_.edges.size(), true),
                                               context_, vertices, options_.device));
    return vertices;
  }

  // Gives up once, at its present pace, it would not get below `goal` within its iterations.
  Summary Minimize(GraphProblem& problem, const Vertices& vertices, int max_iterations,
                   double goal = HUGE_VAL) {
    // A step that the model predicted badly says little about the pace.
    constexpr double kGoodGain = 0.75;
    Summary summary;
    IterationControl control(options_, max_iterations, clock_, summary);
    double cost = 0;
    const Observer race(control, [&](const Iteration& step) {
      const double reach =
          (std::exchange(cost, step.cost) - step.cost) * (max_iterations - step.index);
      if (step.accepted && step.gain > kGoodGain && step.cost - reach > goal) {
        control.Stop(Termination::kInterrupted, "another start ends lower");
      }
    });
    problem.SetValues(vertices);
    Solve(problem.problem(), options_, context_, control);
    return summary;
  }

  void Keep(const GraphProblem& problem, Start start, const Vertices& vertices, Summary summary) {
    static_cast<Summary&>(summary_) = std::move(summary);
    summary_.start = start;
    best_ = vertices;
    problem.GetValues(best_);
  }

  void SolveFrom(GraphProblem& problem, Start start, const Vertices& vertices) {
    Keep(problem, start, vertices, Minimize(problem, vertices, options_.max_iterations));
  }

  // Keeps the result of another start if it is lower. With no time left, it only looks at it.
  void Challenge(GraphProblem& problem, Start start, const Vertices& vertices) {
    const double goal = summary_.final_cost;
    Summary second =
        Minimize(problem, vertices, WasCutShort(summary_) ? 0 : options_.max_iterations, goal);
    if (second.final_cost >= goal) return;
    if (WasCutShort(summary_)) {
      second.termination = summary_.termination;
      second.message = summary_.message;
    }
    Keep(problem, start, vertices, std::move(second));
  }

  // Chordal initialisation believes every edge, and a robust loss cannot undo the folds that false
  // ones give it. So under a loss the first start is without them. Returns whether there are any.
  bool SolveFromTrueEdges() {
    if (options_.loss.kind == LossKind::kSquared) return false;
    const TrueEdges found = FindTrueEdges(graph_, given_, options_, context_, clock_);
    if (std::find(found.used.begin(), found.used.end(), false) == found.used.end()) return false;
    SolveFrom(*problem_, found.start, found.vertices);
    return true;
  }

  // A chordal start that was nearly the minimum has no twist that another start could undo. A far
  // worse one would then only take many steps to come to the same end, or to a higher one.
  bool Outclasses(double given_cost) const {
    constexpr double kTightShare = 0.8, kFarWorse = 100;
    return summary_.termination == Termination::kConverged &&
           summary_.final_cost > kTightShare * summary_.initial_cost &&
           given_cost > kFarWorse * summary_.final_cost;
  }

  void SolveFromGuess(double given_cost) {
    const bool spoilt = SolveFromTrueEdges();
    if (!spoilt) SolveFrom(*problem_, Start::kChordal, Chordal());
    if (options_.start != Start::kAuto) return;
    const auto& vertices = graph_.vertices;
    const bool promising =
        spoilt || (!Outclasses(given_cost) && std::any_of(vertices.begin(), vertices.end(),
                                                          [](auto& v) { return v.has_value; }));
    if (given_cost < summary_.final_cost || (promising && !WasCutShort(summary_))) {
      Challenge(*problem_, Start::kGiven, given_);
    }
    if (spoilt && !WasCutShort(summary_)) Challenge(*problem_, Start::kChordal, Chordal());
    if (!WasCutShort(summary_)) ChallengeByReplay();
  }

  // The chordal start closes no loops through landmarks. A replay does, while their errors are
  // small.
  void ChallengeByReplay() {
    constexpr double kDoubtfulVariance = 10;
    constexpr int kPosesPerUpdate = 16;
    const auto redundancy = static_cast<double>(summary_.residual_rows - summary_.parameters);
    if (options_.max_iterations == 0 || redundancy <= 0 ||
        2 * summary_.final_cost < kDoubtfulVariance * redundancy ||
        std::none_of(given_.begin(), given_.end(), IsPoint)) {
      return;
    }
    PoseGraphOptions options = options_;
    options.callback = nullptr;
    Vertices vertices = given_;
    PoseGraphSummary replayed;
    const Status status = Guard([&] {
      Replay(graph_, options, context_, clock_, vertices, replayed, kPosesPerUpdate);
      return Status();
    });
    if (status.ok() && replayed.final_cost < summary_.final_cost)
      Challenge(*problem_, Start::kGiven, vertices);
  }

  void RejectOutliers() {
    const TrueEdges found = FindTrueEdges(graph_, given_, options_, context_, clock_);
    for (size_t i = 0; i < found.used.size(); ++i) {
      if (!found.used[i]) summary_.rejected.push_back(static_cast<int64_t>(i));
    }
    GraphProblem part(graph_, options_.loss, found.used);
    SolveFrom(part, found.start, found.vertices);
    part.SetValues(given_);
    if (options_.start == Start::kAuto && *part.problem().Cost() < summary_.final_cost) {
      Challenge(part, Start::kGiven, given_);
    }
    if (!graph_.factors.empty() && !WasCutShort(summary_)) RejectFactors(part);
  }

  // The search among edges trusts all factors. Those that close loops are now the suspects.
  void RejectFactors(GraphProblem& part) {
    const PoseGraph skeleton = Skeleton(graph_);
    const std::vector<bool> odometry = FindOdometry(skeleton);
    std::vector<int64_t> factors;
    std::vector<ResidualId> suspects;
    for (size_t i = 0, edge = graph_.edges.size(); i < graph_.factors.size(); ++i) {
      if (graph_.factors[i].from < 0 || odometry[edge++]) continue;
      factors.push_back(static_cast<int64_t>(i));
      suspects.push_back(part.factor(i));
    }
    if (suspects.empty()) return;
    // False factors have bent the solution, and so the search starts from the first guess.
    part.SetValues(given_);
    Options options = options_;
    options.time_limit_seconds = std::max(0.0, options.time_limit_seconds - clock_.seconds());
    const OutlierSummary found = *SolveWithoutOutliers(part.problem(), suspects, options, context_,
                                                       options_.inlier_probability);
    if (found.rejected.empty() && found.final_cost >= summary_.final_cost) return;
    for (const int64_t suspect : found.rejected)
      summary_.rejected_factors.push_back(factors[suspect]);
    Keep(part, Start::kGiven, given_, found);
  }

  const PoseGraph& graph_;
  const PoseGraphOptions& options_;
  Context& context_;
  SolveClock clock_;
  std::optional<GraphProblem> problem_;
  Vertices given_, best_;
  PoseGraphSummary summary_;
};

}  // namespace
}  // namespace internal

Result<PoseGraphSummary> SolvePoseGraph(PoseGraph& graph, const PoseGraphOptions& options,
                                        Context& context) {
  return internal::Guard([&]() -> Result<PoseGraphSummary> {
    internal::CheckGraph(graph);
    if (options.reject_outliers || options.loss.kind != LossKind::kSquared) {
      internal::CheckInlierProbability(options.inlier_probability);
    }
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
