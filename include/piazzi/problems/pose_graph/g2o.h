// g2o's text format: VERTEX_SE2, VERTEX_XY, VERTEX_SE3:QUAT, EDGE_SE2, EDGE_SE2_XY, EDGE_SE3:QUAT
// and FIX. Files may be compressed.
#pragma once

#include <string>

#include "piazzi/base/status.h"
#include "piazzi/problems/pose_graph/pose_graph.h"

namespace piazzi {

// Reads a graph. Records may come in any order, and a vertex that only edges mention has no value.
// An error gives the file, the line and the cause.
Result<PoseGraph> ReadG2o(const std::string& path);

// Writes a graph so that every number reads back exactly. Records that came from a file keep their
// order, after other vertices and before other edges.
Status WriteG2o(const PoseGraph& graph, const std::string& path);

}  // namespace piazzi
