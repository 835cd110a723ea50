// A graph's factors: their forms, their residuals, and the edges that they resemble.
#pragma once

#include <optional>
#include <string>

#include "piazzi/solver/problem.h"
#include "problems/pose_graph/kinds.h"

namespace piazzi::internal {

using FactorType = PoseGraph::Factor::Type;

struct FactorTraits {
  const char* tag;
  FactorType type;
  std::optional<VertexKind> from;
  VertexKind to;
  int offsets;  // That its record names.
  int measurement_size, rows;
};

inline constexpr FactorTraits kFactorTraits[] = {
    {"EDGE_PRIOR_SE2", FactorType::kPrior, {}, VertexKind::kPose2, 0, 3, 3},
    {"EDGE_SE3_PRIOR", FactorType::kPrior, {}, VertexKind::kPose3, 1, 7, 6},
    {"EDGE_PRIOR_SE2_XY", FactorType::kPosition, {}, VertexKind::kPose2, 0, 2, 2},
    {"EDGE_SE3_XYZ_PRIOR", FactorType::kPosition, {}, VertexKind::kPose3, 1, 3, 3},
    {"EDGE_PRIOR_XY", FactorType::kPosition, {}, VertexKind::kPoint2, 0, 2, 2},
    {"EDGE_POINTXYZ_PRIOR", FactorType::kPosition, {}, VertexKind::kPoint3, 0, 3, 3},
    {"EDGE_SE2_OFFSET", FactorType::kRelative, VertexKind::kPose2, VertexKind::kPose2, 2, 3, 3},
    {"EDGE_SE3_OFFSET", FactorType::kRelative, VertexKind::kPose3, VertexKind::kPose3, 2, 7, 6},
    {"EDGE_SIM3:EXPMAP", FactorType::kRelative, VertexKind::kSim3, VertexKind::kSim3, 0, 8, 7},
    {"EDGE_POINTXY", FactorType::kRelative, VertexKind::kPoint2, VertexKind::kPoint2, 0, 2, 2},
    {"EDGE_POINTXYZ", FactorType::kRelative, VertexKind::kPoint3, VertexKind::kPoint3, 0, 3, 3},
    {"EDGE_BEARING_SE2_XY", FactorType::kBearing, VertexKind::kPose2, VertexKind::kPoint2, 0, 1, 1},
    {"BR", FactorType::kBearingRange, VertexKind::kPose2, VertexKind::kPoint2, 0, 2, 2}};

// Null if the factor's type does not suit its vertices, which exist.
const FactorTraits* TraitsOf(const PoseGraph& graph, const PoseGraph::Factor& factor);

// "factor on 3 (line 12)" or "factor 3 -> 7 (line 12)", with the vertices' ids.
std::string Describe(const PoseGraph& graph, const PoseGraph::Factor& factor);

// Throws a Failure that names the first factor or offset that makes no sense.
void CheckFactors(const PoseGraph& graph);

// The value of an offset, or for -1 the identity.
std::array<double, 7> OffsetOf(const PoseGraph& graph, int32_t offset, VertexKind kind);

// For a kPrior, `from` is a constant at the origin. `indefinite` is set if the information is.
ResidualId AddFactor(const PoseGraph& graph, const PoseGraph::Factor& factor, VariableId from,
                     VariableId to, Problem& problem, bool& indefinite);

// An edge that says about the same as a factor of two vertices, for first guesses. Between
// similarities, its first entry of information is the scale.
PoseGraph::Edge LikeEdge(const PoseGraph& graph, const PoseGraph::Factor& factor);
// The graph without factors, but with such edges after its own.
PoseGraph Skeleton(const PoseGraph& graph);

}  // namespace piazzi::internal
