#include "problems/bundle_adjustment/colmap/geometry.h"

#include <algorithm>

#include "base/quantile.h"

namespace piazzi::internal::colmap {
namespace {

constexpr int kPoseSize = Geometry::kPoseSize;

void Append(const SE3<double>& pose, std::vector<double>& values) {
  values.resize(values.size() + kPoseSize);
  pose.Store(&values[values.size() - kPoseSize]);
}

bool Differ(const std::vector<double>& a, const std::vector<double>& b, size_t pose) {
  const double* first = &a[kPoseSize * pose];
  return !std::equal(first, first + kPoseSize, &b[kPoseSize * pose]);
}

// The median distance of points from the first frame that sees them.
template <typename Position>
double Depth(const Geometry& geometry, const Links& links, const Position& position) {
  constexpr size_t kSamples = 256;
  const auto count = static_cast<size_t>(links.point_count());
  std::vector<double> distances;
  for (size_t i = 0; i < count; i += count / kSamples + 1) {
    if (links.track_starts[i + 1] == links.track_starts[i]) continue;
    const int32_t image = links.view_images[links.track_starts[i]];
    const SE3<double> pose = geometry.Pose(geometry.PoseOf(links.images[image], image));
    distances.push_back(Length(position(i) - pose.translation));
  }
  return Median(distances);
}

// Moves the poses, mounts and points that the three tests pick by their index.
template <typename Pose, typename Mount, typename Track>
void MoveSome(const Similarity& similarity, Geometry& geometry, const Pose& moves_pose,
              const Mount& moves_mount, const Track& moves_point) {
  for (size_t i = 0; i < geometry.pose_seen.size(); ++i) {
    if (moves_pose(i)) similarity(geometry.Pose(i)).Store(&geometry.poses[kPoseSize * i]);
  }
  for (size_t i = 0; i < geometry.mount_seen.size(); ++i) {
    double* offset = &geometry.mounts[kPoseSize * i];
    if (moves_mount(i)) (similarity.scale * Point::Load(offset)).Store(offset);
  }
  const Matrix<double, 3, 3> turn =
      similarity.scale *
      (similarity.to.rotation.ToMatrix() * similarity.from.rotation.ToMatrix().Transposed());
  const auto count = static_cast<int64_t>(geometry.points.size() / 3);
  geometry.threads->ForRanges(count, 4 * kPointGrain, [&](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      if (!moves_point(i)) continue;
      (turn * (geometry.Position(i) - similarity.from.translation) + similarity.to.translation)
          .Store(&geometry.points[3 * i]);
    }
  });
  geometry.scale *= std::abs(similarity.scale);
}

}  // namespace

Geometry::Geometry(const ColmapModel& model, const Links& links, ThreadPool& threads)
    : threads(&threads) {
  for (const auto& frame : model.frames) Append(ToSE3(frame.rig_from_world).Inverse(), poses);
  if (model.frames.empty()) {
    for (const auto& image : model.images) Append(ToSE3(image.camera_from_world).Inverse(), poses);
  }
  Append(SE3<double>::Identity(), mounts);
  for (const ColmapModel::Rig& rig : model.rigs) {
    first_mounts.push_back(static_cast<int32_t>(mounts.size() / kPoseSize) - 1);
    for (size_t i = 1; i < rig.sensors.size(); ++i) {
      Append(ToSE3(rig.sensors[i].sensor_from_rig.value_or(ColmapModel::Pose())).Inverse(), mounts);
    }
  }
  pose_seen.resize(poses.size() / kPoseSize);
  mount_seen.resize(mounts.size() / kPoseSize);
  for (size_t i = 0; i < links.images.size(); ++i) {
    if (links.images[i].views == 0) continue;
    pose_seen[PoseOf(links.images[i], i)] = true;
    mount_seen[MountOf(links.images[i])] = true;
  }
}

void Geometry::LoadPoints(const ColmapModel& model) {
  points.resize(3 * model.points.size());
  threads->ForRanges(static_cast<int64_t>(model.points.size()), 4 * kPointGrain, [&](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      PositionOf(model, i).Store(&points[3 * i]);
    }
  });
}

void Geometry::StorePoses(const Geometry& start, const Links& links, ColmapModel& model) const {
  for (size_t i = 0; i < model.frames.size(); ++i) {
    if (Differ(poses, start.poses, i)) model.frames[i].rig_from_world = ToPose(Pose(i).Inverse());
  }
  for (size_t rig = 0; rig < model.rigs.size(); ++rig) {
    for (size_t i = 1; i < model.rigs[rig].sensors.size(); ++i) {
      const size_t mount = first_mounts[rig] + i;
      if (!Differ(mounts, start.mounts, mount)) continue;
      model.rigs[rig].sensors[i].sensor_from_rig = ToPose(Mount(mount).Inverse());
    }
  }
  for (size_t i = 0; i < model.images.size(); ++i) {
    const int32_t pose = PoseOf(links.images[i], i), mount = MountOf(links.images[i]);
    if (Differ(poses, start.poses, pose) || Differ(mounts, start.mounts, mount)) {
      model.images[i].camera_from_world = ToPose((Pose(pose) * Mount(mount)).Inverse());
    }
  }
}

void Geometry::RestoreGauge(const ColmapModel& model, const Geometry& start, const Links& links,
                            size_t anchor, bool with_scale) {
  if (poses == start.poses && mounts == start.mounts) return;
  Similarity similarity{Pose(anchor), start.Pose(anchor)};
  if (with_scale) {
    double was = 0, is = 0;
    for (size_t i = 0; i < pose_seen.size(); ++i) {
      const double baseline = Length(start.Pose(i).translation - similarity.to.translation);
      if (!pose_seen[i] || baseline <= was) continue;
      was = baseline;
      is = Length(Pose(i).translation - similarity.from.translation);
    }
    // The cameras of a panorama have one centre and say nothing of scale, so its points do.
    constexpr double kMinParallax = 1e-3;
    const double depth_was = Depth(start, links, [&](size_t i) { return PositionOf(model, i); });
    const double depth_is = Depth(*this, links, [&](size_t i) { return Position(i); });
    const bool panorama = was <= kMinParallax * depth_was || is <= kMinParallax * depth_is;
    const double factor = panorama ? depth_was / depth_is : was / is;
    if (std::isnormal(factor)) similarity.scale = factor;
  }
  MoveSeen(similarity, links);
  std::copy_n(&start.poses[kPoseSize * anchor], kPoseSize, &poses[kPoseSize * anchor]);
}

void Geometry::Move(const Similarity& similarity) {
  const auto all = [](size_t) { return true; };
  MoveSome(similarity, *this, all, all, all);
}

void Geometry::MoveSeen(const Similarity& similarity, const Links& links) {
  MoveSome(
      similarity, *this, [&](size_t i) -> bool { return pose_seen[i]; },
      [&](size_t i) -> bool { return mount_seen[i]; },
      [&](size_t i) { return links.track_starts[i + 1] > links.track_starts[i]; });
}

}  // namespace piazzi::internal::colmap
