#include "problems/pose_graph/online/replay.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/guard.h"
#include "base/stopwatch.h"
#include "piazzi/solver/incremental.h"
#include "problems/pose_graph/factors.h"
#include "problems/pose_graph/graph_problem.h"
#include "problems/pose_graph/online/innovation.h"
#include "problems/pose_graph/outliers/error_limits.h"
#include "solver/minimizer/iteration_control.h"

namespace piazzi::internal {
namespace {

// An edge, or a factor if its index counts on from the edges.
struct Link {
  size_t index;
  int32_t from, to;
  int32_t step = 0;     // The rank of the pose that it comes with.
  int precedence = 0;   // Within that step: odometry, other links between poses, and the rest.
  ResidualId residual;  // Not ok() while it is left out.
};

std::vector<Link> InOrderOfArrival(const PoseGraph& graph, int32_t steps) {
  std::vector<Link> links;
  for (const PoseGraph::Edge& edge : graph.edges)
    links.push_back({links.size(), edge.from, edge.to, 0, 0, {}});
  for (const PoseGraph::Factor& factor : graph.factors)
    links.push_back({links.size(), factor.from, factor.to, 0, 0, {}});
  // Landmarks rank after all poses, but come with the first that sees them.
  std::vector<int32_t> step = RankVertices(graph);
  const auto is_point = [&](int32_t vertex) { return IsPoint(graph.vertices[vertex]); };
  for (const Link& link : links) {
    if (link.from >= 0 && is_point(link.to) && !is_point(link.from))
      step[link.to] = std::min(step[link.to], step[link.from]);
  }
  for (Link& link : links) {
    const int32_t from = step[link.from < 0 ? link.to : link.from], to = step[link.to];
    link.step = std::min(std::max(from, to), steps - 1);
    link.precedence = link.from < 0 || is_point(link.to) ? 2 : std::abs(from - to) == 1 ? 0 : 1;
  }
  std::stable_sort(links.begin(), links.end(), [](const Link& a, const Link& b) {
    return std::pair(a.step, a.precedence) < std::pair(b.step, b.precedence);
  });
  return links;
}

class Replayer {
 public:
  Replayer(const PoseGraph& graph, const PoseGraphOptions& options, Context& context,
           SolveClock& clock, Vertices& vertices, PoseGraphSummary& summary)
      : graph_(graph),
        options_(options),
        context_(context),
        vertices_(vertices),
        summary_(summary),
        control_(options, clock, summary),
        problem_(graph, options.loss, GraphProblem::Empty{}),
        innovation_(context.host(), problem_.problem()) {
    steps_ = std::max<int32_t>(1, static_cast<int32_t>(std::count_if(
                                      vertices.begin(), vertices.end(),
                                      [](const auto& vertex) { return !IsPoint(vertex); })));
    links_ = InOrderOfArrival(graph, steps_);
    problem_.SetValues(vertices);
    // From here on, a vertex has a value once the replay has come to it.
    for (size_t v = 0; v < vertices.size(); ++v) vertices[v].has_value = problem_.is_anchor(v);
  }

  void Run(int poses_per_update) {
    constexpr int kRecords = 20;
    Record();
    for (int32_t step = 0; step < steps_ && !control_.Poll(); ++step) {
      const Stopwatch stopwatch;
      Step(step, step % poses_per_update == 0 || step == steps_ - 1);
      summary_.update_seconds.push_back(stopwatch.seconds());
      if (int64_t{step + 1} * kRecords / steps_ > int64_t{step} * kRecords / steps_) Record();
    }
    // What is left after an interrupt follows the last estimate by dead reckoning.
    for (; arrived_ < links_.size(); ++arrived_) {
      Place(links_[arrived_]);
      Add(links_[arrived_]);
    }
    Finish();
  }

 private:
  void Record() {
    Iteration iteration;
    iteration.index = static_cast<int>(summary_.iterations.size());
    iteration.cost = *problem_.problem().Cost();
    control_.Record(iteration);
  }

  void Step(int32_t step, bool update) {
    std::vector<Link*> closures;
    for (; arrived_ < links_.size() && links_[arrived_].step == step; ++arrived_) {
      Link& link = links_[arrived_];
      if (!Place(link) && options_.reject_outliers && link.from >= 0 && link.precedence > 0) {
        closures.push_back(&link);
      } else {
        Add(link);
      }
    }
    if (update) Update();
    if (!options_.reject_outliers) return;
    for (Link* link : closures) Judge(*link);
    // Reviews at a steady growth of the graph cost a few times what the last one does.
    constexpr double kGrowth = 1.25;
    if (step == steps_ - 1 ||
        (disputed_ && static_cast<double>(arrived_) >= kGrowth * static_cast<double>(reviewed_)))
      Review();
  }

  void Update() { latest_ = *piazzi::Update(problem_.problem()); }

  // Gives the link's ends values, and returns whether any lacked one.
  bool Place(const Link& link) {
    if (link.from < 0) return !std::exchange(vertices_[link.to].has_value, true);
    PoseGraph::Vertex &from = vertices_[link.from], &to = vertices_[link.to];
    if (from.has_value && to.has_value) return false;
    if (!to.has_value) from.has_value = true;
    const int32_t known = from.has_value ? link.from : link.to;
    PoseGraph::Vertex& start = vertices_[known];
    if (!problem_.is_anchor(known)) LoadVertex(problem_.values(known), start);
    const size_t edges = graph_.edges.size();
    const int32_t placed =
        PlaceAcross(link.index < edges ? graph_.edges[link.index]
                                       : LikeEdge(graph_, graph_.factors[link.index - edges]),
                    vertices_);
    StoreVertex(vertices_[placed], problem_.values(placed));
    return true;
  }

  void Add(Link& link) {
    const size_t edges = graph_.edges.size();
    link.residual =
        link.index < edges ? problem_.AddEdge(link.index) : problem_.AddFactor(link.index - edges);
  }

  void Judge(Link& link) {
    Add(link);
    const double square = innovation_.TakeOut(std::exchange(link.residual, {}));
    const auto [limit, is_new] = limits_.try_emplace(innovation_.rows());
    if (is_new) limit->second = ChiSquaredQuantile(innovation_.rows(), options_.inlier_probability);
    if (square > variance_ * limit->second) {
      disputed_ = true;
      return;
    }
    Add(link);
    Update();
  }

  // A false closure can meet a wide prediction, and then keeps the true ones out. So the search for
  // the largest consensus decides anew on all that have come.
  void Review() {
    problem_.GetValues(vertices_);
    PoseGraph seen;
    seen.offsets = graph_.offsets;
    std::vector<int32_t> position(vertices_.size(), -1), vertex_at;
    const auto enter = [&](int32_t& vertex) {
      if (vertex >= 0 && position[vertex] < 0) {
        position[vertex] = static_cast<int32_t>(vertex_at.size());
        vertex_at.push_back(vertex);
        seen.vertices.push_back(vertices_[vertex]);
      }
      if (vertex >= 0) vertex = position[vertex];
    };
    std::vector<Link*> edges, factors;
    const auto copy = [&](auto& items, const auto& item) {
      enter(items.emplace_back(item).from);
      enter(items.back().to);
    };
    for (size_t i = 0; i < arrived_; ++i) {
      const size_t index = links_[i].index, count = graph_.edges.size();
      index < count ? copy(seen.edges, graph_.edges[index])
                    : copy(seen.factors, graph_.factors[index - count]);
      (index < count ? edges : factors).push_back(&links_[i]);
    }
    PoseGraphOptions options = options_;
    options.incremental = false;
    options.callback = nullptr;
    options.start = Start::kAuto;
    options.time_limit_seconds =
        std::max(0.0, options.time_limit_seconds - control_.clock().seconds());
    const PoseGraphSummary verdict = *SolvePoseGraph(seen, options, context_);
    if (WasCutShort(verdict)) return;

    problem_.problem().data().smoother.reset();
    for (size_t i = 0; i < vertex_at.size(); ++i) {
      if (!problem_.is_anchor(vertex_at[i]))
        StoreVertex(seen.vertices[i], problem_.values(vertex_at[i]));
    }
    Follow(edges, verdict.rejected);
    Follow(factors, verdict.rejected_factors);
    Update();
    const int64_t redundancy = verdict.residual_rows - verdict.parameters;
    if (redundancy > 0)
      variance_ = std::max(1.0, 2 * verdict.final_cost / static_cast<double>(redundancy));
    reviewed_ = arrived_;
    disputed_ = false;
  }

  void Follow(const std::vector<Link*>& links, const std::vector<int64_t>& rejected) {
    for (size_t i = 0; i < links.size(); ++i) {
      Link& link = *links[i];
      const bool wanted =
          !std::binary_search(rejected.begin(), rejected.end(), static_cast<int64_t>(i));
      if (wanted && !link.residual.ok()) Add(link);
      if (!wanted && link.residual.ok())
        ThrowIfError(problem_.problem().Remove(std::exchange(link.residual, {})));
    }
  }

  void Finish() {
    problem_.GetValues(vertices_);
    const auto edges = static_cast<int64_t>(graph_.edges.size());
    std::sort(links_.begin(), links_.end(),
              [](const Link& a, const Link& b) { return a.index < b.index; });
    for (const Link& link : links_) {
      const auto index = static_cast<int64_t>(link.index);
      if (!link.residual.ok()) {
        index < edges ? summary_.rejected.push_back(index)
                      : summary_.rejected_factors.push_back(index - edges);
        continue;
      }
      ++summary_.residuals;
      summary_.residual_rows +=
          problem_.problem().data().Find(link.residual)->kernel->traits().rows;
    }
    for (size_t v = 0; v < vertices_.size(); ++v) {
      vertices_[v].has_value = true;
      if (problem_.is_anchor(v)) continue;
      ++summary_.variables;
      summary_.parameters += Traits(vertices_[v].kind).error_size;
      if (!latest_.undetermined.empty() && latest_.undetermined[0] == problem_.variable(v)) {
        summary_.warnings.push_back(
            absl::StrFormat("the edges leave %d of the vertices free to move, such as vertex %d",
                            latest_.undetermined.size(), vertices_[v].id));
      }
    }
    summary_.final_cost = *problem_.problem().Cost();
    summary_.plan.linear_solver = LinearSolver::kSparseCholesky;
    summary_.plan.reason = "an incremental solve keeps its factor on the CPU";
    control_.Stop(latest_.converged ? Termination::kConverged : Termination::kMaxIterations,
                  "replayed %d poses", steps_);
  }

  const PoseGraph& graph_;
  const PoseGraphOptions& options_;
  Context& context_;
  Vertices& vertices_;
  PoseGraphSummary& summary_;
  IterationControl control_;
  GraphProblem problem_;
  Innovation innovation_;
  std::vector<Link> links_;
  int32_t steps_ = 0;
  size_t arrived_ = 0, reviewed_ = 0;  // Counts of links.
  UpdateSummary latest_;
  std::map<int, double> limits_;  // On a closure's square, by its rows.
  double variance_ = 1;           // That the residuals have shown, but at least the stated one.
  bool disputed_ = false;         // Whether a closure has failed since the last review.
};

}  // namespace

void Replay(const PoseGraph& graph, const PoseGraphOptions& options, Context& context,
            SolveClock& clock, Vertices& vertices, PoseGraphSummary& summary,
            int poses_per_update) {
  Replayer(graph, options, context, clock, vertices, summary).Run(poses_per_update);
}

}  // namespace piazzi::internal
