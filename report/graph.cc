#include "report/graph.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <cmath>

#include "base/guard.h"
#include "problems/pose_graph/factors.h"
#include "problems/pose_graph/graph_problem.h"
#include "report/conditioning.h"

namespace piazzi::report {
namespace {

Position PositionOf(const PoseGraph::Vertex& vertex) {
  return {vertex.value[0], vertex.value[1],
          internal::Traits(vertex.kind).space == 3 ? vertex.value[2] : 0};
}

// Rejected edges are drawn, but are no part of the result's residuals.
void Add(Stage stage, const PoseGraph& graph, const PoseGraphSummary& summary,
         internal::GraphProblem& problem, Page& page) {
  const internal::Vertices vertices = internal::PlaceVertices(graph);
  problem.SetValues(vertices);
  // The factors are numbered after the edges.
  const size_t edges = graph.edges.size();
  const auto ends = [&](size_t i) {
    return i < edges ? std::pair(graph.edges[i].from, graph.edges[i].to)
                     : std::pair(graph.factors[i - edges].from, graph.factors[i - edges].to);
  };
  std::vector<double> errors(edges + graph.factors.size());
  for (const int64_t edge : summary.rejected) errors.at(edge) = Figure::kRejected;
  for (const int64_t factor : summary.rejected_factors)
    errors.at(edges + factor) = Figure::kRejected;
  Tally tally;
  std::vector<size_t> links, landmarks;
  for (size_t i = 0; i < errors.size(); ++i) {
    if (ends(i).first >= 0 && !internal::IsPoint(vertices[ends(i).second])) links.push_back(i);
    if (errors[i] == Figure::kRejected) continue;
    const ResidualId residual = i < edges ? problem.residual(i) : problem.factor(i - edges);
    errors[i] = std::sqrt(2 * problem.problem().Evaluate(residual)->cost);
    tally.Add(static_cast<int64_t>(i), errors[i]);
  }
  page.measure = "error in standard deviations";
  page.SetResiduals(stage, tally, [&](size_t i) {
    return i < edges ? internal::Describe(graph, graph.edges[i])
                     : internal::Describe(graph, graph.factors[i - edges]);
  });

  for (size_t vertex = 0; vertex < vertices.size(); ++vertex) {
    if (internal::IsPoint(vertices[vertex])) landmarks.push_back(vertex);
  }
  Figure& figure = page.figures[stage].emplace(static_cast<int64_t>(vertices.size()),
                                               [&](int64_t i) { return PositionOf(vertices[i]); });
  figure.Sample(static_cast<int64_t>(links.size()), Figure::kMaxLines, [&](int64_t i) {
    const auto [from, to] = ends(links[i]);
    figure.AddLine(PositionOf(vertices[from]), PositionOf(vertices[to]), errors[links[i]]);
  });
  figure.Sample(static_cast<int64_t>(landmarks.size()), Figure::kMaxPoints / 2, [&](int64_t i) {
    figure.AddPoint(PositionOf(vertices[landmarks[i]]), Figure::kUnmeasured);
  });
}

// One part without a fixed vertex is the usual case. Several do not know of each other.
void WarnOfParts(const PoseGraph& graph, Page& page) {
  const std::vector<bool> held =
      internal::FindAnchors(graph, std::vector<bool>(graph.edges.size(), true));
  int64_t parts = 0, id = 0;
  bool any_fixed = false;
  for (size_t i = 0; i < held.size(); ++i) {
    any_fixed = any_fixed || graph.vertices[i].fixed;
    if (!held[i] || graph.vertices[i].fixed) continue;
    ++parts;
    id = graph.vertices[i].id;
  }
  if (parts == 1 && !any_fixed) {
    page.facts.emplace_back("Gauge", absl::StrCat("vertex ", id, " stays where it was"));
  } else if (parts > 0) {
    page.warnings.push_back(
        absl::StrFormat("Free gauge: the graph is in pieces. Those without a fixed vertex, %d in "
                        "all, each keep their "
                        "first pose where it was, such as vertex %d.",
                        parts, id));
  }
}

}  // namespace

void AddGraphBefore(const PoseGraph& graph, Page& page) {
  internal::CheckGraph(graph);
  internal::GraphProblem problem(graph, {});
  Add(kBefore, graph, PoseGraphSummary(), problem, page);
}

void AddGraphAfter(const PoseGraph& graph, const PoseGraphSummary& summary, Page& page) {
  internal::CheckGraph(graph);
  internal::GraphProblem problem(graph, {});
  Add(kAfter, graph, summary, problem, page);
  WarnOfParts(graph, page);
  for (const int64_t edge : summary.rejected) {
    internal::ThrowIfError(problem.problem().SetEnabled(problem.residual(edge), false));
  }
  for (const int64_t factor : summary.rejected_factors) {
    internal::ThrowIfError(problem.problem().SetEnabled(problem.factor(factor), false));
  }
  if (!summary.rejected.empty()) {
    page.warnings.push_back(
        absl::StrFormat("Edges rejected as false, which are drawn in pink: %d of %d, such as %s.",
                        summary.rejected.size(), graph.edges.size(),
                        internal::Describe(graph, graph.edges[summary.rejected[0]])));
  }
  const auto name = [&](VariableId variable) {
    size_t vertex = 0;
    while (problem.variable(vertex) != variable) ++vertex;
    return absl::StrCat("vertex ", graph.vertices[vertex].id);
  };
  AddConditioning(problem.problem(), summary, name, page);
}

}  // namespace piazzi::report
