// Graph files in the text formats of g2o and TORO, and in that of the Victoria Park data.
// docs/pose_graphs.md lists their records. Files may be compressed.
#pragma once

#include <string>

#include "piazzi/base/context.h"
#include "piazzi/base/status.h"
#include "piazzi/problems/pose_graph/pose_graph.h"

namespace piazzi {

// Reads a graph. Records may come in any order, and a vertex that only edges mention has no value.
// An error gives the file, the line and the cause.
Result<PoseGraph> ReadG2o(const std::string& path, Context context = Context());

// Writes a graph with g2o's records. Every number reads back exactly, but for the rounding of
// similarities and of what a sensor with an offset has seen. Records that came from a file keep
// their order, after other vertices and before other edges.
Status WriteG2o(const PoseGraph& graph, const std::string& path, Context context = Context());

}  // namespace piazzi
