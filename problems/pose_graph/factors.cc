#include "problems/pose_graph/factors.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

#include "piazzi/math/lie_groups.h"

namespace piazzi::internal {
namespace {

bool AllFinite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(),
                     [](double value) { return std::isfinite(value); });
}

// Empty if nothing is wrong.
std::string FaultOf(const PoseGraph& graph, const PoseGraph::Factor& factor) {
  const FactorTraits* traits = TraitsOf(graph, factor);
  if (traits == nullptr) return " is of a type that does not suit its vertices";
  if (factor.from == factor.to) return " joins a vertex to itself";
  const int entries = traits->rows * (traits->rows + 1) / 2;
  if (static_cast<int>(factor.measurement.size()) != traits->measurement_size ||
      static_cast<int>(factor.information.size()) != entries) {
    return absl::StrCat(" needs ", traits->measurement_size, " numbers of measurement and ",
                        entries, " of information");
  }
  if (!AllFinite(factor.measurement) || !AllFinite(factor.information))
    return " has a number that is not finite";
  if (traits->measurement_size >= 7 && !HasUsableRotation(traits->to, factor.measurement.data())) {
    return " has a zero quaternion";
  }
  if (traits->to == VertexKind::kSim3 && !(factor.measurement[7] > 0))
    return " needs a positive scale";
  for (const auto& [offset, allowed] : {std::pair(factor.from_offset, traits->offsets == 2),
                                        std::pair(factor.to_offset, traits->offsets > 0)}) {
    if (offset != -1 && !(allowed && IsOffset(graph, offset, traits->to)))
      return " has an offset that does not suit it";
  }
  return {};
}

template <typename Pose>
void JoinBodies(const PoseGraph& graph, const PoseGraph::Factor& factor, PoseGraph::Edge& edge) {
  const auto offset = [&](int32_t index) {
    return Pose::Load(OffsetOf(graph, index, graph.vertices[factor.to].kind).data());
  };
  (offset(factor.from_offset) * Pose::Load(factor.measurement.data()) *
   offset(factor.to_offset).Inverse())
      .Store(edge.measurement.data());
  std::copy(factor.information.begin(), factor.information.end(), edge.information.begin());
}

}  // namespace

const FactorTraits* TraitsOf(const PoseGraph& graph, const PoseGraph::Factor& factor) {
  for (const FactorTraits& traits : kFactorTraits) {
    if (traits.type == factor.type && traits.to == graph.vertices[factor.to].kind &&
        (factor.from < 0 ? !traits.from : traits.from == graph.vertices[factor.from].kind)) {
      return &traits;
    }
  }
  return nullptr;
}

std::string Describe(const PoseGraph& graph, const PoseGraph::Factor& factor) {
  return absl::StrCat(
      "factor ", factor.from < 0 ? "on " : absl::StrCat(graph.vertices[factor.from].id, " -> "),
      graph.vertices[factor.to].id,
      factor.line > 0 ? absl::StrCat(" (line ", factor.line, ")") : "");
}

void CheckFactors(const PoseGraph& graph) {
  const auto count = static_cast<int64_t>(graph.vertices.size());
  for (const PoseGraph::Factor& factor : graph.factors) {
    if (factor.from < -1 || factor.from >= count || factor.to < 0 || factor.to >= count) {
      throw Failure(InvalidInput(absl::StrCat("factors[", &factor - graph.factors.data(),
                                              "] refers to a vertex that does not exist")));
    }
    if (const std::string fault = FaultOf(graph, factor); !fault.empty()) {
      throw Failure(InvalidInput(Describe(graph, factor) + fault));
    }
  }
}

std::array<double, 7> OffsetOf(const PoseGraph& graph, int32_t offset, VertexKind kind) {
  return offset < 0 ? Origin(kind) : graph.offsets[offset].value;
}

PoseGraph::Edge LikeEdge(const PoseGraph& graph, const PoseGraph::Factor& factor) {
  PoseGraph::Edge edge{factor.from, factor.to, {}, {}, factor.line};
  const std::vector<double>& z = factor.measurement;
  const VertexKind kind = graph.vertices[factor.to].kind;
  if (factor.type != FactorType::kRelative) {  // A bearing alone leaves the distance to guess.
    const bool has_range = factor.type == FactorType::kBearingRange;
    const double range = has_range ? z[1] : 1, weight = has_range ? factor.information[2] : 0;
    edge.measurement = {range * std::cos(z[0]), range * std::sin(z[0])};
    edge.information = {weight, 0, weight};
  } else if (kind == VertexKind::kPose2) {
    JoinBodies<SE2<double>>(graph, factor, edge);
  } else if (kind == VertexKind::kPose3) {
    JoinBodies<SE3<double>>(graph, factor, edge);
  } else {
    std::copy_n(z.begin(), Traits(kind).value_size, edge.measurement.begin());
    edge.information[0] = z.back();
  }
  return edge;
}

PoseGraph Skeleton(const PoseGraph& graph) {
  PoseGraph skeleton{graph.vertices, graph.edges};
  for (const PoseGraph::Factor& factor : graph.factors) {
    if (factor.from >= 0) skeleton.edges.push_back(LikeEdge(graph, factor));
  }
  return skeleton;
}

}  // namespace piazzi::internal
