#include "problems/pose_graph/outliers/closures.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/guard.h"
#include "piazzi/math/lie_groups.h"
#include "problems/pose_graph/chordal.h"
#include "problems/pose_graph/graph_problem.h"
#include "problems/pose_graph/outliers/closure_groups.h"
#include "problems/pose_graph/outliers/consensus.h"

namespace piazzi::internal {
namespace {

// Takes a step of `pose` to that of `other`, if they move as one body.
template <typename Pose>
std::vector<double> RigidMotion(const double* pose, const double* other) {
  const auto adjoint = Pose::Load(other).Between(Pose::Load(pose)).Adjoint();
  return {std::begin(adjoint.entries), std::end(adjoint.entries)};
}

// The root mean square distance of the vertices from their centre.
double Extent(const Vertices& vertices) {
  double square = 0;
  const auto count = static_cast<double>(vertices.size());
  for (int k = 0; k < 3; ++k) {
    const auto at = [k](const PoseGraph::Vertex& vertex) {
      return k < Traits(vertex.kind).space ? vertex.value[k] : 0;
    };
    double centre = 0;
    for (const PoseGraph::Vertex& vertex : vertices) centre += at(vertex) / count;
    for (const PoseGraph::Vertex& vertex : vertices) square += std::pow(at(vertex) - centre, 2);
  }
  return std::sqrt(square / count);
}

class Closures final : public Suspects {
 public:
  Closures(const PoseGraph& graph, const PoseGraphOptions& options, Context& context,
           SolveClock& clock, Vertices vertices)
      : graph_(graph),
        options_(options),
        context_(context),
        clock_(clock),
        vertices_(std::move(vertices)),
        whole_(graph, {}),
        odometry_(FindOdometry(graph)),
        rank_(RankVertices(graph)) {
    for (size_t i = 0; i < graph.edges.size(); ++i) {
      if (odometry_[i]) continue;
      edges_.push_back(i);
      residuals_.push_back(whole_.residual(i));
    }
    groups_ = GroupClosures(graph, edges_);
  }

  // False closures fill the factor, so the fit of all edges is tried only if it is cheap.
  TrueEdges Run() {
    constexpr double kMaxFlopsPerProduct = 1000;
    const std::vector<bool> all(edges_.size(), true);
    if (all.empty()) {
      Fit(all);
      return Finish(all);
    }
    Influence influence(context_.host(), whole_.problem().data(), residuals_);
    double products = 0;
    for (const PoseGraph::Edge& edge : graph_.edges) {
      products += std::pow(Traits(vertices_[edge.to].kind).error_size, 3);
    }
    if (influence.FactorFlops(all) < kMaxFlopsPerProduct * products) {
      const Vertices start = vertices_;
      if (!Fit(all) || AcceptsAll(*this, influence, options_.inlier_probability))
        return Finish(all);
      vertices_ = start;
      fitted_.clear();
    }
    return Finish(FindConsensus(*this, influence, FirstSightings(), options_.inlier_probability));
  }

  // A chordal start is free of the twists that edges leave behind when they go, and so is taken
  // then even at a somewhat higher cost.
  bool Fit(const std::vector<bool>& accepted) override {
    constexpr int kMaxIterations = 8;
    constexpr double kTolerance = 1e-2, kTwistAllowance = 4;
    const std::vector<bool> used = Used(accepted);
    GraphProblem part(graph_, {}, used);
    part.SetValues(vertices_);
    if (options_.start != Start::kGiven) {
      double to_beat = *part.problem().Cost();
      if (!std::equal(fitted_.begin(), fitted_.end(), accepted.begin(), std::less_equal<>())) {
        to_beat *= kTwistAllowance;
      }
      Vertices chordal = vertices_;
      InitializeChordally(graph_, used, context_, chordal);
      part.SetValues(chordal);
      if (*part.problem().Cost() >= to_beat &&
          (options_.start == Start::kAuto || !fitted_.empty())) {
        part.SetValues(vertices_);
      } else {
        start_ = Start::kChordal;
      }
    }
    fitted_ = accepted;
    const Summary summary =
        Solve(part.problem(), Brief(options_, kMaxIterations, kTolerance), context_, clock_);
    cost_ = summary.final_cost;
    part.GetValues(vertices_);
    whole_.SetValues(vertices_);
    extent_ = Extent(vertices_);
    return !WasCutShort(summary);
  }

  bool IsLocal(int64_t suspect) const override {
    constexpr int32_t kMaxSpan = 10;
    const auto [earlier, later] = Ends(suspect);
    return rank_[later] - rank_[earlier] <= kMaxSpan;
  }

  double cost() const override { return cost_; }
  void Save() override { saved_ = vertices_; }
  void Restore() override {
    vertices_ = saved_;
    extent_ = Extent(vertices_);
  }

  // By the distance between its ends, against the size of the whole graph.
  bool IsWild(int64_t suspect, double /*excess*/) const override {
    constexpr double kWildShare = 0.3;
    const PoseGraph::Edge& edge = graph_.edges[edges_[suspect]];
    const int space = Traits(vertices_[edge.to].kind).space;
    double apart = 0, measured = 0;
    for (int k = 0; k < space; ++k) {
      apart += std::pow(vertices_[edge.to].value[k] - vertices_[edge.from].value[k], 2);
      measured += edge.measurement[k] * edge.measurement[k];
    }
    return std::abs(std::sqrt(apart) - std::sqrt(measured)) > kWildShare * extent_;
  }

  const std::vector<std::vector<int64_t>>& groups() const override { return groups_; }

  // The earlier poses of the members are displaced as one body, or else their landmark is.
  std::vector<SharedError> Share(const std::vector<int64_t>& members) const override {
    const PoseGraph::Vertex& pivot = vertices_[Ends(members[members.size() / 2]).first];
    const auto motion =
        pivot.kind == VertexKind::kPose2 ? RigidMotion<SE2<double>> : RigidMotion<SE3<double>>;
    std::vector<SharedError> errors;
    for (const int64_t member : members) {
      const auto [pose, other] = Ends(member);
      if (IsPoint(vertices_[other])) {
        const std::vector<double> planar{1, 0, 0, 1}, spatial{1, 0, 0, 0, 1, 0, 0, 0, 1};
        errors.push_back({member, 1, pivot.kind == VertexKind::kPose2 ? planar : spatial});
        continue;
      }
      errors.push_back({member, pose == graph_.edges[edges_[member]].from ? 0 : 1,
                        motion(pivot.value.data(), vertices_[pose].value.data())});
    }
    return errors;
  }

 private:
  TrueEdges Finish(const std::vector<bool>& accepted) {
    return {Used(accepted), std::move(vertices_), start_};
  }

  std::vector<bool> Used(const std::vector<bool>& accepted) const {
    std::vector<bool> used = odometry_;
    for (size_t i = 0; i < edges_.size(); ++i) used[edges_[i]] = accepted[i];
    return used;
  }

  // The earlier vertex first.
  std::pair<int32_t, int32_t> Ends(int64_t suspect) const {
    const PoseGraph::Edge& edge = graph_.edges[edges_[suspect]];
    return std::minmax(edge.from, edge.to,
                       [&](int32_t a, int32_t b) { return rank_[a] < rank_[b]; });
  }

  // Odometry places no landmark, so each starts with its longest run of sightings.
  std::vector<bool> FirstSightings() const {
    std::vector<const std::vector<int64_t>*> longest(vertices_.size());
    for (const std::vector<int64_t>& group : groups_) {
      const int32_t end = Ends(group[0]).second;
      if (!IsPoint(vertices_[end]) || vertices_[end].fixed) continue;
      if (longest[end] == nullptr || longest[end]->size() < group.size()) longest[end] = &group;
    }
    std::vector<bool> accepted(edges_.size());
    for (const std::vector<int64_t>* group : longest) {
      for (size_t k = 0; group != nullptr && k < group->size(); ++k) accepted[(*group)[k]] = true;
    }
    return accepted;
  }

  const PoseGraph& graph_;
  const PoseGraphOptions& options_;
  Context& context_;
  SolveClock& clock_;
  Vertices vertices_, saved_;
  std::vector<bool> fitted_;
  Start start_ = Start::kGiven;
  GraphProblem whole_;
  double extent_ = 0, cost_ = 0;
  std::vector<bool> odometry_;
  std::vector<int32_t> rank_;
  std::vector<size_t> edges_;  // Of each suspect.
  std::vector<ResidualId> residuals_;
  std::vector<std::vector<int64_t>> groups_;
};

}  // namespace

TrueEdges FindTrueEdges(const PoseGraph& graph, const Vertices& start,
                        const PoseGraphOptions& options, Context& context, SolveClock& clock) {
  return Closures(graph, options, context, clock, start).Run();
}

}  // namespace piazzi::internal
