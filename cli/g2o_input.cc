// Pose graphs in g2o files.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "base/files/file.h"
#include "base/guard.h"
#include "base/ranks.h"
#include "cli/input_kind.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "piazzi/problems/pose_graph/solve.h"
#include "problems/pose_graph/names.h"
#include "report/graph.h"

namespace piazzi::cli {
namespace {

std::string Count(const PoseGraph& graph) {
  const auto count = [&graph](PoseGraph::Kind kind) {
    return std::count_if(graph.vertices.begin(), graph.vertices.end(),
                         [kind](const PoseGraph::Vertex& vertex) { return vertex.kind == kind; });
  };
  std::string text;
  for (const auto& [kind, name] : {std::pair{PoseGraph::Kind::kPose2, " planar poses, "},
                                   std::pair{PoseGraph::Kind::kPose3, " poses in space, "},
                                   std::pair{PoseGraph::Kind::kSim3, " similarities, "},
                                   std::pair{PoseGraph::Kind::kPoint2, " landmarks, "},
                                   std::pair{PoseGraph::Kind::kPoint3, " landmarks in space, "}}) {
    if (count(kind) > 0) absl::StrAppend(&text, count(kind), name);
  }
  return absl::StrCat(text, graph.edges.size() + graph.factors.size(), " edges");
}

// In a file that defines some vertices, one that it leaves out may be a slip.
void WarnOfMissingVertices(const PoseGraph& graph, Job& job) {
  const auto missing = [](const PoseGraph::Vertex& vertex) { return !vertex.has_value; };
  const size_t count = std::count_if(graph.vertices.begin(), graph.vertices.end(), missing);
  if (count == 0 || count == graph.vertices.size()) return;
  job.Warn(absl::StrCat("vertices that no line defines are placed from their edges: ", count,
                        ", of which the first is vertex ",
                        std::find_if(graph.vertices.begin(), graph.vertices.end(), missing)->id));
}

void ReportRejected(const PoseGraph& graph, const PoseGraphSummary& summary, Job& job) {
  std::vector<PoseGraph::Edge> rejected;
  for (const int64_t edge : summary.rejected) rejected.push_back(graph.edges[edge]);
  for (const int64_t index : summary.rejected_factors) {
    const PoseGraph::Factor& factor = graph.factors[index];
    rejected.push_back({factor.from, factor.to, {}, {}, factor.line});
  }
  constexpr size_t kListed = 8;
  std::vector<std::string> lines;
  job.report().SetArray("/rejected_edges");
  for (size_t i = 0; i < rejected.size(); ++i) {
    const PoseGraph::Edge& edge = rejected[i];
    const std::string at = absl::StrCat("/rejected_edges/", i);
    job.report().Set(at + "/from", graph.vertices[edge.from].id);
    job.report().Set(at + "/to", graph.vertices[edge.to].id);
    job.report().Set(at + "/line", edge.line);
    if (i < kListed) lines.push_back(absl::StrCat(edge.line));
  }
  if (rejected.size() > kListed) lines.emplace_back("... (--report lists them all)");
  job.Note("Rejected",
           absl::StrCat(rejected.size(), " of ", graph.edges.size() + graph.factors.size(),
                        " edges", lines.empty() ? "" : "; lines ", absl::StrJoin(lines, ", ")));
}

void ReportUpdates(std::vector<double> seconds, Job& job) {
  job.report().SetArray("/update_seconds");
  for (size_t i = 0; i < seconds.size(); ++i)
    job.report().Set(absl::StrCat("/update_seconds/", i), seconds[i]);
  if (seconds.empty()) return;
  std::sort(seconds.begin(), seconds.end());
  job.Note("Updates",
           absl::StrFormat("%d in %.3g s; median %.3g ms, 99%% within %.3g ms, worst %.3g ms",
                           seconds.size(), std::accumulate(seconds.begin(), seconds.end(), 0.0),
                           1e3 * seconds[seconds.size() / 2],
                           1e3 * seconds[seconds.size() * 99 / 100], 1e3 * seconds.back()));
}

class G2o final : public InputKind {
 public:
  std::string name() const override { return "g2o file"; }

  // By its name, or else by its first word.
  bool Accepts(const std::string& path) const override {
    const std::string plain(internal::WithoutCompressionSuffix(path));
    if (absl::EndsWithIgnoreCase(plain, ".g2o")) return true;
    const std::string tag = FirstWord(path);
    const auto starts = {"VERTEX", "EDGE", "PARAMS_SE", "ODOMETRY", "LANDMARK"};
    return tag == "FIX" || tag == "BR" ||
           std::any_of(starts.begin(), starts.end(),
                       [&](const char* start) { return absl::StartsWith(tag, start); });
  }

  std::vector<Flag> Flags() override {
    return {EnumFlag("--start", options_.start,
                     "The first guess; auto solves from both and keeps the lower result"),
            SwitchFlag("--incremental", options_.incremental,
                       "Replay the graph pose by pose, and time each update"),
            SwitchFlag("--reject-outliers", options_.reject_outliers,
                       "Find false loop closures, and solve without them"),
            NumberFlag("--inlier-probability", "P", options_.inlier_probability,
                       "How sure --reject-outliers should be to keep the true edges", 0, 1)};
  }

  // From the file's size, with the lengths of lines and the share of loop closures that are usual.
  internal::ProblemShape GuessShape(const Settings& settings) const override {
    const std::string tag = FirstWord(settings.input);
    if (tag.empty()) return {};
    const bool planar = tag.find('3') == std::string::npos;
    const int64_t width = planar ? 3 : 6, edge_bytes = planar ? 120 : 300;
    std::error_code error;
    const auto bytes = static_cast<int64_t>(std::filesystem::file_size(settings.input, error));
    internal::ProblemShape shape;
    shape.residuals = shape.gpu_residuals = error ? 0 : bytes / edge_bytes;
    shape.blocks = shape.residuals / 2;
    shape.values = shape.columns = width * shape.blocks;
    shape.diagonal_entries = width * shape.columns;
    shape.rows = width * shape.residuals;
    shape.cells = shape.indices = 2 * shape.residuals;
    shape.jacobian_entries = 2 * width * shape.rows;
    shape.max_slots = 2;
    return shape;
  }

  void Solve(Job& job) override {
    const Settings& settings = job.settings();
    if (const internal::Ranks ranks(job.context()); ranks.size() > 1) {
      if (!ranks.first()) return;
      job.Warn("a pose graph has no points to divide, so the first rank solves it alone");
      ContextOptions alone = settings.context;
      alone.threads = job.context().threads();
      alone.communicator = nullptr;
      job.context() = Context(alone);
    }
    if (!settings.output.empty()) internal::CheckWritable(settings.output);
    PoseGraph graph = *ReadG2o(settings.input, job.context());
    job.Begin(Count(graph));
    WarnOfMissingVertices(graph, job);
    if (!options_.reject_outliers && settings.loss.kind == LossKind::kSquared &&
        options_.inlier_probability != kDefaultInlierProbability) {
      job.Warn("--inlier-probability has no effect without --reject-outliers");
    }
    if (job.page()) report::AddGraphBefore(graph, *job.page());

    PoseGraphOptions options = options_;
    static_cast<Options&>(options) = job.options();
    options.loss = settings.loss;
    const PoseGraphSummary summary = *SolvePoseGraph(graph, options, job.context());
    if (!settings.output.empty())
      internal::ThrowIfError(WriteG2o(graph, settings.output, job.context()));

    const bool chordal = summary.start == Start::kChordal;
    if (options.incremental) {
      ReportUpdates(summary.update_seconds, job);
    } else {
      job.Note("Start", chordal ? "chordal initialisation" : "the file");
      job.report().Set("/start", internal::NameOf(summary.start));
    }
    if (options.reject_outliers) ReportRejected(graph, summary, job);
    if (job.page()) AddGraphAfter(graph, summary, *job.page());
    job.Finish(summary);
  }

  std::string Describe(const std::string& path) const override {
    return Count(*ReadG2o(path)) + "\n";
  }

 private:
  PoseGraphOptions options_;
};

}  // namespace

std::unique_ptr<InputKind> G2oInput() { return std::make_unique<G2o>(); }

}  // namespace piazzi::cli
