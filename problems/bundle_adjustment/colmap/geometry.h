// The poses and points of a model as the solver's arrays.
#pragma once

#include <vector>

#include "problems/bundle_adjustment/colmap/links.h"
#include "problems/bundle_adjustment/colmap/similarity.h"

namespace piazzi::internal::colmap {

inline Point PositionOf(const ColmapModel& model, size_t point) {
  return Point::Load(model.points[point].position.data());
}

struct Geometry {
  static constexpr int kPoseSize = SE3<double>::kAmbient;

  // Without the points, which LoadPoints adds.
  Geometry(const ColmapModel& model, const Links& links, ThreadPool& threads);
  void LoadPoints(const ColmapModel& model);

  // Rewrites the poses that differ from `start`, so that the rest keeps its digits.
  void StorePoses(const Geometry& start, const Links& links, ColmapModel& model) const;

  // Gives what has observations the gauge that it has in the model, whose poses are `start`. The
  // anchor is a pose that has observations, and keeps its values.
  void RestoreGauge(const ColmapModel& model, const Geometry& start, const Links& links,
                    size_t anchor, bool with_scale);
  void Move(const Similarity& similarity);
  // Only what has observations.
  void MoveSeen(const Similarity& similarity, const Links& links);

  int32_t PoseOf(const ImageLinks& link, size_t image) const {
    return link.frame >= 0 ? link.frame : static_cast<int32_t>(image);
  }
  int32_t MountOf(const ImageLinks& link) const {
    return link.sensor == 0 ? 0 : first_mounts[link.rig] + link.sensor;
  }
  SE3<double> Pose(size_t index) const { return SE3<double>::Load(&poses[kPoseSize * index]); }
  SE3<double> Mount(size_t index) const { return SE3<double>::Load(&mounts[kPoseSize * index]); }
  Point Position(size_t index) const { return Point::Load(&points[3 * index]); }

  ThreadPool* threads;
  std::vector<double> poses;   // To the world from each frame or, without frames, each image.
  std::vector<double> mounts;  // The identity, and then to its rig from each further sensor.
  UninitializedVector<double> points;
  std::vector<bool> pose_seen, mount_seen;  // Whether it has observations.
  std::vector<int32_t> first_mounts;        // For each rig, the mount before its own.
  double scale = 1;                         // By which it has been moved in all.
};

}  // namespace piazzi::internal::colmap
