// The figures that Inspect gives for a BAL scene or a COLMAP model.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace piazzi {

// How well a scene fits its observations, and where its geometry is weak.
struct SceneStatistics {
  int64_t cameras = 0, points = 0, observations = 0;  // A camera here is a posed image.
  // The distance in pixels from an observation to its projection: its root mean square and mean.
  double rms_error = 0, mean_error = 0;
  int64_t unseen_cameras = 0, unseen_points = 0;  // Without observations; a solve leaves them be.
  int64_t points_seen_once = 0;                   // Their depth is arbitrary.
  int64_t observations_behind = 0;                // Of a point that is behind their camera.
};

// A line for each kind of weak geometry that the scene has.
std::vector<std::string> Weaknesses(const SceneStatistics& scene);

}  // namespace piazzi
