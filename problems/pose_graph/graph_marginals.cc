#include "problems/pose_graph/graph_marginals.h"

#include <cmath>

#include "base/guard.h"
#include "piazzi/solver/covariance.h"
#include "problems/pose_graph/graph_problem.h"

namespace piazzi::internal {

Result<std::vector<double>> EstimateMarginals(const PoseGraph& graph, Span<const int64_t> rejected,
                                              const Loss& loss, Context& context) {
  return Guard([&]() -> Result<std::vector<double>> {
    CheckGraph(graph);
    GraphProblem problem(graph, loss);
    problem.SetValues(graph.vertices);
    const auto edges = static_cast<int64_t>(graph.edges.size());  // Factors count on from there.
    for (const int64_t edge : rejected) {
      if (edge < 0 || edge >= edges + static_cast<int64_t>(graph.factors.size())) {
        return InvalidInput("a rejected edge is not among the graph's");
      }
      PIAZZI_RETURN_IF_ERROR(problem.problem().SetEnabled(
          edge < edges ? problem.residual(edge) : problem.factor(edge - edges), false));
    }
    const Covariance covariance = *EstimateCovariance(problem.problem(), {}, context);
    std::vector<double> marginals;
    for (size_t vertex = 0; vertex < graph.vertices.size(); ++vertex) {
      const size_t rows = Traits(graph.vertices[vertex].kind).error_size;
      const Result<std::vector<double>> marginal = covariance.Marginal(problem.variable(vertex));
      for (size_t k = 0; k < rows * rows; ++k) {
        marginals.push_back(marginal.ok() ? (*marginal)[k] : NAN);
      }
    }
    return marginals;
  });
}

}  // namespace piazzi::internal
