// A model's references by id, checked and turned into positions in its arrays.
#pragma once

#include <string>
#include <vector>

#include "base/large_vector.h"
#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/math/lie_groups.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"

namespace piazzi::internal::colmap {

struct ImageLinks {
  int32_t camera = 0;
  int32_t frame = -1, rig = -1;  // -1 in a model without frames.
  int32_t sensor = 0;            // Within the rig; 0 is at its origin.
  int32_t views = 0;
};

// How many points a thread takes at a time.
inline constexpr int64_t kPointGrain = 1 << 11;

struct Links {
  int64_t point_count() const { return static_cast<int64_t>(track_starts.size()) - 1; }
  int64_t view_count() const { return track_starts.back(); }
  Range Track(int64_t point) const { return {track_starts[point], track_starts[point + 1]}; }

  std::vector<ImageLinks> images;
  // For each camera, its principal point at the time of linking.
  std::vector<Vector<double, 2>> centres;
  // The views of all tracks, one after another.
  UninitializedVector<int32_t> track_starts;  // One more than there are points.
  UninitializedVector<int32_t> view_images;
  UninitializedVector<double> pixels;  // x and y, from their camera's centre.
};

// Throws a Failure that names the file, within `folder`, and the record, unless the model is
// consistent and its numbers are finite.
Links Link(const ColmapModel& model, ThreadPool& threads, const std::string& folder = "");

inline SE3<double> ToSE3(const ColmapModel::Pose& pose) {
  const auto& [w, x, y, z] = pose.rotation;
  const double quaternion[] = {x, y, z, w};
  return {Vector<double, 3>::Load(pose.translation.data()), SO3<double>::Load(quaternion)};
}

inline ColmapModel::Pose ToPose(const SE3<double>& pose) {
  const Vector<double, 3>&t = pose.translation, &v = pose.rotation.imaginary;
  return {{pose.rotation.real, v[0], v[1], v[2]}, {t[0], t[1], t[2]}};
}

}  // namespace piazzi::internal::colmap
