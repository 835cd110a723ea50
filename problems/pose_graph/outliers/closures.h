// Finds the false loop closures and sightings of a checked graph.
#pragma once

#include <vector>

#include "piazzi/problems/pose_graph/solve.h"
#include "problems/pose_graph/topology.h"
#include "solver/sparse_solve.h"

namespace piazzi::internal {

struct TrueEdges {
  std::vector<bool> used;  // For each edge.
  Vertices vertices;       // Near the optimum of those edges, without a loss.
  Start start;             // Where they came from.
};

// `start` has the graph's vertices, all with values.
TrueEdges FindTrueEdges(const PoseGraph& graph, const Vertices& start,
                        const PoseGraphOptions& options, Context& context, SolveClock& clock);

}  // namespace piazzi::internal
