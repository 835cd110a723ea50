#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/files/parallel_text.h"
#include "base/guard.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "problems/pose_graph/factors.h"
#include "problems/pose_graph/files/conventions.h"

namespace piazzi {
namespace internal {
namespace {

constexpr char kMeasurement[] = "a coordinate of the measurement";
constexpr char kInformation[] = "an entry of the information matrix";

// How a record of an edge differs from g2o's plain one.
enum class Dialect {
  kG2o,
  kWithOffset,
  kToro,
  kAngles,
  kCovariance,
  kLandmarkCovariance,
  kLandmark
};

struct OtherEdge {
  const char* tag;
  VertexKind kind;
  Dialect dialect;
};

constexpr OtherEdge kOtherEdges[] = {
    {"EDGE_SE2_POINTXY_OFFSET", VertexKind::kPoint2, Dialect::kWithOffset},
    {"EDGE2", VertexKind::kPose2, Dialect::kToro},
    {"EDGE3", VertexKind::kPose3, Dialect::kAngles},
    {"ODOMETRY", VertexKind::kPose2, Dialect::kCovariance},
    {"LANDMARK", VertexKind::kPoint2, Dialect::kLandmarkCovariance},
    {"LANDMARK2", VertexKind::kPoint2, Dialect::kLandmark}};

void ReadNumbers(TextScanner& text, const char* what, int count, double* numbers) {
  for (int i = 0; i < count; ++i) numbers[i] = text.Number(what);
}

std::array<double, 7> ReadValue(TextScanner& text, const char* what, const KindTraits& traits,
                                bool angles) {
  std::array<double, 7> value{};
  ReadNumbers(text, what, angles ? 6 : traits.value_size, value.data());
  if (angles) value = PoseFromAngles(value.data());
  if (!HasUsableRotation(traits.kind, value.data())) {
    text.Fail("a zero quaternion (or one too small or large to normalise) is not a rotation");
  }
  return value;
}

void ReadMeasurement(TextScanner& text, const KindTraits& traits, Dialect dialect,
                     PoseGraph::Edge& edge) {
  edge.measurement = ReadValue(text, kMeasurement, traits, dialect == Dialect::kAngles);
  double* information = edge.information.data();
  if ((dialect == Dialect::kToro || dialect == Dialect::kAngles) && !text.HasField()) {
    for (int row = 0, k = 0; row < traits.error_size; k += traits.error_size - row, ++row)
      information[k] = 1;
  } else {
    ReadNumbers(text, kInformation, traits.information_size(), information);
    if (dialect == Dialect::kToro) InformationFromToro(information);
  }
  if (dialect == Dialect::kAngles) InformationFromAngles(information);
  if ((dialect == Dialect::kCovariance || dialect == Dialect::kLandmarkCovariance) &&
      !InformationFromCovariance(traits.error_size, information)) {
    text.Fail("the covariance matrix is not positive definite");
  }
}

class GraphReader {
 public:
  // The numbers of plain edges are most of a file, and are left to the threads.
  GraphReader(const std::string& path, ThreadPool& threads)
      : path_(path), text_(path), lines_(path, threads, [this](TextScanner& text, int64_t index) {
          PoseGraph::Edge& edge = graph_.edges[index];
          ReadMeasurement(text, Traits(graph_.vertices[edge.to].kind), Dialect::kG2o, edge);
          text.EndLine();
        }) {}

  PoseGraph Read() && {
    lines_.Run([this] {
      while (text_.NextLine()) {
        ReadRecord(text_.Word("the tag"));
        text_.EndLine();
        if (std::max({graph_.vertices.size(), graph_.edges.size(), graph_.offsets.size()}) >
            size_t{INT32_MAX}) {
          text_.Fail("a graph has at most 2147483647 vertices, and as many edges");
        }
      }
    });
    NumberLandmarksApart();
    ApplyFixes();
    ApplyOffsets();
    if (graph_.vertices.empty()) {
      throw Failure(InvalidInput(path_ + ": the file is empty: it has no vertex and no edge"));
    }
    return std::move(graph_);
  }

 private:
  struct Mention {
    int32_t position;
    int64_t first_line;
  };
  using Mentions = std::unordered_map<int64_t, Mention>;

  void ReadRecord(std::string_view tag) {
    for (const KindTraits& traits : kKinds) {
      if (tag == traits.edge_tag) {
        return ReadEdge(traits,
                        traits.kind == VertexKind::kPoint3 ? Dialect::kWithOffset : Dialect::kG2o);
      }
      if (tag == traits.vertex_tag) return ReadVertex(traits, false);
    }
    for (const OtherEdge& edge : kOtherEdges) {
      if (tag == edge.tag) return ReadEdge(Traits(edge.kind), edge.dialect);
    }
    for (const FactorTraits& traits : kFactorTraits) {
      if (tag == traits.tag) return ReadFactor(traits);
    }
    if (tag == "VERTEX2") return ReadVertex(Traits(VertexKind::kPose2), false);
    if (tag == "VERTEX3") return ReadVertex(Traits(VertexKind::kPose3), true);
    if (tag == "PARAMS_SE2OFFSET") return ReadOffset(Traits(VertexKind::kPose2));
    if (tag == "PARAMS_SE3OFFSET") return ReadOffset(Traits(VertexKind::kPose3));
    if (tag == "FIX") return ReadFix();
    if (tag != "EQUIV") FailAtTag(tag);
    // TORO's note that two poses are of one place measures nothing.
    for (int k = 0; k < 2; ++k) text_.Integer("a vertex id");
  }

  [[noreturn]] void FailAtTag(std::string_view tag) const {
    std::string known;
    for (const KindTraits& traits : kKinds) {
      absl::StrAppend(&known, traits.vertex_tag, ", ", traits.edge_tag,
                      *traits.edge_tag != 0 ? ", " : "");
    }
    for (const FactorTraits& traits : kFactorTraits) absl::StrAppend(&known, traits.tag, ", ");
    for (const OtherEdge& edge : kOtherEdges) absl::StrAppend(&known, edge.tag, ", ");
    text_.Fail(absl::StrCat("unknown tag ", Quoted(tag), "; the known ones are ", known,
                            "VERTEX2, VERTEX3, PARAMS_SE2OFFSET, PARAMS_SE3OFFSET, EQUIV, FIX"));
  }

  void ReadVertex(const KindTraits& traits, bool angles) {
    const char* what = "a coordinate of the vertex";
    PoseGraph::Vertex& vertex = graph_.vertices[ReadId("the vertex id", traits.kind)];
    PoseGraph::Vertex read = vertex;
    if (traits.kind == VertexKind::kSim3) {
      LoadVertex(ReadSimilarity(what).data(), read);
      if (text_.HasField())
        ReadNumbers(text_, "a parameter of the camera", 4, graph_.intrinsics[vertex.id].data());
    } else {
      read.value = ReadValue(text_, what, traits, angles);
    }
    if (!vertex.has_value) {
      vertex = read;
      vertex.has_value = true;
      vertex.line = text_.line_number();
    } else if (read.value != vertex.value || read.scale != vertex.scale) {
      text_.Fail(absl::StrCat("vertex ", vertex.id, " is defined twice: line ", vertex.line,
                              " gave it another value"));
    }
  }

  void ReadEdge(const KindTraits& traits, Dialect dialect) {
    PoseGraph::Edge& edge = graph_.edges.emplace_back();
    edge.line = text_.line_number();
    edge.from = ReadId("the edge's first vertex id", traits.observer);
    edge.to =
        ReadSecondId(edge.from, traits.kind,
                     dialect == Dialect::kLandmark || dialect == Dialect::kLandmarkCovariance);
    if (dialect == Dialect::kWithOffset) edge.offset = ReadOffsetId(traits.observer);
    if (dialect != Dialect::kG2o) return ReadMeasurement(text_, traits, dialect, edge);
    lines_.Defer(text_, static_cast<int64_t>(graph_.edges.size()) - 1);
  }

  void ReadFactor(const FactorTraits& traits) {
    PoseGraph::Factor& factor = graph_.factors.emplace_back();
    const bool sigmas = traits.type == FactorType::kBearingRange;
    factor.type = traits.type;
    factor.line = text_.line_number();
    if (traits.from) factor.from = ReadId("the edge's first vertex id", *traits.from);
    factor.to = traits.from ? ReadSecondId(factor.from, traits.to, sigmas)
                            : ReadId("the vertex id", traits.to);
    if (traits.offsets == 2) factor.from_offset = ReadOffsetId(traits.to);
    if (traits.offsets > 0) factor.to_offset = ReadOffsetId(traits.to);
    factor.measurement.resize(traits.measurement_size);
    if (traits.to == VertexKind::kSim3) {
      std::copy_n(ReadSimilarity(kMeasurement).begin(), 8, factor.measurement.begin());
    } else if (traits.measurement_size == 7) {
      std::copy_n(ReadValue(text_, kMeasurement, Traits(traits.to), false).begin(), 7,
                  factor.measurement.begin());
    } else {
      ReadNumbers(text_, kMeasurement, traits.measurement_size, factor.measurement.data());
    }
    factor.information.resize(traits.rows * (traits.rows + 1) / 2);
    if (!sigmas)
      ReadNumbers(text_, kInformation, static_cast<int>(factor.information.size()),
                  factor.information.data());
    for (int k = 0; sigmas && k <= 2; k += 2) {
      const double sigma = text_.Number("a standard deviation");
      if (!(sigma > 0)) text_.Fail("a standard deviation must be above 0");
      factor.information[k] = 1 / (sigma * sigma);
    }
    if (traits.to == VertexKind::kSim3) SwapSimilarityRows(factor.information);
  }

  void ReadOffset(const KindTraits& traits) {
    PoseGraph::Offset& offset = graph_.offsets[ReadOffsetId(traits.kind)];
    const std::array<double, 7> value =
        ReadValue(text_, "a coordinate of the offset", traits, false);
    if (offset.line > 0 && value != offset.value) {
      text_.Fail(absl::StrCat("offset ", offset.id, " is defined twice: line ", offset.line,
                              " gave it another value"));
    }
    offset.value = value;
    offset.line = text_.line_number();
  }

  void ReadFix() {
    do {
      fixes_.emplace_back(text_.Integer("the id of the vertex to fix"), text_.line_number());
    } while (text_.HasField());
  }

  // Returns the vertex's position, and makes the vertex at its first mention.
  int32_t Enter(Mentions& mentions, int64_t id, VertexKind kind) {
    const auto [entry, is_new] = mentions.try_emplace(
        id, Mention{static_cast<int32_t>(graph_.vertices.size()), text_.line_number()});
    if (is_new) graph_.vertices.push_back({id, kind, {}, /*has_value=*/false});
    const auto [position, first_line] = entry->second;
    if (const VertexKind earlier = graph_.vertices[position].kind; earlier != kind) {
      text_.Fail(absl::StrCat("vertex ", id, " is a ", Traits(kind).vertex_tag, " here, but a ",
                              Traits(earlier).vertex_tag, " on line ", first_line));
    }
    return position;
  }

  int32_t ReadId(const char* what, VertexKind kind) {
    return Enter(kind == VertexKind::kPoint3 ? landmarks_ : mentions_, text_.Integer(what), kind);
  }

  // Some formats number their landmarks `apart` from the poses, and so may any file in space.
  int32_t ReadSecondId(int32_t first, VertexKind kind, bool apart) {
    const int64_t id = text_.Integer("the edge's second vertex id");
    const auto known = apart ? mentions_.find(id) : mentions_.end();
    if (known != mentions_.end() && graph_.vertices[known->second.position].kind == kind)
      apart = false;
    const int32_t second =
        Enter(apart || kind == VertexKind::kPoint3 ? landmarks_ : mentions_, id, kind);
    if (second == first) text_.Fail(absl::StrCat("the edge joins vertex ", id, " to itself"));
    return second;
  }

  int32_t ReadOffsetId(VertexKind kind) {
    const int64_t id = text_.Integer("the id of the offset");
    const auto [entry, is_new] = offsets_.try_emplace(
        {kind, id}, Mention{static_cast<int32_t>(graph_.offsets.size()), text_.line_number()});
    if (is_new) graph_.offsets.push_back({id, kind});
    return entry->second.position;
  }

  std::array<double, 8> ReadSimilarity(const char* what) {
    double logarithm[7];
    ReadNumbers(text_, what, 7, logarithm);
    return SimilarityFromFile(logarithm);
  }

  // If any landmark has the id of a pose, all of them move above the poses' ids.
  void NumberLandmarksApart() {
    const bool clash = std::any_of(landmarks_.begin(), landmarks_.end(), [&](const auto& entry) {
      return mentions_.count(entry.first) > 0;
    });
    constexpr int64_t kMaxId = int64_t{1} << 56;
    int64_t shift = clash ? 10 : 0;
    for (const PoseGraph::Vertex& vertex : graph_.vertices) {
      if (clash && (vertex.id < 0 || vertex.id > kMaxId)) {
        throw Failure(InvalidInput(
            absl::StrCat(path_, ": where landmarks and poses share ids, none may be ", vertex.id)));
      }
      while (clash && shift <= vertex.id) shift *= 10;
    }
    for (const auto& [id, mention] : landmarks_) {
      graph_.vertices[mention.position].id = id + shift;
      mentions_.emplace(id, mention);  // FIX means the pose, if there is one.
    }
  }

  void ApplyOffsets() {
    for (const auto& [key, mention] : offsets_) {
      if (graph_.offsets[mention.position].line > 0) continue;
      FailAtLine(path_, mention.first_line,
                 absl::StrCat("no PARAMS_SE", Traits(key.first).space, "OFFSET defines offset ",
                              key.second));
    }
    for (PoseGraph::Edge& edge : graph_.edges) {
      if (edge.offset >= 0) MoveSighting(graph_.offsets[edge.offset], /*back=*/false, edge);
    }
  }

  void ApplyFixes() {
    for (const auto& [id, line] : fixes_) {
      const auto entry = mentions_.find(id);
      if (entry == mentions_.end()) {
        FailAtLine(path_, line, absl::StrCat("FIX names vertex ", id, ", which does not exist"));
      }
      PoseGraph::Vertex& vertex = graph_.vertices[entry->second.position];
      vertex.fixed = true;
      vertex.fix_line = line;
    }
  }

  std::string path_;
  TextScanner text_;
  DeferredLines lines_;
  PoseGraph graph_;
  Mentions mentions_, landmarks_;
  std::map<std::pair<VertexKind, int64_t>, Mention> offsets_;
  std::vector<std::pair<int64_t, int64_t>> fixes_;  // Id and line.
};

}  // namespace
}  // namespace internal

Result<PoseGraph> ReadG2o(const std::string& path, Context context) {
  return internal::Guard([&]() -> Result<PoseGraph> {
    return internal::GraphReader(path, context.host().threads()).Read();
  });
}

}  // namespace piazzi
