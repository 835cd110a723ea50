#pragma once

#include <set>
#include <string>
#include <vector>

#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "piazzi/solver/problem.h"
#include "problems/pose_graph/kinds.h"
#include "problems/pose_graph/topology.h"

namespace piazzi::internal {

// The Problem of a checked graph, with one array of variables and one batch of edges for each kind.
// Factors are single residuals.
class GraphProblem {
 public:
  GraphProblem(const PoseGraph& graph, const Loss& loss)
      : GraphProblem(graph, loss, std::vector<bool>(graph.edges.size(), true)) {}
  // Only the `used` edges have a residual, and all factors.
  GraphProblem(const PoseGraph& graph, const Loss& loss, const std::vector<bool>& used);
  // With the variables alone, and the anchors that all edges together need.
  struct Empty {};
  GraphProblem(const PoseGraph& graph, const Loss& loss, Empty);

  // Each adds one residual, which can be removed again.
  ResidualId AddEdge(size_t index);
  ResidualId AddFactor(size_t index);

  Problem& problem() { return problem_; }
  std::vector<std::string> warnings() const;
  VariableId variable(size_t vertex) const;
  ResidualId residual(size_t edge) const;
  ResidualId factor(size_t index) const { return factors_[index]; }
  bool is_anchor(size_t vertex) const { return anchors_[vertex]; }
  double* values(size_t vertex);

  // Its blocks are vertices.
  void SuggestOrder(const KnownOrder& order);
  void SetValues(const Vertices& vertices);
  // Leaves the anchors as they are.
  void GetValues(Vertices& vertices) const;

 private:
  struct Arrays {
    std::vector<double> values, data;
    std::vector<int32_t> from, to;
    VariableArray variables;
    Residuals residuals;
  };

  Arrays& Of(VertexKind kind) { return arrays_[static_cast<int>(kind)]; }
  const Arrays& Of(VertexKind kind) const { return arrays_[static_cast<int>(kind)]; }
  void PackVertices();
  void PackEdges(const std::vector<bool>& used);
  template <typename Edge, int kFrom, int kTo>
  void AddEdges(VertexKind kind);
  template <typename Edge, int kFrom, int kTo>
  ResidualId AddOne(const PoseGraph::Edge& edge);
  void PackEdge(const PoseGraph::Edge& edge, double* data);
  ResidualId WithLoss(ResidualId residual);

  const PoseGraph& graph_;
  Loss loss_;
  Arrays arrays_[kKindCount];
  std::vector<int32_t> vertex_index_, edge_index_;  // Within the arrays of their kind.
  std::vector<bool> anchors_;
  std::vector<ResidualId> factors_;
  std::array<double, 7> origins_[2] = {Origin(VertexKind::kPose2), Origin(VertexKind::kPose3)};
  std::set<const void*> indefinite_;  // The edges and factors whose information is.
  std::string first_indefinite_;
  Problem problem_;
};

}  // namespace piazzi::internal
