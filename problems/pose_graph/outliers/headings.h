#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/base/context.h"
#include "problems/pose_graph/topology.h"

namespace piazzi::internal {

// Turns planar poses so that they meet their sightings too. With a heading relaxed to any vector,
// every edge is linear in the headings and the positions together, and one solve gives them all.
//
// `unknown` numbers the vertices that may move, and is negative for others. A heading that nothing
// else determines follows the poses that are `constant`.
void FitHeadings(const std::vector<const PoseGraph::Edge*>& edges,
                 const std::vector<int32_t>& unknown, const std::vector<bool>& constant,
                 Context& context, Vertices& vertices);

}  // namespace piazzi::internal
