// What follows from which vertices a checked graph's edges join.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "piazzi/problems/pose_graph/pose_graph.h"

namespace piazzi::internal {

using Vertices = std::vector<PoseGraph::Vertex>;

class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : leader_(count) {
    std::iota(leader_.begin(), leader_.end(), 0);
  }

  int32_t Find(int32_t item) {
    while (leader_[item] != item) item = leader_[item] = leader_[leader_[item]];
    return item;
  }
  // The leader of the first set leads both.
  void Join(int32_t first, int32_t second) {
    const int32_t leader = Find(first);
    leader_[Find(second)] = leader;
  }

 private:
  std::vector<int32_t> leader_;
};

// The place of each vertex, with the poses in the order of their ids and then the landmarks.
std::vector<int32_t> RankVertices(const PoseGraph& graph);

// For each edge, whether it joins two poses that are next to each other in the order of their ids.
std::vector<bool> FindOdometry(const PoseGraph& graph);

// For each vertex, whether it must be constant for the `used` edges to determine the others: the
// fixed vertices, and the pose of lowest id in each connected part that has neither one of those
// nor a prior. All factors count as used.
std::vector<bool> FindAnchors(const PoseGraph& graph, const std::vector<bool>& used);

// Gives a value to the end of the edge that has none, and returns that end.
int32_t PlaceAcross(const PoseGraph::Edge& edge, Vertices& vertices);

// The vertices, with those that had no value placed along a spanning tree that prefers odometry. A
// connected part without any value starts at the origin.
Vertices PlaceVertices(const PoseGraph& graph);
// The same, as if no vertex had a value.
Vertices ReckonVertices(const PoseGraph& graph);

}  // namespace piazzi::internal
