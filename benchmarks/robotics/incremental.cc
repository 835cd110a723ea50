// Times incremental smoothing on one thread.
//
//   benchmark_incremental graph FILE     An update after each pose of a graph of poses
//   benchmark_incremental window COUNT   So many updates of a fixed-lag window
#include "piazzi/solver/incremental.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <deque>
#include <exception>
#include <random>
#include <string>

#include "base/guard.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "piazzi/problems/pose_graph/positioning.h"
#include "piazzi/problems/pose_graph/residuals.h"
#include "piazzi/problems/pose_graph/solve.h"
#include "piazzi/solver/marginalize.h"
#include "problems/pose_graph/graph_problem.h"

namespace piazzi::benchmarks {
namespace {

double ProcessorSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

void ReplayGraph(const std::string& path) {
  constexpr size_t kCovarianceEvery = 25;
  const PoseGraph graph = *ReadG2o(path);
  const std::vector<int32_t> rank = internal::RankVertices(graph);
  std::vector<std::vector<size_t>> arriving(rank.size());
  for (size_t i = 0; i < graph.edges.size(); ++i) {
    const auto [first, last] = std::minmax(rank[graph.edges[i].from], rank[graph.edges[i].to]);
    arriving[last].insert(last == first + 1 ? arriving[last].begin() : arriving[last].end(), i);
  }
  internal::Vertices vertices = internal::PlaceVertices(graph);
  internal::GraphProblem problem(graph, {}, internal::GraphProblem::Empty{});
  problem.SetValues(vertices);
  double total = 0, worst = 0, covariances = 0, count = 0;
  UpdateSummary sum;
  int full_solves = 0;
  for (size_t step = 1; step < arriving.size(); ++step) {
    const double start = ProcessorSeconds();
    const PoseGraph::Edge& odometry = graph.edges[arriving[step].at(0)];
    const auto [known, pose] = std::minmax(odometry.from, odometry.to,
                                           [&](int32_t a, int32_t b) { return rank[a] < rank[b]; });
    internal::LoadVertex(problem.values(known), vertices[known]);
    vertices[pose].has_value = false;
    internal::PlaceAcross(odometry, vertices);
    internal::StoreVertex(vertices[pose], problem.values(pose));
    for (const size_t edge : arriving[step]) problem.AddEdge(edge);
    const UpdateSummary summary = *Update(problem.problem());
    const double end = ProcessorSeconds();
    total += end - start;
    worst = std::max(worst, end - start);
    sum.iterations += summary.iterations;
    sum.linearized += summary.linearized;
    sum.factored += summary.factored;
    sum.moved += summary.moved;
    full_solves += summary.full_solve ? 1 : 0;
    if (step % kCovarianceEvery != 0) continue;
    internal::ThrowIfError(
        IncrementalCovariance(problem.problem(), problem.variable(pose)).status());
    covariances += ProcessorSeconds() - end;
    ++count;
  }
  const double cost = *problem.problem().Cost(), steps = static_cast<double>(arriving.size());
  PoseGraph solved = graph;
  Context context({/*threads=*/1});
  const double optimum = SolvePoseGraph(solved, {}, context)->final_cost;
  std::printf("total %.3f s, worst %.2f ms, covariance %.4f ms, cost %.4f%% above the optimum\n",
              total, 1e3 * worst, 1e3 * covariances / count, 100 * (cost / optimum - 1));
  std::printf(
      "an update has %.2f steps, linearises %.1f, factors %.1f and moves %.1f; %d full solves\n",
      sum.iterations / steps, static_cast<double>(sum.linearized) / steps,
      static_cast<double>(sum.factored) / steps, static_cast<double>(sum.moved) / steps,
      full_solves);
}

// A drive in circles, with odometry to the last two poses and a position fix at every tenth.
void SlideWindow(int64_t updates) {
  using Pose = SE2<double>;
  constexpr size_t kLag = 20;
  constexpr double kSigma = 0.02;
  struct Keyframe {
    std::array<double, 3> value;
    Variable<3> variable;
    Pose truth;
  };
  std::mt19937 random;
  std::normal_distribution<double> normal(0, kSigma);
  const double root[9] = {1 / kSigma, 0, 0, 0, 1 / kSigma, 0, 0, 0, 1 / kSigma};
  const Pose motion{{1, 0}, {0.01}};
  Problem problem;
  std::deque<Keyframe> window(1, {{}, {}, Pose::Identity()});
  window[0].variable = problem.AddVariable(window[0].value.data(), SE2Manifold{});
  problem.AddResidual(Prior<SE2>{}, {0, 0, 0}, window[0].variable);
  double start = ProcessorSeconds(), square = 0;
  const int64_t stretch = std::max<int64_t>(updates / 5, 1);
  for (int64_t update = 1; update <= updates; ++update) {
    const Keyframe& last = window.back();
    Keyframe& next = window.emplace_back(Keyframe{{}, {}, last.truth * motion});
    (Pose::Load(last.value.data()) * motion).Store(next.value.data());
    next.variable = problem.AddVariable(next.value.data(), SE2Manifold{});
    for (size_t back = 1; back <= std::min<size_t>(2, window.size() - 1); ++back) {
      const Keyframe& from = window[window.size() - 1 - back];
      std::array<double, 3> z{};
      (from.truth.Between(next.truth) * Pose{{normal(random), normal(random)}, {normal(random)}})
          .Store(z.data());
      internal::ThrowIfError(problem.SetSqrtInformation(
          problem.AddResidual(Between<SE2>{}, z, from.variable, next.variable), root));
    }
    const Vector<double, 2>& place = next.truth.translation;
    if (update % 10 == 0) {
      problem.AddResidual(Position<SE2>{kSigma},
                          {place[0] + normal(random), place[1] + normal(random)}, next.variable);
    }
    internal::ThrowIfError(Update(problem).status());
    square += std::pow(next.value[0] - place[0], 2) + std::pow(next.value[1] - place[1], 2);
    if (window.size() > kLag) {
      internal::ThrowIfError(Marginalize(problem, window.front().variable).status());
      window.pop_front();
    }
    if (update % stretch != 0) continue;
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    const auto each = static_cast<double>(stretch);
    std::printf("%9ld updates: %.1f us each, %ld KiB at most, RMS error %.3f\n", update,
                1e6 * (ProcessorSeconds() - start) / each, usage.ru_maxrss,
                std::sqrt(square / each));
    start = ProcessorSeconds();
    square = 0;
  }
}

}  // namespace
}  // namespace piazzi::benchmarks

int main(int count, char** words) try {
  const std::string task = count == 3 ? words[1] : "";
  if (task == "graph") {
    piazzi::benchmarks::ReplayGraph(words[2]);
  } else if (task == "window") {
    piazzi::benchmarks::SlideWindow(std::stoll(words[2]));
  } else {
    std::fputs("usage: benchmark_incremental graph FILE | window COUNT\n", stderr);
    return 2;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
