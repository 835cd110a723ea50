// Piazzi beside Ceres on one thread. A time is the least of several runs, each from arrays in
// memory to within 0.01% of the solver's own final cost, with building the problem.
#include <absl/strings/str_format.h>

#include <cstdio>
#include <string>

#include "benchmarks/robotics/tasks.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "piazzi/problems/pose_graph/solve.h"
#include "tests/support/false_closures.h"

namespace piazzi::benchmarks {
namespace {

constexpr char kUsage[] =
    "usage: benchmark_robotics graph FILE [START.g2o]   also saves the first guess, for others\n"
    "       benchmark_robotics window FOLDER\n"
    "       benchmark_robotics pose\n"
    "       benchmark_robotics outliers FILE\n";

constexpr double kCloseEnough = 1.0001;

struct Timing {
  double seconds = HUGE_VAL, cost = HUGE_VAL;
  int iterations = 0;
  std::string settings;
};

Timing Time(const Contender& contender, double seconds_to_beat) {
  constexpr double kSecondsOfRuns = 0.3;
  const Outcome whole = contender.run(100);
  Timing timing{HUGE_VAL, whole.costs.back(), 0, contender.settings};
  while (whole.costs[timing.iterations] > kCloseEnough * timing.cost) ++timing.iterations;
  double spent = 0;
  for (int run = 0; run < 3 || spent < kSecondsOfRuns; ++run) {
    const double seconds = contender.run(timing.iterations).seconds;
    spent += seconds;
    timing.seconds = std::min(timing.seconds, seconds);
    if (run > 0 && spent > kSecondsOfRuns / 10 && timing.seconds > 1.5 * seconds_to_beat) break;
  }
  return timing;
}

// The fastest of the settings that reach the lowest cost.
Timing Best(const char* solver, const Contenders& contenders) {
  Timing best;
  for (const Contender& contender : contenders) {
    const Timing timing = Time(contender, best.seconds);
    const bool lower = timing.cost * kCloseEnough < best.cost;
    if (lower || (timing.cost <= best.cost * kCloseEnough && timing.seconds < best.seconds)) {
      best = timing;
    }
  }
  absl::PrintF("%-7s %10.4f ms %3d iterations, final cost %.8g (%s)\n", solver, 1e3 * best.seconds,
               best.iterations, best.cost, best.settings);
  std::fflush(stdout);
  return best;
}

template <typename Task>
void Compare(const Task& task) {
  const Timing ours = Best("Piazzi", WithPiazzi(task));
  absl::PrintF("ratio   %10.1f\n", Best("Ceres", WithCeres(task)).seconds / ours.seconds);
}

// From the first guess that the default options end up taking.
void CompareOnGraph(const std::string& path, const std::string& start_path) {
  PoseGraph graph = *ReadG2o(path), solved = graph;
  if (SolvePoseGraph(solved)->start == Start::kChordal) {
    Context context;
    internal::ThrowIfError(InitializePoseGraph(graph, context));
  }
  if (!start_path.empty()) internal::ThrowIfError(WriteG2o(graph, start_path));
  Compare(graph);
}

void RejectOutliers(const std::string& path) {
  const PoseGraph clean = *ReadG2o(path);
  Context context({/*threads=*/1});
  PoseGraph solved = clean;
  const double optimum = SolvePoseGraph(solved, {}, context)->final_cost;
  const size_t closures = clean.edges.size() + 1 - clean.vertices.size();
  for (uint32_t seed = 1; seed <= 5; ++seed) {
    PoseGraph graph = clean;
    testing::AddFalseClosures(graph, closures / 10, seed);
    PoseGraphOptions options;
    options.reject_outliers = true;
    const PoseGraphSummary summary = *SolvePoseGraph(graph, options, context);
    size_t mistaken = 0;
    for (const size_t edge : summary.rejected) mistaken += edge < clean.edges.size() ? 1 : 0;
    graph.edges.resize(clean.edges.size());
    const double cost = SolvePoseGraph(graph, {}, context)->initial_cost;
    absl::PrintF("seed %d: rejected %d of %d false and %d true edges in %.2f s; cost %+.4f%%\n",
                 seed, summary.rejected.size() - mistaken, closures / 10, mistaken,
                 summary.total_seconds, 100 * (cost / optimum - 1));
  }
}

Status Run(const std::string& task, const std::string& path, const std::string& second_path) {
  if (task == "graph" && !path.empty()) {
    CompareOnGraph(path, second_path);
  } else if (task == "window" && !path.empty()) {
    Compare(ReadStereoWindow(path, 10));
  } else if (task == "pose") {
    Compare(MakePoseFit(100));
  } else if (task == "outliers" && !path.empty()) {
    RejectOutliers(path);
  } else {
    return InvalidInput(kUsage);
  }
  return {};
}

}  // namespace
}  // namespace piazzi::benchmarks

int main(int argc, char** argv) {
  const auto argument = [&](int i) { return i < argc ? argv[i] : ""; };
  const piazzi::Status status = piazzi::internal::Guard(
      [&] { return piazzi::benchmarks::Run(argument(1), argument(2), argument(3)); });
  if (!status.ok()) absl::FPrintF(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 2;
}
