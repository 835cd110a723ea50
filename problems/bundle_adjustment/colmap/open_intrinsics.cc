// The covariance of a whole model would cost more than its solve. But part of the data never tells
// more than all of it, so a camera is cleared by a window of a few frames and some of their points,
// with a dense reduced system.
#include "problems/bundle_adjustment/colmap/open_intrinsics.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/quantile.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/reduced_system.h"
#include "problems/bundle_adjustment/colmap/residuals.h"

namespace piazzi::internal::colmap {
namespace {

// A term is open if one standard deviation of it, alone, moves the pixels by this share of their
// distance from the principal point. For a focal length that is its relative error.
constexpr double kOpenShare = 0.03;
constexpr size_t kWindowFrames = 24;
constexpr int kWindowImages = 96;  // For rigs. One of more cameras than that is not examined.
constexpr int kPointsPerImage = 48, kMaxWindows = 64, kWindowsPerCamera = 4;

// What windows say of one camera's terms.
struct Evidence {
  double information[kMaxTerms] = {};  // The inverse of the marginal variance.
  double slopes[kMaxTerms] = {};       // The sum of the pixels' squared derivatives.
  double radii = 0;                    // The sum of their squared distances from the centre.

  void Add(const Evidence& other) {
    for (int k = 0; k < kMaxTerms; ++k) {
      information[k] += other.information[k];
      slopes[k] += other.slopes[k];
    }
    radii += other.radii;
  }
  bool IsOpen(int k) const { return slopes[k] > kOpenShare * kOpenShare * radii * information[k]; }
  bool AnyOpen() const {
    for (int k = 0; k < kMaxTerms; ++k) {
      if (IsOpen(k)) return true;
    }
    return false;
  }
};

class Examiner {
 public:
  Examiner(const ColmapModel& model, const Links& links, const Geometry& geometry,
           const ViewErrors& errors, const Priors& priors, const Constants& constants,
           const ColmapOptions& options)
      : model_(model),
        links_(links),
        geometry_(geometry),
        errors_(errors),
        priors_(priors),
        constants_(constants),
        options_(options),
        frames_(geometry.pose_seen.size()) {
    for (size_t i = 0; i < links.images.size(); ++i) {
      frames_[FrameOf(i)].views += links.images[i].views;
      frames_[FrameOf(i)].images += links.images[i].views > 0 ? 1 : 0;
    }
    for (int32_t camera = 0; camera < static_cast<int32_t>(model.cameras.size()); ++camera) {
      const LensLayout& layout = layouts_.emplace_back(ModelOf(camera).layout);
      const std::vector<double>& parameters = model.cameras[camera].parameters;
      lenses_.push_back(Lens<double>::Load<kMaxTerms>(
          layout,
          TermsOf(ModelOf(camera), parameters, CentreOf(ModelOf(camera), parameters)).data()));
      uint32_t& bits = refined_.emplace_back();
      for (int k = 0; k < kMaxTerms && !constants.cameras[camera]; ++k) {
        bits |= IsRefined(layout.terms[k], options) ? 1U << k : 0;
      }
    }
    SamplePoints();
    MeasureNoise();
  }

  // Cameras with the fewest observations come first, in case the windows run out.
  std::vector<OpenIntrinsic> Run() const {
    std::vector<std::vector<int32_t>> seeds(model_.cameras.size());
    std::vector<std::pair<int64_t, int32_t>> order(seeds.size());
    for (size_t i = 0; i < links_.images.size(); ++i) {
      const ImageLinks& image = links_.images[i];
      if (image.views > 0) seeds[image.camera].push_back(FrameOf(i));
      order[image.camera] = {order[image.camera].first + image.views, image.camera};
    }
    std::sort(order.begin(), order.end());
    std::vector<bool> cleared(seeds.size());
    const auto seed_of = [&](int32_t camera, int turn) {
      return seeds[camera][(2 * turn + 1) * seeds[camera].size() / (2 * size_t{kWindowsPerCamera})];
    };
    const auto is_wanted = [&](int32_t camera) {
      return !seeds[camera].empty() && !constants_.cameras[camera] && !cleared[camera];
    };
    std::map<int32_t, Window> examined;  // By their seeds.
    std::set<std::vector<int32_t>> used;
    std::vector<OpenIntrinsic> open;
    for (size_t place = 0; place < order.size() && used.size() < kMaxWindows; ++place) {
      const int32_t camera = order[place].second;
      if (!is_wanted(camera)) continue;
      Evidence sum;
      std::vector<bool> covered(frames_.size());
      for (int turn = 0; turn < kWindowsPerCamera && !cleared[camera]; ++turn) {
        const int32_t seed = seed_of(camera, turn);
        if (covered[seed] || frames_[seed].images > kWindowImages) continue;
        if (examined.count(seed) == 0) {
          // Other threads take windows that may be wanted later, which changes no result.
          std::vector<int32_t> batch = {seed};
          const auto threads = static_cast<size_t>(geometry_.threads->size());
          for (size_t k = place + 1; k < order.size() && batch.size() < threads; ++k) {
            if (is_wanted(order[k].second)) batch.push_back(seed_of(order[k].second, 0));
          }
          ExamineAll(batch, examined);
        }
        Window& window = examined[seed];
        used.insert(window.frames);
        for (const int32_t frame : window.frames) covered[frame] = true;
        for (const auto& [other, evidence] : window.evidence) {
          if (evidence.radii > 0 && !evidence.AnyOpen()) cleared[other] = true;
        }
        sum.Add(window.evidence[camera]);
        if (sum.radii > 0 && !sum.AnyOpen()) cleared[camera] = true;
      }
      for (int k = 0; k < kMaxTerms && !cleared[camera]; ++k) {
        if (!sum.IsOpen(k)) continue;
        open.push_back({model_.cameras[camera].id, k, ParameterNames(ModelOf(camera))[k],
                        1 / std::sqrt(sum.information[k])});
      }
    }
    return open;
  }

 private:
  struct Frame {
    int64_t views = 0, images = 0;
    std::vector<int32_t> points;  // An even sample of those that it sees.
  };
  struct Window {
    std::vector<int32_t> frames;
    std::map<int32_t, Evidence> evidence;  // By camera.
  };
  // The first columns of the variables of a window.
  struct Columns {
    std::map<int32_t, int> poses, mounts, lenses;
    int size = 0;
  };

  int32_t FrameOf(size_t image) const { return geometry_.PoseOf(links_.images[image], image); }
  const CameraModel& ModelOf(int32_t camera) const {
    return *FindCameraModel(model_.cameras[camera].model);
  }
  // Of its k-th parameter.
  bool Refines(int32_t camera, int k) const { return (refined_[camera] >> k & 1) != 0; }

  // Every so many of an image's views. Each part of a large model starts at another phase.
  void SamplePoints() {
    constexpr int64_t kGrain = 1 << 16;
    struct Credit {
      int64_t left, views;
    };
    const auto& starts = links_.track_starts;
    const int64_t parts = DivideUp(links_.point_count(), kGrain);
    std::vector<std::vector<std::pair<int32_t, int32_t>>> samples(parts);
    geometry_.threads->ForRanges(links_.point_count(), kGrain, [&](Range points) {
      const int64_t part = points.begin / kGrain;
      std::vector<Credit> credits;
      for (const ImageLinks& image : links_.images) {
        credits.push_back({image.views - image.views * part / parts, image.views});
      }
      std::vector<std::pair<int32_t, int32_t>> found;
      auto point = static_cast<int32_t>(points.begin);
      for (int64_t i = starts[points.begin], end = starts[points.end]; i < end; ++i) {
        Credit& credit = credits[links_.view_images[i]];
        if ((credit.left -= kPointsPerImage) > 0) continue;
        credit.left += credit.views;
        while (starts[point + 1] <= i) ++point;
        found.emplace_back(links_.view_images[i], point);
      }
      samples[part] = std::move(found);
    });
    for (const auto& part : samples) {
      for (const auto& [image, point] : part) frames_[FrameOf(image)].points.push_back(point);
    }
  }

  // From the median error, and for the share of it that the unknowns have absorbed.
  void MeasureNoise() {
    constexpr size_t kSamples = 4096;
    std::vector<double> squares;
    for (size_t i = 0; i < errors_.size(); i += errors_.size() / kSamples + 1) {
      squares.push_back(errors_[i].squared());
    }
    int64_t seen_points = links_.point_count();
    for (int64_t i = 0; i < links_.point_count() && !options_.local_images.empty(); ++i) {
      seen_points -= links_.Track(i).size() == 0 ? 1 : 0;
    }
    const double rows = 2.0 * static_cast<double>(errors_.size());
    const double unknowns = (options_.refine_points ? 3.0 * static_cast<double>(seen_points) : 0) +
                            (options_.refine_poses ? 6.0 * static_cast<double>(frames_.size()) : 0);
    constexpr double kMinRedundancy = 0.1;
    noise_ = std::sqrt(Median(squares) / (2 * std::log(2)) /
                       std::max(1 - unknowns / rows, kMinRedundancy));
  }

  // Each further frame is the least tied to the window of those that are tied well, so that the
  // frames of a video are not all but the same.
  std::vector<int32_t> Grow(int32_t seed) const {
    constexpr int kWellTied = kPointsPerImage;
    std::vector<int32_t> window = {seed};
    std::map<int32_t, int> ties;
    for (int64_t images = 0; window.size() < kWindowFrames &&
                             (images += frames_[window.back()].images) < kWindowImages;) {
      for (const int32_t point : frames_[window.back()].points) {
        for (int64_t i = links_.track_starts[point]; i < links_.track_starts[point + 1]; ++i) {
          ++ties[FrameOf(links_.view_images[i])];
        }
      }
      for (const int32_t frame : window) ties.erase(frame);
      if (ties.empty()) break;
      const auto rank = [](int count) { return count >= kWellTied ? count : INT32_MAX - count; };
      window.push_back(std::min_element(ties.begin(), ties.end(), [&](auto a, auto b) {
                         return rank(a.second) < rank(b.second);
                       })->first);
    }
    std::sort(window.begin(), window.end());
    return window;
  }

  Columns Arrange(const std::vector<int32_t>& window) const {
    Columns columns;
    const auto add = [&](std::map<int32_t, int>& firsts, int32_t key, int width) {
      if (firsts.try_emplace(key, columns.size).second) columns.size += width;
    };
    for (size_t i = 0; i < links_.images.size(); ++i) {
      const ImageLinks& image = links_.images[i];
      if (image.views == 0 || !std::binary_search(window.begin(), window.end(), FrameOf(i)))
        continue;
      add(columns.poses, FrameOf(i), constants_.poses[FrameOf(i)] ? 0 : 6);
      if (const int32_t mount = geometry_.MountOf(image); !constants_.mounts[mount]) {
        add(columns.mounts, mount, 6);
      }
      add(columns.lenses, image.camera, __builtin_popcount(refined_[image.camera]));
    }
    return columns;
  }

  ReducedSystem::Row PoseRow(const Columns& columns, int32_t pose, const double* by_pose,
                             int32_t mount, const double* by_mount) const {
    ReducedSystem::Row row;
    const auto mounted = columns.mounts.find(mount);
    for (int k = 0, first = columns.poses.at(pose); k < 6; ++k) {
      if (!constants_.poses[pose]) row.Add(first + k, by_pose[k]);
      if (mounted != columns.mounts.end()) row.Add(mounted->second + k, by_mount[k]);
    }
    return row;
  }

  void AddView(const Columns& columns, int32_t point, int32_t image, ReducedSystem& system,
               Evidence& evidence) const {
    const ImageLinks& link = links_.images[image];
    const int32_t pose = FrameOf(image), mount = geometry_.MountOf(link);
    const SE3<double> rig = geometry_.Pose(pose), camera = geometry_.Mount(mount);
    const Point in_rig = rig.Local(geometry_.Position(point)), local = camera.Local(in_rig);
    double by_pose[2 * 6], by_mount[2 * 6], by_lens[2 * kMaxTerms], by_point[2 * 3];
    Matrix<double, 2, 3> by_local;
    const Vector<double, 2> offset =
        lenses_[link.camera].Linearize<kMaxTerms>(layouts_[link.camera], local, by_local, by_lens);
    ChainThrough(rig, in_rig, ChainThrough(camera, local, by_local, by_mount), by_pose)
        .Store(by_point);
    for (size_t axis = 0; axis < 2; ++axis) {
      ReducedSystem::Row row =
          PoseRow(columns, pose, by_pose + 6 * axis, mount, by_mount + 6 * axis);
      for (int k = 0, column = columns.lenses.at(link.camera); k < kMaxTerms; ++k) {
        if (!Refines(link.camera, k)) continue;
        row.Add(column++, by_lens[kMaxTerms * axis + k]);
        evidence.slopes[k] += std::pow(by_lens[kMaxTerms * axis + k], 2);
      }
      evidence.radii += offset[axis] * offset[axis];
      system.Add(row, constants_.HasPoint(point) ? Point{} : Point::Load(by_point + 3 * axis));
    }
  }

  // `noise` is that of a row of the system.
  void AddPriors(const Columns& columns, double noise, ReducedSystem& system) const {
    for (size_t i = 0; i < priors_.poses().size(); ++i) {
      const int32_t pose = priors_.poses()[i], mount = priors_.mounts()[i];
      if (columns.poses.count(pose) == 0) continue;
      double prior[kPriorData], residual[3], by_pose[3 * 6], by_mount[3 * 6];
      std::copy_n(&priors_.data()[kPriorData * i], kPriorData, prior);
      for (int k = 3; k < kPriorData; ++k) prior[k] *= noise;
      CentreError().Linearize(prior, &geometry_.poses[size_t{Geometry::kPoseSize} * pose],
                              &geometry_.mounts[size_t{Geometry::kPoseSize} * mount], residual,
                              by_pose, by_mount);
      for (size_t axis = 0; axis < 3; ++axis) {
        system.Add(PoseRow(columns, pose, by_pose + 6 * axis, mount, by_mount + 6 * axis));
      }
    }
  }

  void ExamineAll(const std::vector<int32_t>& seeds, std::map<int32_t, Window>& examined) const {
    std::vector<std::pair<int32_t, Window*>> work;
    for (const int32_t seed : seeds) {
      const auto [entry, is_new] = examined.try_emplace(seed);
      if (is_new && frames_[seed].images <= kWindowImages) work.emplace_back(seed, &entry->second);
    }
    geometry_.threads->For(static_cast<int64_t>(work.size()), [&](int64_t task, int) {
      Window& window = *work[task].second;
      window.frames = Grow(work[task].first);
      window.evidence = Examine(window.frames);
    });
  }

  // By camera. Each observation stands in for those of its frames that the sample leaves out.
  std::map<int32_t, Evidence> Examine(const std::vector<int32_t>& window) const {
    constexpr double kOutlier = 5,
                     kMinNoise = 1e-4;  // The second is a share of the pixels' radius.
    const Columns columns = Arrange(window);
    std::vector<int32_t> points;
    double views = 0, used = 0, radii = 0;
    for (const int32_t frame : window) {
      points.insert(points.end(), frames_[frame].points.begin(), frames_[frame].points.end());
      views += static_cast<double>(frames_[frame].views);
    }
    std::sort(points.begin(), points.end());
    points.erase(std::unique(points.begin(), points.end()), points.end());
    ReducedSystem system(columns.size);
    std::map<int32_t, Evidence> evidence;
    for (const int32_t point : points) {
      for (int64_t i = links_.track_starts[point]; i < links_.track_starts[point + 1]; ++i) {
        const int32_t image = links_.view_images[i];
        if (columns.poses.count(FrameOf(image)) == 0) continue;
        if (errors_[i].behind() || errors_[i].squared() > std::pow(kOutlier * noise_, 2)) continue;
        AddView(columns, point, image, system, evidence[links_.images[image].camera]);
        ++used;
      }
      system.EliminatePoint();
    }
    if (used == 0) return {};
    for (const auto& [camera, found] : evidence) radii += found.radii;
    const double noise =
        std::max(noise_, kMinNoise * std::sqrt(radii / used)) * std::sqrt(used / views);
    AddPriors(columns, noise, system);
    const std::vector<double> variances = std::move(system).Variances();
    for (auto& [camera, found] : evidence) {
      for (int k = 0, column = columns.lenses.at(camera); k < kMaxTerms; ++k) {
        if (!Refines(camera, k)) continue;
        found.information[k] = 1 / (noise * noise * variances[column++]);
      }
    }
    return evidence;
  }

  const ColmapModel& model_;
  const Links& links_;
  const Geometry& geometry_;
  const ViewErrors& errors_;
  const Priors& priors_;
  const Constants& constants_;
  const ColmapOptions& options_;
  std::vector<Frame> frames_;
  std::vector<LensLayout> layouts_;
  std::vector<Lens<double>> lenses_;  // Their pixels are measured from the principal point.
  std::vector<uint32_t> refined_;     // For each camera, a bit for each parameter.
  double noise_ = 0;                  // Of a pixel's coordinate.
};

}  // namespace

std::vector<OpenIntrinsic> FindOpenIntrinsics(const ColmapModel& model, const Links& links,
                                              const Geometry& geometry, const ViewErrors& errors,
                                              const Priors& priors, const Constants& constants,
                                              const ColmapOptions& options) {
  const bool refines =
      options.refine_focal_length || options.refine_distortion || options.refine_principal_point;
  const bool any_free = std::any_of(
      links.images.begin(), links.images.end(),
      [&](const ImageLinks& image) { return image.views > 0 && !constants.cameras[image.camera]; });
  if (!refines || !any_free) return {};
  return Examiner(model, links, geometry, errors, priors, constants, options).Run();
}

std::string Describe(const std::vector<OpenIntrinsic>& intrinsics) {
  constexpr size_t kMaxNamed = 12;
  std::string text = "intrinsics that the observations leave open, and that are better fixed:";
  for (size_t i = 0; i < std::min(intrinsics.size(), kMaxNamed); ++i) {
    const OpenIntrinsic& open = intrinsics[i];
    const char* kind = open.name[0] == 'f'   ? "focal length"
                       : open.name[0] == 'c' ? "principal point"
                                             : "distortion";
    absl::StrAppendFormat(&text, "%s camera %d's %s %s (+-%.2g)", i == 0 ? "" : ",", open.camera_id,
                          kind, open.name, open.deviation);
  }
  if (intrinsics.size() > kMaxNamed) {
    absl::StrAppendFormat(&text, ", and %d more", intrinsics.size() - kMaxNamed);
  }
  return text;
}

}  // namespace piazzi::internal::colmap
