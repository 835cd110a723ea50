// A graph is two parts: the poses with the edges between them, and the landmarks with their
// sightings. Each part is (values, ids, fixed, ends, measurements, information).
#include <algorithm>
#include <cmath>
#include <cstring>

#include "piazzi/problems/pose_graph/g2o.h"
#include "problems/pose_graph/graph_marginals.h"
#include "problems/pose_graph/kinds.h"
#include "problems/pose_graph/names.h"
#include "python/bindings/module.h"
#include "python/bindings/running.h"
#include "report/graph.h"

namespace piazzi::python {
namespace {

using Kind = PoseGraph::Kind;

// Packs the upper triangle. False unless the matrix is symmetric, to the rounding of FP32.
template <int kRows>
bool PackSymmetric(const double* matrix, double* triangle) {
  double trace = 0, skew = 0;
  PIAZZI_UNROLL
  for (int entry = 0; entry < kRows * kRows; ++entry) {
    const int row = entry / kRows, column = entry % kRows;
    if (column >= row) *triangle++ = matrix[entry];
    if (column == row) trace += std::abs(matrix[entry]);
    if (column > row) skew += std::abs(matrix[entry] - matrix[column * kRows + row]);
  }
  return skew <= 1e-5 * trace;
}

// It checks, on the way, what the library could no longer see in the graph. The sizes are constants
// because a small graph takes only some microseconds an edge to solve.
template <Kind kKind>
void AddPart(nb::handle part, PoseGraph& graph) {
  constexpr int kSize = internal::Traits(kKind).value_size;
  constexpr int kRows = internal::Traits(kKind).error_size;
  const Borrowed<const double> values(part[0]), measurements(part[4]), information(part[5]);
  const Borrowed<const int64_t> ids(part[1]);
  const Borrowed<const int32_t> fixed(part[2]), ends(part[3]);
  const auto first = static_cast<int32_t>(graph.vertices.size());
  const int64_t count = values.shape(0), poses = kKind == Kind::kPoint2 ? first : count;
  const double* value = values.span().data();
  graph.vertices.resize(first + count, {0, kKind});
  PoseGraph::Vertex* vertex = graph.vertices.data() + first;
  for (const int64_t id : ids.span()) {
    vertex->id = id;
    vertex->has_value = !std::all_of(value, value + kSize, [](double x) { return std::isnan(x); });
    if (vertex->has_value) std::memcpy(vertex->value.data(), value, kSize * sizeof(double));
    ++vertex;
    value += kSize;
  }
  for (const int32_t index : fixed.span()) {
    if (index < 0 || index >= count) throw Failure(InvalidInput("a fixed index is out of range"));
    graph.vertices[first + index].fixed = true;
  }

  const Span<const int32_t> pairs = ends;
  const double *measured = measurements.span().data(), *matrices = information.span().data();
  const size_t first_edge = graph.edges.size();
  graph.edges.resize(first_edge + pairs.size() / 2, {});  // Copying a blank beats zeroing each.
  for (int64_t i = 0; i < pairs.size() / 2; ++i) {
    const int32_t from = pairs[2 * i], to = pairs[2 * i + 1];
    if (from < 0 || from >= poses || to < 0 || to >= count) {
      throw Failure(InvalidInput("an edge has an index that is out of range"));
    }
    PoseGraph::Edge& edge = graph.edges[first_edge + i];
    if (!PackSymmetric<kRows>(matrices + i * kRows * kRows, edge.information.data())) {
      const char* name = kKind == Kind::kPoint2 ? "sighting_information[" : "information[";
      throw Failure(InvalidInput(name + std::to_string(i) + "] must be symmetric and finite"));
    }
    edge.from = from;
    edge.to = first + to;
    std::memcpy(edge.measurement.data(), measured + i * kSize, kSize * sizeof(double));
  }
}

PoseGraph ToGraph(nb::handle parts) {
  PoseGraph graph;
  const bool planar = Borrowed<const double>(parts[0][0]).shape(1) == 3;
  (planar ? AddPart<Kind::kPose2> : AddPart<Kind::kPose3>)(parts[0], graph);
  if (nb::len(parts) > 1) AddPart<Kind::kPoint2>(parts[1], graph);
  return graph;
}

nb::tuple PartOf(const PoseGraph& graph, Kind kind) {
  const internal::KindTraits& traits = internal::Traits(kind);
  std::vector<double> values;
  std::vector<int64_t> ids;
  std::vector<int32_t> fixed, ends, index_of;
  int32_t counts[internal::kKindCount] = {};
  for (const PoseGraph::Vertex& vertex : graph.vertices) {
    index_of.push_back(counts[static_cast<int>(vertex.kind)]++);
    if (vertex.kind != kind) continue;
    ids.push_back(vertex.id);
    for (int k = 0; k < traits.value_size; ++k) {
      values.push_back(vertex.has_value ? vertex.value[k] : NAN);
    }
    if (vertex.fixed) fixed.push_back(index_of.back());
  }
  std::vector<double> measurements, information;
  for (const PoseGraph::Edge& edge : graph.edges) {
    if (graph.vertices[edge.to].kind != kind) continue;
    ends.insert(ends.end(), {index_of[edge.from], index_of[edge.to]});
    measurements.insert(measurements.end(), edge.measurement.begin(),
                        edge.measurement.begin() + traits.value_size);
    const int rows = traits.error_size;
    for (int entry = 0; entry < rows * rows; ++entry) {
      const auto [row, column] = std::minmax({entry / rows, entry % rows});
      information.push_back(edge.information[row * (2 * rows - row - 1) / 2 + column]);
    }
  }
  return nb::make_tuple(ToNumpy(std::move(values)), ToNumpy(std::move(ids)),
                        ToNumpy(std::move(fixed)), ToNumpy(std::move(ends)),
                        ToNumpy(std::move(measurements)), ToNumpy(std::move(information)));
}

// Returns whether the poses are in space, and the two parts.
nb::tuple ReadGraph(nb::handle path) {
  const std::string name = ToBytes(path);
  PoseGraph graph;
  WithoutGil([&] { graph = *ReadG2o(name); });
  const size_t in_space =
      std::count_if(graph.vertices.begin(), graph.vertices.end(),
                    [](const auto& vertex) { return vertex.kind == Kind::kPose3; });
  if (in_space > 0 && in_space < graph.vertices.size()) {
    throw Failure(
        InvalidInput(name + ": a PoseGraph is planar or in space, but this file has both kinds"));
  }
  return nb::make_tuple(in_space > 0, PartOf(graph, in_space > 0 ? Kind::kPose3 : Kind::kPose2),
                        PartOf(graph, Kind::kPoint2));
}

void WriteGraph(nb::handle parts, nb::handle path) {
  const PoseGraph graph = ToGraph(parts);
  const std::string name = ToBytes(path);
  WithoutGil([&] { internal::ThrowIfError(WriteG2o(graph, name)); });
}

// Writes the poses and any landmarks to `solved`. Returns the rejected edges and the summary.
nb::tuple SolveGraph(nb::handle parts, nb::list solved, nb::dict given, nb::handle watcher) {
  Keywords keywords(given);
  PoseGraphOptions options;
  ReadOptions(keywords, options);
  options.loss = ReadLoss(keywords);
  keywords.Read("start", options.start);
  keywords.Read("reject_outliers", options.reject_outliers);
  keywords.Read("inlier_probability", options.inlier_probability);
  Lease lease(keywords);
  keywords.Finish();
  PoseGraph graph = ToGraph(parts);
  Monitor monitor(watcher);
  monitor.Attach(options);
  PoseGraphSummary summary;
  monitor.Run([&] { summary = *SolvePoseGraph(graph, options, lease.context()); });
  const PoseGraph::Vertex* vertex = graph.vertices.data();
  for (const nb::handle array : solved) {
    const Borrowed<double> values(array);
    const int64_t size = values.shape(1);
    for (double* row = values.span().begin(); row < values.span().end(); row += size, ++vertex) {
      for (int k = 0; k < size; ++k) row[k] = vertex->has_value ? vertex->value[k] : NAN;
    }
  }
  nb::list rejected;
  for (const int64_t edge : summary.rejected) rejected.append(edge);
  return nb::make_tuple(rejected, ToPython(summary));
}

// The marginals of the poses and then of the landmarks. Those of free vertices are NaN.
nb::object Marginals(nb::handle parts, nb::handle rejected, nb::dict given) {
  Keywords keywords(given);
  const Loss loss = ReadLoss(keywords);
  const PoseGraph graph = ToGraph(parts);
  const Borrowed<const int64_t> unused(rejected);
  std::vector<double> marginals;
  Lease lease(keywords);
  WithoutGil(
      [&] { marginals = *internal::EstimateMarginals(graph, unused, loss, lease.context()); });
  return ToNumpy(std::move(marginals));
}

void DescribeGraph(report::Page& page, nb::handle before, nb::handle after, nb::handle rejected,
                   nb::dict fields) {
  const PoseGraph start = ToGraph(before), result = ToGraph(after);
  const PoseGraphSummary summary{ToSummary(fields), Start::kGiven,
                                 Borrowed<const int64_t>(rejected).ToVector()};
  WithoutGil([&] {
    report::AddGraphBefore(start, page);
    report::AddGraphAfter(result, summary, page);
  });
}

}  // namespace

void BindPoseGraphs(nb::module_& module) {
  module.def("read_g2o", ReadGraph);
  module.def("write_g2o", WriteGraph);
  module.def("solve_graph", SolveGraph);
  module.def("graph_marginals", Marginals);
  module.def("describe_graph", DescribeGraph);
}

}  // namespace piazzi::python
