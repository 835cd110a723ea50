#include "problems/bundle_adjustment/colmap/lens_groups.h"

#include <algorithm>
#include <map>

#include "base/guard.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/residuals.h"

namespace piazzi::internal::colmap {

bool IsRefined(Term term, const ColmapOptions& options) {
  if (term == kNone) return false;
  if (term < kCx) return options.refine_focal_length;
  return term > kCy ? options.refine_distortion : options.refine_principal_point;
}

LensGroup::LensGroup(const LensLayout& model, bool mounted, const ColmapOptions& options)
    : mounted_(mounted) {
  layout_.fisheye = model.fisheye;
  for (int i = 0; i < kMaxTerms && model.terms[i] != kNone; ++i) {
    const Term term = model.terms[i];
    if ((term == kCx || term == kCy) && !options.refine_principal_point) continue;
    if (!colmap::IsRefined(term, options)) layout_.fixed |= 1U << term;
    layout_.terms[parameters_.size()] = term;
    parameters_.push_back(i);
  }
  const size_t terms = parameters_.size();
  width_ = mounted || terms > kMedium ? kWide : terms > kNarrow ? kMedium : kNarrow;
}

class LensGroup::Gatherer {
 public:
  Gatherer(const ColmapModel& model, const Links& links, const Geometry& geometry, Range points)
      : model_(model), links_(links), geometry_(geometry), points_(points) {}

  std::vector<LensGroup> Run(const ColmapOptions& options) && {
    MakeGroups(options);
    if (groups_.size() == 1) AlignWithPoses();
    for (LensGroup& group : groups_) LoadValues(group);
    if (!groups_.empty()) Allocate(CountViews());
    geometry_.threads->ForRanges(groups_.empty() ? 0 : points_.size(), kPointGrain,
                                 [&](Range run) { Fill(run); });
    return std::move(groups_);
  }

 private:
  // The indices of an image's views.
  struct Image {
    int32_t group = 0, pose = 0, mount = 0, lens = 0;
  };

  void MakeGroups(const ColmapOptions& options) {
    std::vector<bool> seen(model_.cameras.size()), mounted(seen);
    for (const ImageLinks& image : links_.images) {
      if (image.views > 0) seen[image.camera] = true;
      if (image.sensor > 0) mounted[image.camera] = true;
    }
    std::vector<Image> of_camera(seen.size());
    std::map<std::pair<int32_t, bool>, size_t> known;
    for (size_t i = 0; i < seen.size(); ++i) {
      if (!seen[i]) continue;
      const CameraModel& kind = *FindCameraModel(model_.cameras[i].model);
      const size_t group = known.try_emplace({kind.id, mounted[i]}, groups_.size()).first->second;
      if (group == groups_.size()) groups_.push_back(LensGroup(kind.layout, mounted[i], options));
      of_camera[i].group = static_cast<int32_t>(group);
      of_camera[i].lens = static_cast<int32_t>(groups_[group].cameras_.size());
      groups_[group].cameras_.push_back(static_cast<int32_t>(i));
    }
    for (size_t i = 0; i < links_.images.size(); ++i) {
      const ImageLinks& link = links_.images[i];
      Image& image = images_.emplace_back(of_camera[link.camera]);
      image.pose = geometry_.PoseOf(link, i);
      image.mount = geometry_.MountOf(link);
      poses_are_images_ &= image.pose == static_cast<int32_t>(i);
    }
  }

  void AlignWithPoses() {
    std::vector<int32_t> cameras(geometry_.pose_seen.size(), -1);
    size_t seen = 0;
    for (size_t i = 0; i < images_.size(); ++i) {
      if (links_.images[i].views == 0) continue;
      if (std::exchange(cameras[images_[i].pose], links_.images[i].camera) >= 0) return;
      ++seen;
    }
    lenses_are_poses_ = seen == groups_[0].cameras_.size();
    if (lenses_are_poses_) groups_[0].cameras_ = std::move(cameras);
  }

  void LoadValues(LensGroup& group) const {
    group.values_.resize(group.cameras_.size() * group.width_);
    for (size_t lens = 0; lens < group.cameras_.size(); ++lens) {
      if (group.cameras_[lens] < 0) continue;
      const ColmapModel::Camera& camera = model_.cameras[group.cameras_[lens]];
      const auto terms = FindCameraModel(camera.model)
                             ->Terms(camera.parameters, links_.centres[group.cameras_[lens]]);
      for (size_t k = 0; k < group.parameters_.size(); ++k) {
        group.values_[lens * group.width_ + k] = terms[group.parameters_[k]];
      }
    }
  }

  // `run` counts from the first of the points.
  Range ViewsOf(Range run) const {
    return {links_.track_starts[points_.begin + run.begin],
            links_.track_starts[points_.begin + run.end]};
  }

  // Finds where each run of points starts in each group. Returns the groups' sizes.
  const int32_t* CountViews() {
    const size_t groups = groups_.size();
    starts_.resize((DivideUp(points_.size(), kPointGrain) + 1) * groups);
    geometry_.threads->ForRanges(points_.size(), kPointGrain, [&](Range run) {
      const Range views = ViewsOf(run);
      std::vector<int32_t> counts(groups, groups == 1 ? static_cast<int32_t>(views.size()) : 0);
      for (int64_t i = views.begin; groups > 1 && i < views.end; ++i) {
        ++counts[images_[links_.view_images[i]].group];
      }
      std::copy(counts.begin(), counts.end(), &starts_[(run.begin / kPointGrain + 1) * groups]);
    });
    for (size_t i = groups; i < starts_.size(); ++i) starts_[i] += starts_[i - groups];
    return &starts_[starts_.size() - groups];
  }

  void Allocate(const int32_t* sizes) {
    const int64_t first = links_.track_starts[points_.begin];
    for (LensGroup& group : groups_) {
      const int64_t count = *sizes++;
      if (groups_.size() == 1) {
        group.pixels_.values = {links_.pixels.data() + 2 * first, 2 * count};
      } else {
        group.pixels_.Allocate(2 * count);
      }
      if (groups_.size() == 1 && poses_are_images_) {
        group.poses_.values = {links_.view_images.data() + first, count};
      } else {
        group.poses_.Allocate(count);
      }
      if (lenses_are_poses_) {
        group.lenses_.values = group.poses_.values;
      } else {
        group.lenses_.Allocate(count);
      }
      if (group.mounted_) group.mounts_.Allocate(count);
      group.points_.Allocate(count);
    }
  }

  void Fill(Range run) {
    const auto put = [](auto& column, int64_t place, auto value) {
      if (!column.storage.empty()) column.storage[place] = value;
    };
    const int32_t* starts = &starts_[run.begin / kPointGrain * groups_.size()];
    std::vector<int64_t> next(starts, starts + groups_.size());
    for (int64_t point = run.begin; point < run.end; ++point) {
      const Range track = links_.Track(points_.begin + point);
      for (int64_t i = track.begin; i < track.end; ++i) {
        const Image& image = images_[links_.view_images[i]];
        LensGroup& group = groups_[image.group];
        const int64_t place = next[image.group]++;
        if (!group.pixels_.storage.empty()) {
          std::copy_n(&links_.pixels[2 * i], 2, &group.pixels_.storage[2 * place]);
        }
        put(group.poses_, place, image.pose);
        put(group.mounts_, place, image.mount);
        put(group.lenses_, place, image.lens);
        group.points_.storage[place] = static_cast<int32_t>(point);
      }
    }
  }

  const ColmapModel& model_;
  const Links& links_;
  const Geometry& geometry_;
  const Range points_;
  std::vector<LensGroup> groups_;
  std::vector<Image> images_;
  bool poses_are_images_ = true, lenses_are_poses_ = false;
  std::vector<int32_t> starts_;  // [run][group]
};

std::vector<LensGroup> LensGroup::Gather(const ColmapModel& model, const Links& links,
                                         const Geometry& geometry, const ColmapOptions& options,
                                         Range points) {
  return Gatherer(model, links, geometry, points).Run(options);
}

template <bool kMounted, int kWidth>
Residuals LensGroup::AddBatch(Problem& problem, const GeometryVariables& geometry) {
  const auto lenses = problem.AddVariables<kWidth>(values_);
  bool refined = false;
  for (size_t term = 0; term < parameters_.size(); ++term) refined |= IsRefined(term);
  if (!refined) ThrowIfError(problem.SetConstant(lenses));
  for (int32_t lens = 0; lens < lenses.size(); ++lens) {
    if (cameras_[lens] < 0) ThrowIfError(problem.SetConstant(lenses[lens]));
  }
  const auto poses = geometry.poses.At(poses_.values);
  const auto points = geometry.points.At(points_.values);
  if constexpr (kMounted) {
    return problem.AddResiduals(Reprojection<MountedCamera, kWidth>{{layout_}}, pixels_.values,
                                poses, geometry.mounts.At(mounts_.values),
                                lenses.At(lenses_.values), points);
  } else {
    return problem.AddResiduals(Reprojection<PosedCamera, kWidth>{{layout_}}, pixels_.values, poses,
                                lenses.At(lenses_.values), points);
  }
}

void LensGroup::AddTo(Problem& problem, const GeometryVariables& geometry, const Loss& loss) {
  const Residuals residuals = mounted_            ? AddBatch<true, kWide>(problem, geometry)
                              : width_ == kNarrow ? AddBatch<false, kNarrow>(problem, geometry)
                              : width_ == kMedium ? AddBatch<false, kMedium>(problem, geometry)
                                                  : AddBatch<false, kWide>(problem, geometry);
  ThrowIfError(problem.TakeError());
  ThrowIfError(problem.SetLoss(residuals, loss));
}

void LensGroup::Store(const Links& links, std::vector<ColmapModel::Camera>& cameras) const {
  for (size_t lens = 0; lens < cameras_.size(); ++lens) {
    const int32_t camera = cameras_[lens];
    for (size_t k = 0; k < parameters_.size() && camera >= 0; ++k) {
      if (!IsRefined(k)) continue;
      const Term term = layout_.terms[k];
      cameras[camera].parameters[parameters_[k]] =
          values_[lens * width_ + k] +
          (term == kCx || term == kCy ? links.centres[camera][term - kCx] : 0);
    }
  }
}

}  // namespace piazzi::internal::colmap
