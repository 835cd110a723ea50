#pragma once

#include <vector>

#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "piazzi/base/context.h"
#include "problems/pose_graph/topology.h"

namespace piazzi::internal {

// Chordal initialisation, by two linear least-squares problems over the `used` edges. The first
// treats rotations as any matrices, which are then rounded to the nearest rotations. The second
// finds the positions for those. Where landmarks orient poses, FitHeadings comes in between.
// `vertices` are the graph's, all with values; only the values of
// the anchors matter. Returns the order in which it eliminated the other vertices.
KnownOrder InitializeChordally(const PoseGraph& graph, const std::vector<bool>& used,
                               Context& context, Vertices& vertices, Device device = Device::kCpu);

}  // namespace piazzi::internal
