// Solves a graph as a robot would, with an update after each pose.
#pragma once

#include "piazzi/problems/pose_graph/solve.h"
#include "problems/pose_graph/topology.h"
#include "solver/minimizer/solve_clock.h"

namespace piazzi::internal {

// The graph has been checked. `vertices` all have values, of which those are used that no
// measurement leads to from an earlier vertex. They get the result.
void Replay(const PoseGraph& graph, const PoseGraphOptions& options, Context& context,
            SolveClock& clock, Vertices& vertices, PoseGraphSummary& summary,
            int poses_per_update = 1);

}  // namespace piazzi::internal
