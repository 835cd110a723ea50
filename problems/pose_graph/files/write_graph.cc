#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <tuple>

#include "base/files/parallel_text.h"
#include "base/guard.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "problems/pose_graph/factors.h"
#include "problems/pose_graph/files/conventions.h"

namespace piazzi {
namespace internal {
namespace {

enum class RecordType { kOffset, kVertex, kFix, kEdge, kFactor };

struct Record {
  int64_t line;
  RecordType type;
  int64_t rank;  // Among those of one line and type.
  size_t position;
};

std::vector<Record> RecordsInOrder(const PoseGraph& graph) {
  constexpr int64_t kLast = std::numeric_limits<int64_t>::max();
  std::vector<Record> records;
  for (size_t i = 0; i < graph.vertices.size(); ++i) {
    const PoseGraph::Vertex& vertex = graph.vertices[i];
    if (vertex.has_value) records.push_back({vertex.line, RecordType::kVertex, vertex.id, i});
    if (vertex.fixed) {
      records.push_back(
          {vertex.fix_line > 0 ? vertex.fix_line : vertex.line, RecordType::kFix, vertex.id, i});
    }
  }
  for (size_t i = 0; i < graph.edges.size(); ++i) {
    const int64_t line = graph.edges[i].line;
    records.push_back({line > 0 ? line : kLast, RecordType::kEdge, static_cast<int64_t>(i), i});
  }
  for (size_t i = 0; i < graph.factors.size(); ++i) {
    const int64_t line = graph.factors[i].line;
    records.push_back({line > 0 ? line : kLast, RecordType::kFactor, static_cast<int64_t>(i), i});
  }
  for (size_t i = 0; i < graph.offsets.size(); ++i) {
    records.push_back({graph.offsets[i].line, RecordType::kOffset, static_cast<int64_t>(i), i});
  }
  std::sort(records.begin(), records.end(), [](const Record& a, const Record& b) {
    return std::tie(a.line, a.type, a.rank) < std::tie(b.line, b.type, b.rank);
  });
  return records;
}

class GraphWriter {
 public:
  GraphWriter(const PoseGraph& graph, const std::string& path) : graph_(graph), file_(path) {
    for (const PoseGraph::Offset& offset : graph.offsets) {
      if (offset_ids_.emplace(offset.kind, offset.id).second) continue;
      throw Failure(InvalidInput(absl::StrCat("two offsets have the id ", offset.id)));
    }
  }

  void Write(ThreadPool& threads) {
    constexpr int64_t kGrain = 1024;
    // OffsetId depends on the order of its calls, which only these records make.
    const bool in_order =
        !graph_.factors.empty() ||
        std::any_of(graph_.vertices.begin(), graph_.vertices.end(),
                    [](const auto& vertex) { return vertex.kind == VertexKind::kPoint3; });
    const std::unique_ptr<ThreadPool> alone = MakeThreadPool(1);
    const std::vector<Record> records = RecordsInOrder(graph_);
    WriteInOrder(static_cast<int64_t>(records.size()), kGrain, in_order ? *alone : threads, file_,
                 [&](Range run, std::string& text) {
                   for (int64_t i = run.begin; i < run.end; ++i) WriteRecord(text, records[i]);
                 });
    file_.Commit();
  }

 private:
  void WriteRecord(std::string& text, const Record& record) {
    const auto& [line, type, rank, position] = record;
    if (type == RecordType::kOffset) WriteOffset(text, graph_.offsets[position]);
    if (type == RecordType::kVertex) WriteVertex(text, graph_.vertices[position]);
    if (type == RecordType::kFix)
      WriteLine(text, absl::StrCat("FIX ", graph_.vertices[position].id, " "), {}, {});
    if (type == RecordType::kEdge) WriteEdge(text, graph_.edges[position]);
    if (type == RecordType::kFactor) WriteFactor(text, graph_.factors[position]);
  }

  static void WriteLine(std::string& text, const std::string& head, Span<const double> first,
                        Span<const double> second) {
    text += head;
    for (const double number : first) AppendNumber(text, number);
    for (const double number : second) AppendNumber(text, number);
    text.back() = '\n';
  }

  static void WriteOffset(std::string& text, const PoseGraph::Offset& offset) {
    const KindTraits& traits = Traits(offset.kind);
    WriteLine(text, absl::StrCat("PARAMS_SE", traits.space, "OFFSET ", offset.id, " "),
              {offset.value.data(), traits.value_size}, {});
  }

  // Where a record has to name an offset and has none, it writes one that is the identity.
  std::string OffsetId(std::string& text, int32_t offset, VertexKind kind) {
    if (offset >= 0) return absl::StrCat(graph_.offsets[offset].id, " ");
    int64_t& id = identities_[Traits(kind).space - 2];
    if (id < 0) {
      for (id = 0; offset_ids_.count({VertexKind::kPose2, id}) +
                       offset_ids_.count({VertexKind::kPose3, id}) >
                   0;)
        ++id;
      offset_ids_.emplace(kind, id);
      WriteOffset(text, {id, kind, Origin(kind)});
    }
    return absl::StrCat(id, " ");
  }

  void WriteVertex(std::string& text, const PoseGraph::Vertex& vertex) {
    const KindTraits& traits = Traits(vertex.kind);
    const std::string head = absl::StrCat(traits.vertex_tag, " ", vertex.id, " ");
    if (vertex.kind != VertexKind::kSim3)
      return WriteLine(text, head, {vertex.value.data(), traits.value_size}, {});
    double similarity[8];
    StoreVertex(vertex, similarity);
    const std::array<double, 7> logarithm = SimilarityToFile(similarity);
    const auto known = graph_.intrinsics.find(vertex.id);
    const auto camera =
        known != graph_.intrinsics.end() ? known->second : std::array<double, 4>{1, 1, 0, 0};
    WriteLine(text, head, logarithm, camera);
  }

  void WriteEdge(std::string& text, PoseGraph::Edge edge) {
    const PoseGraph::Vertex &from = graph_.vertices[edge.from], &to = graph_.vertices[edge.to];
    const KindTraits& traits = Traits(to.kind);
    const bool planar_offset = to.kind == VertexKind::kPoint2 && edge.offset >= 0;
    std::string head = absl::StrCat(planar_offset ? "EDGE_SE2_POINTXY_OFFSET" : traits.edge_tag,
                                    " ", from.id, " ", to.id, " ");
    if (planar_offset || to.kind == VertexKind::kPoint3)
      head += OffsetId(text, edge.offset, from.kind);
    if (edge.offset >= 0) MoveSighting(graph_.offsets[edge.offset], /*back=*/true, edge);
    WriteLine(text, head, {edge.measurement.data(), traits.value_size},
              {edge.information.data(), traits.information_size()});
  }

  void WriteFactor(std::string& text, const PoseGraph::Factor& factor) {
    const FactorTraits& traits = *TraitsOf(graph_, factor);
    std::string head = absl::StrCat(traits.tag, " ");
    if (traits.from) absl::StrAppend(&head, graph_.vertices[factor.from].id, " ");
    absl::StrAppend(&head, graph_.vertices[factor.to].id, " ");
    if (traits.offsets == 2) head += OffsetId(text, factor.from_offset, traits.to);
    if (traits.offsets > 0) head += OffsetId(text, factor.to_offset, traits.to);
    std::vector<double> measurement = factor.measurement, weights = factor.information;
    if (traits.to == VertexKind::kSim3) {
      const std::array<double, 7> logarithm = SimilarityToFile(measurement.data());
      measurement.assign(logarithm.begin(), logarithm.end());
      SwapSimilarityRows(weights);
    } else if (factor.type == FactorType::kBearingRange) {
      if (weights[1] != 0 || !(weights[0] > 0 && weights[2] > 0)) {
        throw Failure(InvalidInput(Describe(graph_, factor) +
                                   " can be written only with positive, diagonal information"));
      }
      weights = {1 / std::sqrt(weights[0]), 1 / std::sqrt(weights[2])};
    }
    WriteLine(text, head, measurement, weights);
  }

  const PoseGraph& graph_;
  OutputFile file_;
  std::set<std::pair<VertexKind, int64_t>> offset_ids_;
  int64_t identities_[2] = {-1, -1};  // Their ids, in the plane and in space.
};

void CheckIdsDiffer(const PoseGraph& graph) {
  std::vector<int64_t> ids;
  ids.reserve(graph.vertices.size());
  for (const PoseGraph::Vertex& vertex : graph.vertices) ids.push_back(vertex.id);
  std::sort(ids.begin(), ids.end());
  if (const auto twin = std::adjacent_find(ids.begin(), ids.end()); twin != ids.end()) {
    throw Failure(InvalidInput(absl::StrCat("two vertices have the id ", *twin)));
  }
}

}  // namespace
}  // namespace internal

Status WriteG2o(const PoseGraph& graph, const std::string& path, Context context) {
  return internal::Guard([&]() -> Status {
    internal::CheckGraph(graph);
    internal::CheckIdsDiffer(graph);
    internal::GraphWriter(graph, path).Write(context.host().threads());
    return {};
  });
}

}  // namespace piazzi
