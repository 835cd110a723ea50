#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "piazzi/math/lie_groups.h"
#include "piazzi/problems/pose_graph/pose_graph.h"

namespace piazzi::testing {

// Appends `count` edges between random poses of a graph of poses in order. Each claims that they
// are within a metre or so and turned at random, as a place recogniser that is fooled would, and
// has the information of a random true loop closure.
inline void AddFalseClosures(PoseGraph& graph, size_t count, uint32_t seed) {
  std::vector<PoseGraph::Edge> closures;
  for (const PoseGraph::Edge& edge : graph.edges) {
    if (std::abs(edge.to - edge.from) > 1) closures.push_back(edge);
  }
  std::mt19937 random(seed);
  const auto uniform = [&random] { return static_cast<double>(random()) * 0x1p-31 - 1; };
  for (size_t i = 0; i < count; ++i) {
    PoseGraph::Edge edge = closures[random() % closures.size()];
    edge.line = 0;
    do {
      edge.from = static_cast<int32_t>(random() % graph.vertices.size());
      edge.to = static_cast<int32_t>(random() % graph.vertices.size());
    } while (std::abs(edge.to - edge.from) <= 1);
    for (double& value : edge.measurement) value = uniform();
    if (graph.vertices[edge.to].kind == PoseGraph::Kind::kPose2)
      edge.measurement[2] *= internal::kPi;
    graph.edges.push_back(edge);
  }
}

}  // namespace piazzi::testing
