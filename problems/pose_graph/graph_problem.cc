#include "problems/pose_graph/graph_problem.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/guard.h"
#include "problems/pose_graph/edge_residuals.h"
#include "problems/pose_graph/factors.h"
#include "problems/pose_graph/information.h"
#include "solver/planning/ordering_memory.h"
#include "solver/problem/problem_data.h"

namespace piazzi::internal {

GraphProblem::GraphProblem(const PoseGraph& graph, const Loss& loss, const std::vector<bool>& used)
    : graph_(graph), loss_(loss), anchors_(FindAnchors(graph, used)) {
  PackVertices();
  PackEdges(used);
  AddEdges<PlanarEdge, 3, 3>(VertexKind::kPose2);
  AddEdges<LandmarkEdge, 3, 2>(VertexKind::kPoint2);
  AddEdges<SpatialEdge, 7, 7>(VertexKind::kPose3);
  AddEdges<SpatialLandmarkEdge, 7, 3>(VertexKind::kPoint3);
  ThrowIfError(problem_.TakeError());
  for (size_t i = 0; i < graph.factors.size(); ++i) factors_.push_back(AddFactor(i));
}

GraphProblem::GraphProblem(const PoseGraph& graph, const Loss& loss, Empty)
    : graph_(graph),
      loss_(loss),
      anchors_(FindAnchors(graph, std::vector<bool>(graph.edges.size(), true))) {
  PackVertices();
}

void GraphProblem::PackVertices() {
  int32_t counts[kKindCount] = {};
  vertex_index_.reserve(graph_.vertices.size());
  for (const PoseGraph::Vertex& vertex : graph_.vertices) {
    vertex_index_.push_back(counts[static_cast<int>(vertex.kind)]++);
  }
  const std::shared_ptr<const Manifold> manifolds[kKindCount] = {
      MakeManifold(StraightSteps<SE2>{}), nullptr, MakeManifold(StraightSteps<SE3>{}), nullptr,
      MakeManifold(Sim3Manifold{})};
  for (int k = 0; k < kKindCount; ++k) {
    if (counts[k] == 0) continue;
    Arrays& arrays = arrays_[k];
    arrays.values.resize(static_cast<size_t>(counts[k]) * kKinds[k].variable_size());
    arrays.variables =
        problem_.AddVariables(arrays.values, kKinds[k].variable_size(), manifolds[k]);
  }
  for (size_t i = 0; i < anchors_.size(); ++i) {
    if (anchors_[i]) ThrowIfError(problem_.SetConstant(variable(i)));
  }
}

void GraphProblem::PackEdges(const std::vector<bool>& used) {
  edge_index_.reserve(graph_.edges.size());
  for (const PoseGraph::Edge& edge : graph_.edges) {
    Arrays& arrays = Of(graph_.vertices[edge.to].kind);
    edge_index_.push_back(static_cast<int32_t>(arrays.to.size()));
    if (!used[edge_index_.size() - 1]) continue;
    arrays.from.push_back(vertex_index_[edge.from]);
    arrays.to.push_back(vertex_index_[edge.to]);
  }
  for (const KindTraits& traits : kKinds) {
    Arrays& arrays = Of(traits.kind);
    arrays.data.resize(arrays.to.size() * (traits.value_size + traits.information_size()));
  }
  for (size_t i = 0; i < graph_.edges.size(); ++i) {
    if (!used[i]) continue;
    const KindTraits& traits = Traits(graph_.vertices[graph_.edges[i].to].kind);
    const int64_t width = traits.value_size + traits.information_size();
    PackEdge(graph_.edges[i], &Of(traits.kind).data[edge_index_[i] * width]);
  }
}

void GraphProblem::PackEdge(const PoseGraph::Edge& edge, double* data) {
  const KindTraits& traits = Traits(graph_.vertices[edge.to].kind);
  double* root = std::copy_n(edge.measurement.data(), traits.value_size, data);
  if (SquareRootOfInformation(edge.information.data(), traits.error_size, root)) return;
  if (indefinite_.empty()) first_indefinite_ = Describe(graph_, edge);
  indefinite_.insert(&edge);
}

std::vector<std::string> GraphProblem::warnings() const {
  if (indefinite_.empty()) return {};
  return {absl::StrCat(
      "the information of ", indefinite_.size(), indefinite_.size() == 1 ? " edge" : " edges",
      " is indefinite, and its negative eigenvalues are clamped to 0; the first is ",
      first_indefinite_)};
}

template <typename Edge, int kFrom, int kTo>
void GraphProblem::AddEdges(VertexKind kind) {
  Arrays& arrays = Of(kind);
  if (arrays.to.empty()) return;
  const Variables<kFrom> observers{Of(Traits(kind).observer).variables};
  const Variables<kTo> targets{arrays.variables};
  arrays.residuals =
      problem_.AddResiduals(Edge{}, arrays.data, observers.At(arrays.from), targets.At(arrays.to));
  if (arrays.residuals.ok()) ThrowIfError(problem_.SetLoss(arrays.residuals, loss_));
}

ResidualId GraphProblem::WithLoss(ResidualId residual) {
  ThrowIfError(problem_.TakeError());
  if (loss_.kind != LossKind::kSquared) ThrowIfError(problem_.SetLoss(residual, loss_));
  return residual;
}

template <typename Edge, int kFrom, int kTo>
ResidualId GraphProblem::AddOne(const PoseGraph::Edge& edge) {
  std::array<double, Edge::kData> data{};
  PackEdge(edge, data.data());
  return WithLoss(problem_.AddResidual(Edge{}, data, Variable<kFrom>{variable(edge.from)},
                                       Variable<kTo>{variable(edge.to)}));
}

ResidualId GraphProblem::AddEdge(size_t index) {
  const PoseGraph::Edge& edge = graph_.edges[index];
  switch (graph_.vertices[edge.to].kind) {
    case VertexKind::kPose2:
      return AddOne<PlanarEdge, 3, 3>(edge);
    case VertexKind::kPoint2:
      return AddOne<LandmarkEdge, 3, 2>(edge);
    case VertexKind::kPose3:
      return AddOne<SpatialEdge, 7, 7>(edge);
    default:
      return AddOne<SpatialLandmarkEdge, 7, 3>(edge);
  }
}

ResidualId GraphProblem::AddFactor(size_t index) {
  const PoseGraph::Factor& factor = graph_.factors[index];
  VariableId from;
  if (factor.from >= 0) {
    from = variable(factor.from);
  } else if (factor.type == FactorType::kPrior) {
    const VertexKind kind = graph_.vertices[factor.to].kind;
    from = problem_.AddVariable(
        origins_[Traits(kind).space - 2].data(), Traits(kind).value_size,
        kind == VertexKind::kPose2 ? MakeManifold(SE2Manifold{}) : MakeManifold(SE3Manifold{}));
    ThrowIfError(problem_.SetConstant(from));
  }
  bool indefinite = false;
  const ResidualId residual =
      internal::AddFactor(graph_, factor, from, variable(factor.to), problem_, indefinite);
  if (indefinite && indefinite_.empty()) first_indefinite_ = Describe(graph_, factor);
  if (indefinite) indefinite_.insert(&factor);
  return WithLoss(residual);
}

double* GraphProblem::values(size_t vertex) {
  const VertexKind kind = graph_.vertices[vertex].kind;
  return &Of(kind).values[int64_t{vertex_index_[vertex]} * Traits(kind).variable_size()];
}

VariableId GraphProblem::variable(size_t vertex) const {
  return Of(graph_.vertices[vertex].kind).variables[vertex_index_[vertex]];
}

ResidualId GraphProblem::residual(size_t edge) const {
  return Of(graph_.vertices[graph_.edges[edge].to].kind).residuals[edge_index_[edge]];
}

void GraphProblem::SuggestOrder(const KnownOrder& order) {
  std::shared_ptr<OrderingMemory>& memory = problem_.data().ordering;
  if (memory != nullptr) return;  // It has been solved.
  std::vector<VariableId> variables;
  variables.reserve(order.block_at.size());
  for (const int32_t vertex : order.block_at) variables.push_back(variable(vertex));
  memory = std::make_shared<OrderingMemory>();
  memory->Suggest(variables, order.ordering);
}

void GraphProblem::SetValues(const Vertices& vertices) {
  for (size_t i = 0; i < vertices.size(); ++i) StoreVertex(vertices[i], values(i));
}

void GraphProblem::GetValues(Vertices& vertices) const {
  for (size_t i = 0; i < vertices.size(); ++i) {
    if (anchors_[i]) continue;
    PoseGraph::Vertex& vertex = vertices[i];
    const int64_t size = Traits(vertex.kind).variable_size();
    LoadVertex(&Of(vertex.kind).values[vertex_index_[i] * size], vertex);
    if (vertex.kind == VertexKind::kPose2) vertex.value[2] = SO2<double>{vertex.value[2]}.Log()[0];
  }
}

}  // namespace piazzi::internal
