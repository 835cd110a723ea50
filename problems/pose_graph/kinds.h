// What each kind of vertex, and of edge that ends at it, consists of.
#pragma once

#include <string>

#include "piazzi/problems/pose_graph/pose_graph.h"

namespace piazzi::internal {

using VertexKind = PoseGraph::Kind;

struct KindTraits {
  VertexKind kind;
  VertexKind observer;  // The kind of pose that its edges start from.
  const char *vertex_tag, *edge_tag;
  int value_size, error_size, space;

  constexpr bool is_point() const { return kind != observer; }
  // Of its variable, which for a similarity ends with the scale.
  constexpr int variable_size() const { return value_size + (kind == VertexKind::kSim3 ? 1 : 0); }
  constexpr int information_size() const { return error_size * (error_size + 1) / 2; }
};

inline constexpr int kKindCount = 5;
inline constexpr KindTraits kKinds[kKindCount] = {
    {VertexKind::kPose2, VertexKind::kPose2, "VERTEX_SE2", "EDGE_SE2", 3, 3, 2},
    {VertexKind::kPoint2, VertexKind::kPose2, "VERTEX_XY", "EDGE_SE2_XY", 2, 2, 2},
    {VertexKind::kPose3, VertexKind::kPose3, "VERTEX_SE3:QUAT", "EDGE_SE3:QUAT", 7, 6, 3},
    {VertexKind::kPoint3, VertexKind::kPose3, "VERTEX_TRACKXYZ", "EDGE_SE3_TRACKXYZ", 3, 3, 3},
    {VertexKind::kSim3, VertexKind::kSim3, "VERTEX_SIM3:EXPMAP", "", 7, 7, 3}};

constexpr const KindTraits& Traits(VertexKind kind) { return kKinds[static_cast<int>(kind)]; }

// False for a pose in space whose quaternion cannot be scaled to unit length.
bool HasUsableRotation(VertexKind kind, const double* value);

inline bool IsPoint(const PoseGraph::Vertex& vertex) { return Traits(vertex.kind).is_point(); }
inline std::array<double, 7> Origin(VertexKind kind) {
  return {0, 0, 0, 0, 0, 0, Traits(kind).value_size == 7 ? 1.0 : 0.0};
}
// A vertex's value as its variable holds it.
void StoreVertex(const PoseGraph::Vertex& vertex, double* variable);
void LoadVertex(const double* variable, PoseGraph::Vertex& vertex);

// Whether there is an offset at this position, for poses of this kind.
bool IsOffset(const PoseGraph& graph, int32_t offset, VertexKind kind);

// "edge 3 -> 7 (line 12)", with the vertices' ids.
std::string Describe(const PoseGraph& graph, const PoseGraph::Edge& edge);

// Throws a Failure that names the first vertex, edge or factor that makes no sense.
void CheckGraph(const PoseGraph& graph);

}  // namespace piazzi::internal
