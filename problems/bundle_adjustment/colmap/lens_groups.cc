#include "problems/bundle_adjustment/colmap/lens_groups.h"

#include <algorithm>
#include <map>

#include "base/guard.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/residuals.h"

namespace piazzi::internal::colmap {
namespace {

uint32_t FixedBy(const ColmapOptions& options) {
  return FixedTerms(options.refine_focal_length, options.refine_distortion,
                    options.refine_principal_point);
}

}  // namespace

bool IsRefined(Term term, const ColmapOptions& options) {
  return (FixedBy(options) >> term & 1) == 0;
}

LensGroup::LensGroup(const LensLayout& model, bool on_rig, const ColmapOptions& options)
    : layout_{{}, model.projection, model.staged, FixedBy(options)}, on_rig_(on_rig) {
  for (int i = 0; i < kMaxTerms && model.terms[i] != kNone; ++i) {
    const Term term = model.terms[i];
    if ((term == kCx || term == kCy) && !options.refine_principal_point) continue;
    layout_.terms[parameters_.size()] = term;
    parameters_.push_back(i);
  }
  const auto terms = static_cast<int>(parameters_.size());
  const Detail detail = DetailOf(layout_);
  mounted_ = on_rig || detail == Detail::kAll;
  if (mounted_) {
    width_ = terms > MediumMountedCamera::kWidth ? AnyCamera::kWidth : MediumMountedCamera::kWidth;
  } else if (detail == Detail::kSimple && terms <= NarrowCamera::kWidth) {
    width_ = NarrowCamera::kWidth;
  } else {
    width_ = terms > MediumCamera::kWidth ? WideCamera::kWidth : MediumCamera::kWidth;
  }
}

class LensGroup::Gatherer {
 public:
  Gatherer(const ColmapModel& model, const Links& links, const Geometry& geometry,
           const Constants& constants, Range points, int64_t first_marked)
      : model_(model),
        links_(links),
        geometry_(geometry),
        constants_(constants),
        points_(points),
        first_marked_(first_marked) {}

  std::vector<LensGroup> Run(const ColmapOptions& options) && {
    MakeGroups(options);
    if (groups_.empty()) return {};
    one_batch_ =
        !SplitOffConstantPoses() && groups_.size() == 1 && first_marked_ == links_.point_count();
    if (one_batch_) AlignWithPoses();
    for (LensGroup& group : groups_) LoadValues(group);
    Allocate(CountViews());
    geometry_.threads->ForRanges(points_.size(), kPointGrain, [&](Range run) { Fill(run); });
    return std::move(groups_);
  }

 private:
  // The indices of an image's views. Batches are numbered through all groups.
  struct Image {
    int32_t batch = 0, pose = 0, mount = 0, lens = 0;
  };

  // Until LoadValues, a group lists its constant cameras too.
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
      const size_t group =
          known.try_emplace({IdOf(kind), mounted[i]}, groups_.size()).first->second;
      if (group == groups_.size()) groups_.push_back(LensGroup(kind.layout, mounted[i], options));
      of_camera[i].batch = static_cast<int32_t>(group * kRoles);
      of_camera[i].lens = static_cast<int32_t>(groups_[group].refined_cameras_.size());
      groups_[group].refined_cameras_.push_back(static_cast<int32_t>(i));
    }
    for (size_t i = 0; i < links_.images.size(); ++i) {
      const ImageLinks& link = links_.images[i];
      Image& image = images_.emplace_back(of_camera[link.camera]);
      image.pose = geometry_.PoseOf(link, i);
      image.mount = geometry_.MountOf(link);
      poses_are_images_ &= image.pose == static_cast<int32_t>(i);
    }
  }

  // That pays where they have a good share of the views, as in a local adjustment.
  bool SplitOffConstantPoses() {
    int64_t views = 0;
    for (size_t i = 0; i < images_.size(); ++i) {
      views += constants_.poses[images_[i].pose] ? links_.images[i].views : 0;
    }
    if (4 * views < links_.view_count() || views == links_.view_count()) return false;
    for (Image& image : images_) image.batch += constants_.poses[image.pose] ? kOfConstantPoses : 0;
    return true;
  }

  void AlignWithPoses() {
    std::vector<int32_t> cameras(geometry_.pose_seen.size(), -1);
    size_t seen = 0;
    for (size_t i = 0; i < images_.size(); ++i) {
      if (links_.images[i].views == 0) continue;
      if (std::exchange(cameras[images_[i].pose], links_.images[i].camera) >= 0) return;
      ++seen;
    }
    lenses_are_poses_ = seen == groups_[0].refined_cameras_.size();
    if (lenses_are_poses_) groups_[0].refined_cameras_ = std::move(cameras);
  }

  void LoadValues(LensGroup& group) const {
    bool refines = false;
    for (size_t k = 0; k < group.parameters_.size(); ++k) refines |= group.ParameterOf(k) >= 0;
    group.values_.resize(group.refined_cameras_.size() * group.width_);
    for (size_t lens = 0; lens < group.refined_cameras_.size(); ++lens) {
      int32_t& index = group.refined_cameras_[lens];
      if (index < 0) continue;
      const ColmapModel::Camera& camera = model_.cameras[index];
      const auto terms =
          TermsOf(*FindCameraModel(camera.model), camera.parameters, links_.centres[index]);
      for (size_t k = 0; k < group.parameters_.size(); ++k) {
        group.values_[lens * group.width_ + k] = terms[group.parameters_[k]];
      }
      if (!refines || constants_.cameras[index]) index = -1;
    }
  }

  size_t batch_count() const { return groups_.size() * kRoles; }

  // Calls visit(batch, point, view, image) for a run, which counts from the first of the points.
  template <typename Visit>
  void ForViews(Range run, const Visit& visit) const {
    for (int64_t point = run.begin; point < run.end; ++point) {
      const Range track = links_.Track(points_.begin + point);
      const bool marked = points_.begin + point >= first_marked_;
      for (int64_t i = track.begin; i < track.end; ++i) {
        const Image& image = images_[links_.view_images[i]];
        visit(marked ? image.batch / kRoles * kRoles + kMarks : image.batch, point, i, image);
      }
    }
  }

  // Finds where each run of points starts in each batch. Returns the batches' sizes.
  const int32_t* CountViews() {
    const size_t batches = batch_count();
    starts_.resize((DivideUp(points_.size(), kPointGrain) + 1) * batches);
    geometry_.threads->ForRanges(points_.size(), kPointGrain, [&](Range run) {
      std::vector<int32_t> counts(batches);
      if (one_batch_) {
        counts[0] = links_.track_starts[points_.begin + run.end] -
                    links_.track_starts[points_.begin + run.begin];
      } else {
        ForViews(run, [&](int32_t batch, int64_t, int64_t, const Image&) { ++counts[batch]; });
      }
      std::copy(counts.begin(), counts.end(), &starts_[(run.begin / kPointGrain + 1) * batches]);
    });
    for (size_t i = batches; i < starts_.size(); ++i) starts_[i] += starts_[i - batches];
    return &starts_[starts_.size() - batches];
  }

  void Allocate(const int32_t* sizes) {
    const int64_t first = links_.track_starts[points_.begin];
    for (LensGroup& group : groups_) {
      for (Batch& batch : group.batches_) {
        batches_.push_back(&batch);
        const int64_t count = *sizes++;
        if (one_batch_) {
          batch.pixels.values = {links_.pixels.data() + 2 * first, 2 * count};
        } else {
          batch.pixels.Allocate(2 * count);
        }
        if (one_batch_ && poses_are_images_) {
          batch.poses.values = {links_.view_images.data() + first, count};
        } else {
          batch.poses.Allocate(count);
        }
        if (lenses_are_poses_) {
          batch.lenses.values = batch.poses.values;
        } else {
          batch.lenses.Allocate(count);
        }
        if (group.mounted_) batch.mounts.Allocate(count);
        batch.points.Allocate(count);
      }
    }
  }

  void Fill(Range run) {
    const auto put = [](Column<int32_t>& column, int64_t place, int32_t value) {
      if (!column.storage.empty()) column.storage[place] = value;
    };
    const int32_t* starts = &starts_[run.begin / kPointGrain * batch_count()];
    std::vector<int64_t> next(starts, starts + batch_count());
    ForViews(run, [&](int32_t index, int64_t point, int64_t view, const Image& image) {
      Batch& batch = *batches_[index];
      const int64_t place = next[index]++;
      if (!one_batch_) std::copy_n(&links_.pixels[2 * view], 2, &batch.pixels.storage[2 * place]);
      put(batch.poses, place, image.pose);
      put(batch.mounts, place, image.mount);
      put(batch.lenses, place, image.lens);
      batch.points.storage[place] = static_cast<int32_t>(point);
    });
  }

  const ColmapModel& model_;
  const Links& links_;
  const Geometry& geometry_;
  const Constants& constants_;
  const Range points_;
  const int64_t first_marked_;
  std::vector<LensGroup> groups_;
  std::vector<Batch*> batches_;
  std::vector<Image> images_;
  bool one_batch_ = false, poses_are_images_ = true, lenses_are_poses_ = false;
  std::vector<int32_t> starts_;  // [run][batch]
};

std::vector<LensGroup> LensGroup::Gather(const ColmapModel& model, const Links& links,
                                         const Geometry& geometry, const Constants& constants,
                                         const ColmapOptions& options, Range points,
                                         int64_t first_marked) {
  return Gatherer(model, links, geometry, constants, points, first_marked).Run(options);
}

template <typename Camera>
VariableArray LensGroup::AddBatches(Problem& problem, const GeometryVariables& geometry,
                                    const Loss& loss) {
  const auto lenses = problem.AddVariables<Camera::kWidth>(values_);
  for (int32_t lens = 0; lens < lenses.size(); ++lens) {
    if (refined_cameras_[lens] < 0) ThrowIfError(problem.SetConstant(lenses[lens]));
  }
  for (const Role role : {kUsual, kOfConstantPoses, kMarks}) {
    const Batch& batch = batches_[role];
    if (role != kUsual && batch.points.values.empty()) continue;
    const auto add = [&](const auto&... mount) {
      return problem.AddResiduals(
          Camera{{layout_}}, batch.pixels.values,
          (role == kOfConstantPoses ? geometry.constant_poses : geometry.poses)
              .At(batch.poses.values),
          mount..., lenses.At(batch.lenses.values), geometry.points.At(batch.points.values));
    };
    Residuals residuals;
    if constexpr (std::size(Camera::kTangentSizes) == 4) {
      residuals = add(geometry.mounts.At(batch.mounts.values));
    } else {
      residuals = add();
    }
    ThrowIfError(problem.TakeError());
    if (role != kMarks) ThrowIfError(problem.SetLoss(residuals, loss));
  }
  return lenses;
}

VariableArray LensGroup::AddTo(Problem& problem, const GeometryVariables& geometry,
                               const Loss& loss) {
  if (width_ == AnyCamera::kWidth) return AddBatches<AnyCamera>(problem, geometry, loss);
  if (mounted_) return AddBatches<MediumMountedCamera>(problem, geometry, loss);
  if (width_ == WideCamera::kWidth) return AddBatches<WideCamera>(problem, geometry, loss);
  if (width_ == MediumCamera::kWidth) return AddBatches<MediumCamera>(problem, geometry, loss);
  return AddBatches<NarrowCamera>(problem, geometry, loss);
}

double LensGroup::OriginOf(const Links& links, int32_t camera, size_t k) const {
  const Term term = layout_.terms[k];
  return term == kCx || term == kCy ? links.centres[camera][term - kCx] : 0;
}

void LensGroup::Store(const Links& links, std::vector<ColmapModel::Camera>& cameras) const {
  for (size_t lens = 0; lens < refined_cameras_.size(); ++lens) {
    const int32_t camera = refined_cameras_[lens];
    for (size_t k = 0; k < parameters_.size() && camera >= 0; ++k) {
      if (ParameterOf(k) < 0) continue;
      cameras[camera].parameters[parameters_[k]] =
          values_[lens * width_ + k] + OriginOf(links, camera, k);
    }
  }
}

bool LensGroup::Migrate(const Links& links, Span<const double>& saved, Span<double>& state) const {
  std::map<int32_t, size_t> lenses;  // By their cameras.
  for (size_t lens = 0; lens < refined_cameras_.size(); ++lens) {
    if (refined_cameras_[lens] >= 0) lenses[refined_cameras_[lens]] = lens;
  }
  if (lenses.empty()) return true;
  const size_t terms = parameters_.size();
  const size_t saved_width = on_rig_ || terms > 6 ? 12 : terms > 2 ? 6 : 2;
  const int64_t saved_rest = saved.size() - static_cast<int64_t>(lenses.size() * saved_width);
  const int64_t rest = state.size() - static_cast<int64_t>(values_.size());
  if (saved_rest < 0 || terms > saved_width) return false;
  const double* from = saved.data() + saved_rest;
  for (const auto& [camera, lens] : lenses) {
    double* to = state.data() + rest + lens * width_;
    for (size_t k = 0; k < terms; ++k) to[k] = from[k] - OriginOf(links, camera, k);
    from += saved_width;
  }
  saved = saved.subspan(0, saved_rest);
  state = state.subspan(0, rest);
  return true;
}

}  // namespace piazzi::internal::colmap
