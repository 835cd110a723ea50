// A pose graph on a page.
#pragma once

#include "piazzi/problems/pose_graph/solve.h"
#include "report/page.h"

namespace piazzi::report {

// Vertices that have no value are shown where the solver first places them.
void AddGraphBefore(const PoseGraph& graph, Page& page);
void AddGraphAfter(const PoseGraph& graph, const PoseGraphSummary& summary, Page& page);

}  // namespace piazzi::report
