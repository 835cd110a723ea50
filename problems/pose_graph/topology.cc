#include "problems/pose_graph/topology.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <tuple>

#include "linear_solvers/cholesky/clique_pattern.h"
#include "piazzi/math/lie_groups.h"
#include "problems/pose_graph/factors.h"

namespace piazzi::internal {
namespace {

// Poses come before landmarks, and low ids before high ones.
bool Precedes(const PoseGraph::Vertex& a, const PoseGraph::Vertex& b) {
  return std::make_tuple(IsPoint(a), a.id) < std::make_tuple(IsPoint(b), b.id);
}

std::vector<int32_t> InOrder(const Vertices& vertices) {
  std::vector<int32_t> order(vertices.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::is_sorted(vertices.begin(), vertices.end(), Precedes)) return order;
  std::stable_sort(order.begin(), order.end(),
                   [&](int32_t a, int32_t b) { return Precedes(vertices[a], vertices[b]); });
  return order;
}

template <typename Pose>
void Follow(const double* start, const double* measurement, bool forwards, double* end) {
  const Pose step = Pose::Load(measurement);
  (Pose::Load(start) * (forwards ? step : step.Inverse())).Store(end);
}

// One landmark does not tell a pose's heading.
template <typename Pose>
void FollowSighting(const double* start, const double* measurement, bool forwards, double* end) {
  using Point = Vector<double, Pose::kSpace>;
  if (forwards) return (Pose::Load(start) * Point::Load(measurement)).Store(end);
  Pose{Point::Load(start) - Point::Load(measurement), Pose::Identity().rotation}.Store(end);
}

}  // namespace

int32_t PlaceAcross(const PoseGraph::Edge& edge, Vertices& vertices) {
  const bool forwards = vertices[edge.from].has_value;
  const int32_t placed = forwards ? edge.to : edge.from;
  double start[8], measurement[8], end[8] = {};
  StoreVertex(vertices[forwards ? edge.from : edge.to], start);
  *std::copy_n(edge.measurement.data(), 7, measurement) = edge.information[0];
  const VertexKind kind = vertices[edge.to].kind;
  if (IsPoint(vertices[edge.from])) {
    for (int k = 0; k < Traits(kind).space; ++k)
      end[k] = start[k] + (forwards ? 1 : -1) * measurement[k];
  } else {
    constexpr decltype(&Follow<SE2<double>>) kByKind[kKindCount] = {
        Follow<SE2<double>>, FollowSighting<SE2<double>>, Follow<SE3<double>>,
        FollowSighting<SE3<double>>, Follow<Sim3<double>>};
    kByKind[static_cast<int>(kind)](start, measurement, forwards, end);
  }
  LoadVertex(end, vertices[placed]);
  vertices[placed].has_value = true;
  return placed;
}

std::vector<int32_t> RankVertices(const PoseGraph& graph) {
  const std::vector<int32_t> order = InOrder(graph.vertices);
  std::vector<int32_t> rank(order.size());
  for (size_t i = 0; i < order.size(); ++i) rank[order[i]] = static_cast<int32_t>(i);
  return rank;
}

std::vector<bool> FindOdometry(const PoseGraph& graph) {
  const std::vector<int32_t> rank = RankVertices(graph);
  std::vector<bool> odometry;
  odometry.reserve(graph.edges.size());
  for (const PoseGraph::Edge& edge : graph.edges) {
    odometry.push_back(!IsPoint(graph.vertices[edge.to]) &&
                       std::abs(rank[edge.to] - rank[edge.from]) == 1);
  }
  return odometry;
}

std::vector<bool> FindAnchors(const PoseGraph& graph, const std::vector<bool>& used) {
  // Disjoint sets, each led by a fixed vertex if it has one, and else by its first.
  const Vertices& vertices = graph.vertices;
  DisjointSets parts(vertices.size());
  const auto join = [&](int32_t from, int32_t to) {
    const int32_t a = parts.Find(from), b = parts.Find(to);
    const bool a_leads = vertices[a].fixed != vertices[b].fixed
                             ? vertices[a].fixed
                             : Precedes(vertices[a], vertices[b]);
    parts.Join(a_leads ? a : b, a_leads ? b : a);
  };
  for (size_t i = 0; i < graph.edges.size(); ++i) {
    if (used[i]) join(graph.edges[i].from, graph.edges[i].to);
  }
  for (const PoseGraph::Factor& factor : graph.factors) {
    if (factor.from >= 0) join(factor.from, factor.to);
  }
  std::vector<bool> anchors(vertices.size());
  for (int32_t i = 0; i < static_cast<int32_t>(vertices.size()); ++i) {
    anchors[i] = vertices[i].fixed || parts.Find(i) == i;
  }
  for (const PoseGraph::Factor& factor : graph.factors) {
    const int32_t leader = parts.Find(factor.to);
    if (factor.from < 0) anchors[leader] = vertices[leader].fixed;
  }
  return anchors;
}

namespace {

Vertices Place(const PoseGraph& graph, Vertices vertices) {
  if (std::all_of(vertices.begin(), vertices.end(), [](auto& v) { return v.has_value; })) {
    return vertices;
  }
  if (!graph.factors.empty()) return Place(Skeleton(graph), std::move(vertices));
  // Edges are taken by level: odometry, other edges between poses, and sightings.
  struct Link {
    int32_t from, to, level;
  };
  const std::vector<bool> odometry = FindOdometry(graph);
  std::vector<Link> links;
  links.reserve(graph.edges.size());
  for (const PoseGraph::Edge& edge : graph.edges) {
    links.push_back({edge.from, edge.to,
                     odometry[links.size()]       ? 0
                     : IsPoint(vertices[edge.to]) ? 2
                                                  : 1});
  }
  const IndexLists edges_at(static_cast<int64_t>(vertices.size()), [&](const auto& add) {
    for (int64_t i = 0; i < static_cast<int64_t>(links.size()); ++i) {
      for (const int32_t end : {links[i].from, links[i].to}) add(end, i);
    }
  });
  std::deque<int32_t> frontier[3];  // Edges that leave the placed vertices.
  size_t reached = 0;
  const auto reach = [&](int32_t vertex) {
    ++reached;
    for (const int32_t edge : edges_at[vertex]) frontier[links[edge].level].push_back(edge);
  };
  const auto spread = [&] {
    for (int level = 0; level < 3 && reached < vertices.size();) {
      if (frontier[level].empty()) {
        ++level;
        continue;
      }
      const PoseGraph::Edge& edge = graph.edges[frontier[level].front()];
      frontier[level].pop_front();
      if (vertices[edge.from].has_value && vertices[edge.to].has_value) continue;
      reach(PlaceAcross(edge, vertices));
      level = 0;
    }
  };

  std::vector<int32_t> order = InOrder(vertices);
  for (const int32_t vertex : order) {
    if (vertices[vertex].has_value) reach(vertex);
  }
  spread();
  std::stable_partition(order.begin(), order.end(), [&](int32_t v) { return vertices[v].fixed; });
  for (const int32_t root : order) {
    if (vertices[root].has_value) continue;
    vertices[root].value = Origin(vertices[root].kind);
    vertices[root].scale = 1;
    vertices[root].has_value = true;
    reach(root);
    spread();
  }
  return vertices;
}

}  // namespace

Vertices PlaceVertices(const PoseGraph& graph) { return Place(graph, graph.vertices); }

Vertices ReckonVertices(const PoseGraph& graph) {
  Vertices vertices = graph.vertices;
  for (PoseGraph::Vertex& vertex : vertices) vertex.has_value = false;
  return Place(graph, std::move(vertices));
}

}  // namespace piazzi::internal
