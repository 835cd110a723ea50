// The sums behind SceneStatistics, for any kind of scene.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "piazzi/problems/bundle_adjustment/scene_statistics.h"

namespace piazzi::internal {

struct SceneTally {
  void AddView(double squared_error, bool is_behind) {
    squares += squared_error;
    lengths += std::sqrt(squared_error);
    ++counts.observations;
    counts.observations_behind += is_behind ? 1 : 0;
  }
  // These two take the number of its observations.
  void AddCamera(int64_t views) {
    ++counts.cameras;
    counts.unseen_cameras += views == 0 ? 1 : 0;
  }
  void AddPoint(int64_t views) {
    ++counts.points;
    counts.unseen_points += views == 0 ? 1 : 0;
    counts.points_seen_once += views == 1 ? 1 : 0;
  }

  // What parts of a scene with points of their own add up. Cameras are added to the whole.
  static constexpr int64_t SceneStatistics::*kSummed[] = {
      &SceneStatistics::points, &SceneStatistics::observations, &SceneStatistics::unseen_points,
      &SceneStatistics::points_seen_once, &SceneStatistics::observations_behind};
  SceneTally operator+(const SceneTally& other) const {
    SceneTally sum{squares + other.squares, lengths + other.lengths, counts};
    for (const auto count : kSummed) sum.counts.*count += other.counts.*count;
    return sum;
  }

  SceneStatistics Statistics() const {
    SceneStatistics statistics = counts;
    const auto divisor = static_cast<double>(std::max<int64_t>(counts.observations, 1));
    statistics.rms_error = std::sqrt(squares / divisor);
    statistics.mean_error = lengths / divisor;
    return statistics;
  }

  double squares = 0, lengths = 0;
  SceneStatistics counts = {};
};

}  // namespace piazzi::internal
