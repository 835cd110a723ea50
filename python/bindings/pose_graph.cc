// A graph is two parts: the poses with the edges between them, and the landmarks with their
// sightings. Each part is (values, ids, fixed, ends, measurements, information). That of the poses
// then has the other factors. In Python, the factors between similarities are the edges.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "piazzi/problems/pose_graph/g2o.h"
#include "problems/pose_graph/factors.h"
#include "problems/pose_graph/graph_marginals.h"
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
  constexpr int kSize = internal::Traits(kKind).variable_size();
  constexpr bool kPoints = internal::Traits(kKind).is_point();
  constexpr int kRows = internal::Traits(kKind).error_size;
  const Borrowed<const double> values(part[0]), measurements(part[4]), information(part[5]);
  const Borrowed<const int64_t> ids(part[1]);
  const Borrowed<const int32_t> fixed(part[2]), ends(part[3]);
  const auto first = static_cast<int32_t>(graph.vertices.size());
  const int64_t count = values.shape(0), poses = kPoints ? first : count;
  const double* value = values.span().data();
  graph.vertices.resize(first + count, {0, kKind});
  PoseGraph::Vertex* vertex = graph.vertices.data() + first;
  for (const int64_t id : ids.span()) {
    vertex->id = id;
    vertex->has_value = !std::all_of(value, value + kSize, [](double x) { return std::isnan(x); });
    if (vertex->has_value)
      std::memcpy(vertex->value.data(), value, std::min(kSize, 7) * sizeof(double));
    if (vertex->has_value && kKind == Kind::kSim3) vertex->scale = value[7];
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
  // Copying a blank beats zeroing each.
  if (kKind != Kind::kSim3) graph.edges.resize(first_edge + pairs.size() / 2, {});
  for (int64_t i = 0; i < pairs.size() / 2; ++i) {
    const int32_t from = pairs[2 * i], to = pairs[2 * i + 1];
    if (from < 0 || from >= poses || to < 0 || to >= count) {
      throw Failure(InvalidInput("an edge has an index that is out of range"));
    }
    const double* z = measured + i * kSize;
    double* triangle = nullptr;
    if constexpr (kKind == Kind::kSim3) {
      graph.factors.push_back({internal::FactorType::kRelative, from, to, {z, z + kSize}});
      graph.factors.back().information.resize(internal::Traits(kKind).information_size());
      triangle = graph.factors.back().information.data();
    } else {
      PoseGraph::Edge& edge = graph.edges[first_edge + i];
      edge.from = from;
      edge.to = first + to;
      std::memcpy(edge.measurement.data(), z, kSize * sizeof(double));
      triangle = edge.information.data();
    }
    if (!PackSymmetric<kRows>(matrices + i * kRows * kRows, triangle)) {
      const char* name = kPoints ? "sighting_information[" : "information[";
      throw Failure(InvalidInput(name + std::to_string(i) + "] must be symmetric and finite"));
    }
  }
}

// Each is (type, ids, measurement, packed information, offsets), with an offset or None for each
// id.
void AddFactors(nb::handle factors, PoseGraph& graph) {
  std::unordered_map<int64_t, int32_t> positions;
  for (size_t v = 0; v < graph.vertices.size(); ++v)
    positions[graph.vertices[v].id] = static_cast<int32_t>(v);
  for (const nb::handle given : factors) {
    PoseGraph::Factor& factor = graph.factors.emplace_back();
    factor.type = static_cast<internal::FactorType>(nb::cast<int>(given[0]));
    factor.measurement = Borrowed<const double>(given[2]).ToVector();
    factor.information = Borrowed<const double>(given[3]).ToVector();
    const size_t ends = nb::len(nb::object(given[1]));
    for (size_t end = 0; end < ends; ++end) {
      const auto id = nb::cast<int64_t>(given[1][end]);
      if (positions.count(id) == 0)
        throw Failure(
            InvalidInput("a factor names vertex " + std::to_string(id) + ", which does not exist"));
      const bool last = end + 1 == ends;
      (last ? factor.to : factor.from) = positions[id];
      const std::vector<double> pose = Borrowed<const double>(given[4][end]).ToVector();
      if (pose.empty()) continue;
      const auto offset = static_cast<int32_t>(graph.offsets.size());
      (last ? factor.to_offset : factor.from_offset) = offset;
      graph.offsets.push_back({offset, pose.size() == 3 ? Kind::kPose2 : Kind::kPose3});
      std::copy(pose.begin(), pose.end(), graph.offsets.back().value.begin());
    }
  }
}

nb::list FactorsOf(const PoseGraph& graph) {
  nb::list factors;
  for (const PoseGraph::Factor& factor : graph.factors) {
    const internal::KindTraits& traits = internal::Traits(graph.vertices[factor.to].kind);
    if (traits.kind == Kind::kSim3) continue;
    nb::list ids, offsets;
    for (const auto& [vertex, offset] :
         {std::pair(factor.from, factor.from_offset), std::pair(factor.to, factor.to_offset)}) {
      if (vertex < 0) continue;
      ids.append(graph.vertices[vertex].id);
      offsets.append(offset < 0
                         ? nb::none()
                         : CopyToNumpy({graph.offsets[offset].value.data(), traits.value_size}));
    }
    factors.append(nb::make_tuple(static_cast<int>(factor.type), ids, ToNumpy(factor.measurement),
                                  ToNumpy(factor.information), offsets));
  }
  return factors;
}

PoseGraph ToGraph(nb::handle parts) {
  PoseGraph graph;
  const int64_t size = Borrowed<const double>(parts[0][0]).shape(1);
  (size == 3   ? AddPart<Kind::kPose2>
   : size == 7 ? AddPart<Kind::kPose3>
               : AddPart<Kind::kSim3>)(parts[0], graph);
  if (nb::len(parts) > 1)
    (size == 3 ? AddPart<Kind::kPoint2> : AddPart<Kind::kPoint3>)(parts[1], graph);
  if (nb::len(nb::object(parts[0][6])) > 0) AddFactors(parts[0][6], graph);
  return graph;
}

// Python numbers the factors after the edges.
void ListRejected(const PoseGraph& graph, Span<const int64_t> rejected, PoseGraphSummary& summary) {
  const auto edges = static_cast<int64_t>(graph.edges.size());
  for (const int64_t i : rejected)
    i < edges ? summary.rejected.push_back(i) : summary.rejected_factors.push_back(i - edges);
}

nb::tuple PartOf(const PoseGraph& graph, Kind kind) {
  const internal::KindTraits& traits = internal::Traits(kind);
  const int size = traits.variable_size();
  std::vector<double> values;
  std::vector<int64_t> ids;
  std::vector<int32_t> fixed, ends, index_of;
  int32_t counts[internal::kKindCount] = {};
  for (const PoseGraph::Vertex& vertex : graph.vertices) {
    index_of.push_back(counts[static_cast<int>(vertex.kind)]++);
    if (vertex.kind != kind) continue;
    ids.push_back(vertex.id);
    values.resize(values.size() + size, NAN);
    if (vertex.has_value) internal::StoreVertex(vertex, &values[values.size() - size]);
    if (vertex.fixed) fixed.push_back(index_of.back());
  }
  std::vector<double> measurements, information;
  const auto add = [&](const auto& edge) {
    if (graph.vertices[edge.to].kind != kind) return;
    ends.insert(ends.end(), {index_of[edge.from], index_of[edge.to]});
    measurements.insert(measurements.end(), edge.measurement.begin(),
                        edge.measurement.begin() + size);
    const int rows = traits.error_size;
    for (int entry = 0; entry < rows * rows; ++entry) {
      const auto [row, column] = std::minmax({entry / rows, entry % rows});
      information.push_back(edge.information[row * (2 * rows - row - 1) / 2 + column]);
    }
  };
  std::for_each(graph.edges.begin(), graph.edges.end(), add);
  if (kind == Kind::kSim3) std::for_each(graph.factors.begin(), graph.factors.end(), add);
  return nb::make_tuple(ToNumpy(std::move(values)), ToNumpy(std::move(ids)),
                        ToNumpy(std::move(fixed)), ToNumpy(std::move(ends)),
                        ToNumpy(std::move(measurements)), ToNumpy(std::move(information)));
}

// Returns the size of a pose, the two parts and the factors.
nb::tuple ReadGraph(nb::handle path) {
  const std::string name = ToBytes(path);
  PoseGraph graph;
  WithoutGil([&] { graph = *ReadG2o(name); });
  const Kind pose = internal::Traits(graph.vertices[0].kind).observer;
  for (const PoseGraph::Vertex& vertex : graph.vertices) {
    if (internal::Traits(vertex.kind).observer == pose) continue;
    throw Failure(InvalidInput(name + ": a PoseGraph is planar, in space or of similarities, but "
                                      "this file has two of these kinds"));
  }
  return nb::make_tuple(internal::Traits(pose).variable_size(), PartOf(graph, pose),
                        PartOf(graph, pose == Kind::kPose2 ? Kind::kPoint2 : Kind::kPoint3),
                        FactorsOf(graph));
}

void WriteGraph(nb::handle parts, nb::handle path) {
  const PoseGraph graph = ToGraph(parts);
  const std::string name = ToBytes(path);
  WithoutGil([&] { internal::ThrowIfError(WriteG2o(graph, name)); });
}

// Writes the poses and any landmarks to `solved`. Returns the rejected edges, the times of the
// updates and the summary.
nb::tuple SolveGraph(nb::handle parts, nb::list solved, nb::dict given, nb::handle watcher) {
  Keywords keywords(given);
  PoseGraphOptions options;
  ReadOptions(keywords, options);
  options.loss = ReadLoss(keywords);
  keywords.Read("start", options.start);
  keywords.Read("reject_outliers", options.reject_outliers);
  keywords.Read("incremental", options.incremental);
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
      vertex->has_value ? internal::StoreVertex(*vertex, row) : std::fill(row, row + size, NAN);
    }
  }
  nb::list rejected;
  for (const int64_t edge : summary.rejected) rejected.append(edge);
  for (const int64_t factor : summary.rejected_factors)
    rejected.append(graph.edges.size() + factor);
  return nb::make_tuple(rejected, ToNumpy(summary.update_seconds), ToPython(summary));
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
  PoseGraphSummary summary{ToSummary(fields), Start::kGiven, {}};
  ListRejected(result, Borrowed<const int64_t>(rejected), summary);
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
