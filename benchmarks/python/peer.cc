// The C++ side of overhead.py and of the survey. For each line of its input it solves from the same
// start, and prints the seconds of the call, the summary's, and the cost. With `auto` every option
// has its default.
//
//   benchmark_python_peer bal|problem|g2o|image FILE cpu|gpu|auto
//   benchmark_python_peer scan SIZE cpu|gpu
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "base/stopwatch.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "piazzi/problems/deconvolution/deconvolve.h"
#include "piazzi/problems/image_files/image.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "piazzi/problems/pose_graph/solve.h"
#include "piazzi/problems/tomography/phantom.h"
#include "piazzi/problems/tomography/reconstruct.h"
#include "piazzi/solver/solve.h"

namespace piazzi {
namespace {

constexpr int kImagingIterations = 5;

template <typename Input, typename Solve>
void Serve(const Input& start, const Solve& solve) {
  for (std::string line; std::getline(std::cin, line);) {
    Input input = start;
    const internal::Stopwatch clock;
    const Summary summary = solve(input);
    std::printf("%.9f %.9f %.17g\n", clock.seconds(), summary.total_seconds, summary.final_cost);
    std::fflush(stdout);
  }
}

template <typename AnyOptions>
AnyOptions SparseOptions(Device device) {
  AnyOptions options;
  options.device = device;
  if (device != Device::kAuto) options.function_tolerance = 1e-4;
  return options;
}

void ServeProblem(const std::string& path, Device device, Context& context) {
  Serve(*ReadBal(path), [&](BalScene& scene) {
    Problem problem;
    const auto cameras = problem.AddVariables<9>(scene.cameras);
    const auto points = problem.AddVariables<3>(scene.points);
    problem.AddResiduals(BalReprojection{}, scene.pixels, cameras.At(scene.camera_indices),
                         points.At(scene.point_indices));
    return *Solve(problem, SparseOptions<Options>(device), context);
  });
}

void ServeScan(int size, Device device, Context& context) {
  tomography::Orbit orbit;
  orbit.columns = orbit.rows = size;
  for (int view = 0; view < size; ++view) orbit.angles.push_back(3.0 * view / size);
  tomography::Scan start;
  start.geometry = *MakeGeometry(orbit);
  start.projections = *ProjectPhantom(HeadPhantom(start.geometry.grid, 1), start.geometry);
  tomography::Reconstruction result;
  Serve(0, [&](int) {
    result = *Reconstruct(start, {tomography::Method::kSirt, device, kImagingIterations}, context);
    return result.summary;
  });
}

void ServeImage(const std::string& path, Device device, Context& context) {
  const Image image = *ReadImage(path);
  const imaging::ImageSize size{static_cast<int>(image.shape[1]), static_cast<int>(image.shape[0])};
  imaging::PointSpread spread;
  spread.sigma = 2;
  imaging::DeconvolveOptions options;
  if (device != Device::kAuto) options.max_iterations = kImagingIterations;
  imaging::Location location;
  location.device = device;
  Serve(image.values, [&](std::vector<float>& observed) {
    std::vector<float> restored(observed.size());
    return Deconvolve(spread, size, observed, restored, options, location, context)->summary;
  });
}

}  // namespace
}  // namespace piazzi

int main(int argc, char** argv) {
  using namespace piazzi;  // NOLINT(google-build-using-namespace)
  if (argc != 4) {
    std::fputs("usage: benchmark_python_peer bal|problem|g2o|image|scan INPUT DEVICE\n", stderr);
    return 2;
  }
  Context context;
  const std::string kind = argv[1], input = argv[2], where = argv[3];
  const Device device = where == "gpu"   ? Device::kGpu
                        : where == "cpu" ? Device::kCpu
                                         : Device::kAuto;
  if (kind == "bal") {
    const auto options = SparseOptions<Options>(device);
    Serve(*ReadBal(input), [&](BalScene& scene) { return *Solve(scene, options, context); });
  } else if (kind == "g2o") {
    const auto options = SparseOptions<PoseGraphOptions>(device);
    Serve(*ReadG2o(input),
          [&](PoseGraph& graph) { return *SolvePoseGraph(graph, options, context); });
  } else if (kind == "problem") {
    ServeProblem(input, device, context);
  } else if (kind == "scan") {
    ServeScan(std::stoi(input), device, context);
  } else {
    ServeImage(input, device, context);
  }
}
