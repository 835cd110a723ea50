#include "problems/pose_graph/kinds.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

#include "piazzi/base/status.h"
#include "problems/pose_graph/factors.h"

namespace piazzi::internal {
namespace {

bool AllFinite(const double* values, int count) {
  return std::all_of(values, values + count, [](double value) { return std::isfinite(value); });
}

// Null if nothing is wrong.
const char* FaultOf(VertexKind kind, const std::array<double, 7>& value) {
  if (!AllFinite(value.data(), Traits(kind).value_size)) return " has a value that is not finite";
  return HasUsableRotation(kind, value.data()) ? nullptr : " has a zero quaternion";
}

const char* FaultOf(const PoseGraph& graph, const PoseGraph::Edge& edge) {
  const KindTraits& traits = Traits(graph.vertices[edge.to].kind);
  if (edge.from == edge.to) return " joins a vertex to itself";
  if (traits.kind == VertexKind::kSim3) return " ends at a similarity, which only a factor may";
  if (edge.offset != -1 && !(traits.is_point() && IsOffset(graph, edge.offset, traits.observer))) {
    return " has an offset that does not suit it";
  }
  if (graph.vertices[edge.from].kind != traits.observer) {
    return " must start at a pose of the same dimension as its end";
  }
  if (!AllFinite(edge.information.data(), traits.information_size())) {
    return " has information that is not finite";
  }
  return FaultOf(traits.kind, edge.measurement);
}

}  // namespace

bool HasUsableRotation(VertexKind kind, const double* value) {
  const double* q = &value[3];
  return Traits(kind).value_size < 7 ||
         std::isnormal(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
}

void StoreVertex(const PoseGraph::Vertex& vertex, double* variable) {
  std::copy_n(vertex.value.data(), Traits(vertex.kind).value_size, variable);
  if (vertex.kind == VertexKind::kSim3) variable[7] = vertex.scale;
}

void LoadVertex(const double* variable, PoseGraph::Vertex& vertex) {
  std::copy_n(variable, Traits(vertex.kind).value_size, vertex.value.data());
  if (vertex.kind == VertexKind::kSim3) vertex.scale = variable[7];
}

bool IsOffset(const PoseGraph& graph, int32_t offset, VertexKind kind) {
  return static_cast<size_t>(offset) < graph.offsets.size() && graph.offsets[offset].kind == kind;
}

std::string Describe(const PoseGraph& graph, const PoseGraph::Edge& edge) {
  return absl::StrCat("edge ", graph.vertices[edge.from].id, " -> ", graph.vertices[edge.to].id,
                      edge.line > 0 ? absl::StrCat(" (line ", edge.line, ")") : "");
}

void CheckGraph(const PoseGraph& graph) {
  for (const PoseGraph::Vertex& vertex : graph.vertices) {
    if (const char* fault = vertex.has_value ? FaultOf(vertex.kind, vertex.value) : nullptr) {
      throw Failure(InvalidInput(absl::StrCat("vertex ", vertex.id, fault)));
    }
    if (vertex.kind == VertexKind::kSim3 && !(vertex.scale > 0 && std::isfinite(vertex.scale))) {
      throw Failure(InvalidInput(absl::StrCat("vertex ", vertex.id, " needs a positive scale")));
    }
  }
  for (const PoseGraph::Offset& offset : graph.offsets) {
    const bool pose = offset.kind == VertexKind::kPose2 || offset.kind == VertexKind::kPose3;
    if (const char* fault = pose ? FaultOf(offset.kind, offset.value) : " is no pose") {
      throw Failure(InvalidInput(absl::StrCat("offset ", offset.id, fault)));
    }
  }
  CheckFactors(graph);
  for (const PoseGraph::Edge& edge : graph.edges) {
    for (const int32_t end : {edge.from, edge.to}) {
      if (end >= 0 && static_cast<size_t>(end) < graph.vertices.size()) continue;
      throw Failure(
          InvalidInput(absl::StrCat("edges[", &edge - graph.edges.data(), "] refers to vertices[",
                                    end, "], but there are ", graph.vertices.size())));
    }
    if (const char* fault = FaultOf(graph, edge)) {
      throw Failure(InvalidInput(Describe(graph, edge) + fault));
    }
  }
}

}  // namespace piazzi::internal
