// The problems that both solvers are timed on. Each run builds its problem anew, on one thread.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "piazzi/problems/pose_graph/pose_graph.h"
#include "piazzi/problems/pose_graph/residuals.h"
#include "piazzi/solver/problem.h"

namespace piazzi::benchmarks {

// The first pose is held.
struct StereoWindow {
  StereoReprojection rig;
  std::vector<double> poses, points, pixels;
  std::vector<int32_t> pose_index, point_index;
};

// The first keyframes of the KITTI sample in `folder`, with every point that they see.
StereoWindow ReadStereoWindow(const std::string& folder, int keyframes);
void AddToProblem(StereoWindow& window, Problem& problem);

struct PoseFit {
  PinholeCamera camera;
  std::vector<double> pose, sightings;  // Each sighting is (u, v, x, y, z).

  size_t count() const { return sightings.size() / 5; }
};

// With half a pixel of noise, and a start that is off by 20 cm and 3 degrees.
PoseFit MakePoseFit(int points);
// The problem borrows the pose, and a zero for each sighting.
void AddToProblem(const PoseFit& fit, std::vector<double>& pose, const std::vector<int32_t>& zeros,
                  Problem& problem);

struct Outcome {
  double seconds = 0;
  std::vector<double> costs;  // At the start, and after each iteration.
};

// A solver at one of its settings.
struct Contender {
  std::string settings;
  std::function<Outcome(int max_iterations)> run;
};
using Contenders = std::vector<Contender>;

// The tasks are borrowed.
Contenders WithPiazzi(const PoseGraph& graph);
Contenders WithPiazzi(const StereoWindow& window);
Contenders WithPiazzi(const PoseFit& fit);
Contenders WithCeres(const PoseGraph& graph);
Contenders WithCeres(const StereoWindow& window);
Contenders WithCeres(const PoseFit& fit);

}  // namespace piazzi::benchmarks
