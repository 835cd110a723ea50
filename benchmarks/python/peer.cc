// The C++ side of overhead.py. It reads a BAL or g2o file and then, for each line of its input,
// solves from the file's start and prints the seconds of the call, the summary's, and the cost.
//
//   benchmark_python_peer bal|g2o FILE cpu|gpu
#include <cstdio>
#include <iostream>
#include <string>

#include "piazzi/base/internal/stopwatch.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "piazzi/problems/pose_graph/solve.h"

namespace {

template <typename Input, typename Solve>
void Serve(const Input& start, const Solve& solve) {
  for (std::string line; std::getline(std::cin, line);) {
    Input input = start;
    const piazzi::internal::Stopwatch clock;
    const auto summary = solve(input);
    std::printf("%.9f %.9f %.17g\n", clock.seconds(), summary->total_seconds, summary->final_cost);
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: benchmark_python_peer bal|g2o FILE cpu|gpu\n", stderr);
    return 2;
  }
  piazzi::Context context;
  const auto device = std::string(argv[3]) == "gpu" ? piazzi::Device::kGpu : piazzi::Device::kCpu;
  if (std::string(argv[1]) == "bal") {
    piazzi::Options options;
    options.device = device;
    options.function_tolerance = 1e-4;
    Serve(*piazzi::ReadBal(argv[2]), [&](auto& scene) { return Solve(scene, options, context); });
  } else {
    piazzi::PoseGraphOptions options;
    options.device = device;
    options.function_tolerance = 1e-4;
    Serve(*piazzi::ReadG2o(argv[2]),
          [&](auto& graph) { return SolvePoseGraph(graph, options, context); });
  }
}
