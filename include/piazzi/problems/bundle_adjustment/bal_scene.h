// Scenes with the camera of "Bundle Adjustment in the Large" (Agarwal et al., 2010).
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "piazzi/base/context.h"
#include "piazzi/base/status.h"
#include "piazzi/math/loss.h"
#include "piazzi/problems/bundle_adjustment/scene_statistics.h"
#include "piazzi/solver/summary.h"

namespace piazzi {

// Cameras, points and the observations that join them.
//
// With a communicator in the context, all ranks make each call below, and a scene is one rank's
// partition: all the cameras, and its own points with their observations. The whole scene has the
// points in the order of the ranks.
struct BalScene {
  static constexpr int kCameraSize = 9;

  // For each camera: angle-axis rotation and translation from the world to the camera, focal
  // length, and two radial distortion terms. It looks along its -z axis.
  std::vector<double> cameras;
  std::vector<double> points;  // x, y, z for each.

  // The observations, in any order.
  std::vector<int32_t> camera_indices, point_indices;
  std::vector<double> pixels;  // x, y for each, from the centre of the image.
  // Of a partition that was read from a file: where each observation is among all, for WriteBal.
  std::vector<int32_t> places = {};

  // How many cameras there are.
  int64_t camera_count() const { return static_cast<int64_t>(cameras.size()) / kCameraSize; }
  // How many points there are.
  int64_t point_count() const { return static_cast<int64_t>(points.size()) / 3; }
  // How many observations there are.
  int64_t observation_count() const { return static_cast<int64_t>(camera_indices.size()); }
};

// Reads a BAL file, plain or compressed, on the context's threads.
Result<BalScene> ReadBal(const std::string& path, Context context = Context());

// Writes every digit, and compresses if the name ends in .gz, .bz2, .xz or .zst. After an error an
// earlier file of that name is as it was.
Status WriteBal(const BalScene& scene, const std::string& path, Context context = Context());

// Measures the reprojection errors and counts weak geometry. That takes a pass over the
// observations, which is why Solve does not do it.
Result<SceneStatistics> Inspect(const BalScene& scene, Context context = Context());

// Adjusts the cameras and points; after an error they are as they were. A scene that is far from
// its origin, as Earth-centred ones are, is solved about its own centre and then moved back. The
// summary's seconds include that, and building the problem.
Result<Summary> Solve(BalScene& scene, const Options& options = {}, Context context = Context(),
                      const Loss& loss = {});

}  // namespace piazzi
