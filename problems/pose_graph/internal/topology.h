// What follows from which vertices a checked graph's edges join.
#pragma once

#include <vector>

#include "piazzi/problems/pose_graph/pose_graph.h"

namespace piazzi::internal {

using Vertices = std::vector<PoseGraph::Vertex>;

// For each edge, whether it joins two poses that are next to each other in the order of their ids.
std::vector<bool> FindOdometry(const PoseGraph& graph);

// For each vertex, whether it must be held for the `used` edges to determine the others: the fixed
// vertices, and the pose of lowest id in each connected part that has none.
std::vector<bool> FindAnchors(const PoseGraph& graph, const std::vector<bool>& used);

// The vertices, with those that had no value placed along a spanning tree that prefers odometry. A
// connected part without any value starts at the origin.
Vertices PlaceVertices(const PoseGraph& graph);

}  // namespace piazzi::internal
