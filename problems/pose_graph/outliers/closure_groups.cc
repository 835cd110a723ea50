#include "problems/pose_graph/outliers/closure_groups.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "piazzi/math/lie_groups.h"
#include "problems/pose_graph/kinds.h"
#include "problems/pose_graph/topology.h"

namespace piazzi::internal {
namespace {

// An edge by the ranks of its ends.
struct Closure {
  int32_t later, earlier, index;
  const PoseGraph::Edge* edge;
  bool forwards;
};

// Two closures, and the squares of what the cycle through them and the odometry fails to close by.
struct Link {
  int32_t first, second;
  double shift, turn;
};

template <typename Pose>
Link CloseCycle(const Vertices& odometry, const Closure& first, const Closure& second) {
  const auto earlier = [&](const Closure& c) {
    return Pose::Load(odometry[c.forwards ? c.edge->from : c.edge->to].value.data());
  };
  const auto later = [&](const Closure& c) {
    return Pose::Load(odometry[c.forwards ? c.edge->to : c.edge->from].value.data());
  };
  const auto motion = [](const Closure& c) {
    const Pose measured = Pose::Load(c.edge->measurement.data());
    return c.forwards ? measured : measured.Inverse();
  };
  const Pose error = (motion(first) * later(first).Between(later(second)))
                         .Between(earlier(first).Between(earlier(second)) * motion(second));
  const auto turn = error.rotation.Log();
  return {first.index, second.index, Dot(error.translation, error.translation), Dot(turn, turn)};
}

// Drops the links that are far worse than the median.
void KeepAgreeing(std::vector<Link>& links, double Link::*square) {
  constexpr double kMargin = 5 * 5;
  if (links.empty()) return;
  const auto middle = links.begin() + static_cast<int64_t>(links.size() / 2);
  std::nth_element(links.begin(), middle, links.end(),
                   [square](const Link& a, const Link& b) { return a.*square < b.*square; });
  const double limit = kMargin * (*middle).*square;
  const auto disagrees = [&](const Link& link) { return limit > 0 && link.*square > limit; };
  links.erase(std::remove_if(links.begin(), links.end(), disagrees), links.end());
}

}  // namespace

std::vector<std::vector<int64_t>> GroupClosures(const PoseGraph& graph,
                                                const std::vector<size_t>& edges) {
  constexpr int32_t kNear = 2;       // In the order of the poses.
  constexpr int kMaxLinksInRow = 8;  // Only repeated edges give more.
  const std::vector<int32_t> rank = RankVertices(graph);
  std::vector<Closure> closures;
  for (const size_t index : edges) {
    const PoseGraph::Edge& edge = graph.edges[index];
    const auto [earlier, later] = std::minmax(rank[edge.from], rank[edge.to]);
    closures.push_back(
        {later, earlier, static_cast<int32_t>(closures.size()), &edge, earlier == rank[edge.from]});
  }
  const auto precedes = [](const Closure& a, const Closure& b) {
    return std::tie(a.later, a.earlier, a.index) < std::tie(b.later, b.earlier, b.index);
  };
  std::sort(closures.begin(), closures.end(), precedes);

  const Vertices odometry = ReckonVertices(graph);
  DisjointSets sets(edges.size());
  std::vector<Link> links;
  for (auto own = closures.begin(); own != closures.end(); ++own) {
    const VertexKind kind = graph.vertices[own->edge->to].kind;
    const auto close =
        kind == VertexKind::kPose2 ? CloseCycle<SE2<double>> : CloseCycle<SE3<double>>;
    for (int32_t back = 0; back <= (Traits(kind).is_point() ? 0 : kNear); ++back) {
      const Closure first{own->later - back, own->earlier - kNear, 0, nullptr, false};
      auto other = std::lower_bound(closures.begin(), own, first, precedes);
      for (int k = 0; k < kMaxLinksInRow && other != own; ++k, ++other) {
        if (other->later != first.later || other->earlier > own->earlier + kNear) break;
        if (graph.vertices[other->edge->to].kind != kind) continue;
        // A false run is in step, though it disagrees with itself wherever one of its paths bends.
        const bool in_step = back == 1 && std::abs(other->earlier - own->earlier) == 1;
        if (in_step || Traits(kind).is_point()) sets.Join(other->index, own->index);
        if (Traits(kind).is_point()) continue;
        const Link link = close(odometry, *other, *own);
        if (std::isfinite(link.shift + link.turn)) links.push_back(link);
      }
    }
  }
  KeepAgreeing(links, &Link::shift);
  KeepAgreeing(links, &Link::turn);
  for (const Link& link : links) sets.Join(link.first, link.second);

  std::vector<std::vector<int64_t>> groups;
  std::vector<int64_t> group_of(edges.size(), -1);
  for (const Closure& closure : closures) {
    int64_t& group = group_of[sets.Find(closure.index)];
    if (group < 0) {
      group = static_cast<int64_t>(groups.size());
      groups.emplace_back();
    }
    groups[group].push_back(closure.index);
  }
  return groups;
}

}  // namespace piazzi::internal
