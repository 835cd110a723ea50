#include "piazzi/problems/bundle_adjustment/internal/colmap/geometry.h"

#include <Eigen/SVD>
#include <algorithm>

namespace piazzi::internal::colmap {
namespace {

using Point = Vector<double, 3>;
constexpr int kPoseSize = Geometry::kPoseSize;

void Append(const SE3<double>& pose, std::vector<double>& values) {
  values.resize(values.size() + kPoseSize);
  pose.Store(&values[values.size() - kPoseSize]);
}

bool Differ(const std::vector<double>& a, const std::vector<double>& b, size_t pose) {
  const double* first = &a[kPoseSize * pose];
  return !std::equal(first, first + kPoseSize, &b[kPoseSize * pose]);
}

double Length(const Point& v) { return std::sqrt(Dot(v, v)); }

// Takes one frame within the scene to another, which keeps its digits far from the origin.
struct Similarity {
  SE3<double> from, to;
  double scale = 1;

  void MovePoint(double* point) const {
    (to * (scale * from.Local(Point::Load(point)))).Store(point);
  }
  void MovePose(double* values) const {
    SE3<double> pose = from.Between(SE3<double>::Load(values));
    pose.translation = scale * pose.translation;
    (to * pose).Store(values);
  }
  void ScaleMount(double* values) const { (scale * Point::Load(values)).Store(values); }
};

// The rotation that maximises the sum of b . R a, given the sum of a b' (Horn, 1987). Where
// the points are on a line, or fewer than three, it is the smallest such rotation.
SO3<double> BestRotation(const Matrix<double, 3, 3>& m) {
  const double trace = m(0, 0) + m(1, 1) + m(2, 2);
  Eigen::Matrix4d form;
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3, k = (i + 2) % 3;
    form(i, i) = 2 * m(i, i) - trace;
    form(i, j) = form(j, i) = m(i, j) + m(j, i);
    form(i, 3) = form(3, i) = m(j, k) - m(k, j);
  }
  form(3, 3) = trace;
  constexpr double kPullToIdentity = 1e-10;
  form(3, 3) += kPullToIdentity * form.norm() + std::numeric_limits<double>::min();
  // Once the form is positive, its first singular vector is its leading eigenvector.
  form.diagonal().array() += form.norm();
  const Eigen::JacobiSVD<Eigen::Matrix4d, Eigen::NoQRPreconditioner> svd(form, Eigen::ComputeFullV);
  return SO3<double>::Load(svd.matrixV().data());
}

}  // namespace

Geometry::Geometry(const ColmapModel& model, const Links& links) {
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
  points.reserve(3 * model.points.size());
  for (const ColmapModel::Point& point : model.points) {
    for (const double value : point.position) points.push_back(value);
  }
  pose_seen.resize(poses.size() / kPoseSize);
  mount_seen.resize(mounts.size() / kPoseSize);
  for (size_t i = 0; i < links.images.size(); ++i) {
    if (links.images[i].views == 0) continue;
    pose_seen[PoseOf(links.images[i], i)] = true;
    mount_seen[MountOf(links.images[i])] = true;
  }
}

void Geometry::Store(const Geometry& start, const Links& links, ColmapModel& model) const {
  for (size_t i = 0; i < model.points.size(); ++i) {
    std::copy_n(&points[3 * i], 3, model.points[i].position.begin());
  }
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

void Geometry::RestoreGauge(const Geometry& start, const Links& links, bool with_scale) {
  const size_t anchor = std::find(pose_seen.begin(), pose_seen.end(), true) - pose_seen.begin();
  if (anchor == pose_seen.size() || (poses == start.poses && mounts == start.mounts)) return;
  Similarity similarity{Pose(anchor), start.Pose(anchor)};
  double longest = 0;
  for (size_t i = 0; with_scale && i < pose_seen.size(); ++i) {
    const double was = Length(start.Pose(i).translation - similarity.to.translation);
    const double is = Length(Pose(i).translation - similarity.from.translation);
    // The cameras of a panorama have one centre, and say nothing of scale.
    constexpr double kMostChange = 4;
    if (!pose_seen[i] || was <= longest || is > kMostChange * was || was > kMostChange * is)
      continue;
    longest = was;
    similarity.scale = was / is;
  }
  for (size_t i = 0; i < pose_seen.size(); ++i) {
    if (pose_seen[i]) similarity.MovePose(&poses[kPoseSize * i]);
  }
  std::copy_n(&start.poses[kPoseSize * anchor], kPoseSize, &poses[kPoseSize * anchor]);
  for (size_t i = 0; i < mount_seen.size(); ++i) {
    if (mount_seen[i]) similarity.ScaleMount(&mounts[kPoseSize * i]);
  }
  for (size_t i = 0; i < points.size() / 3; ++i) {
    if (links.track_starts[i + 1] > links.track_starts[i]) similarity.MovePoint(&points[3 * i]);
  }
}

void Geometry::AlignTo(const Priors& priors, bool with_scale) {
  const auto for_each_prior = [&](const auto& visit) {
    for (size_t i = 0; i < priors.poses.size(); ++i) {
      const double* prior = &priors.data[4 * i];
      const Point centre = Pose(priors.poses[i]) * Mount(priors.mounts[i]).translation;
      visit(centre, Point::Load(prior), prior[3] * prior[3]);
    }
  };
  // Running means are exact where all positions agree.
  Point centres{}, targets{};
  double total = 0;
  for_each_prior([&](const Point& centre, const Point& target, double weight) {
    total += weight;
    centres = centres + (weight / total) * (centre - centres);
    targets = targets + (weight / total) * (target - targets);
  });
  Matrix<double, 3, 3> products{};
  double spread = 0;
  for_each_prior([&](const Point& centre, const Point& target, double weight) {
    products = products + (weight * (centre - centres)) * (target - targets).Transposed();
    spread += weight * Dot(centre - centres, centre - centres);
  });
  Similarity similarity{{centres, SO3<double>::Identity()}, {targets, BestRotation(products)}};
  const Matrix<double, 3, 3> turned = similarity.to.rotation.ToMatrix() * products;
  const double scale = (turned(0, 0) + turned(1, 1) + turned(2, 2)) / spread;
  if (with_scale && std::isnormal(scale)) similarity.scale = scale;

  for (size_t i = 0; i < poses.size(); i += kPoseSize) similarity.MovePose(&poses[i]);
  for (size_t i = 0; i < mounts.size(); i += kPoseSize) similarity.ScaleMount(&mounts[i]);
  for (size_t i = 0; i < points.size(); i += 3) similarity.MovePoint(&points[i]);
}

}  // namespace piazzi::internal::colmap
