// The covariance of a whole model would cost more than its solve. But part of the data never tells
// more than all of it, so a camera is cleared by a window of a few frames and some of their points,
// with a dense reduced system.
#include "problems/bundle_adjustment/colmap/open_intrinsics.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "piazzi/math/internal/small_cholesky.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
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

// The normal equations of everything but the points, as a packed triangle.
class ReducedSystem {
 public:
  using Row = std::vector<std::pair<int, double>>;

  explicit ReducedSystem(int size) : size_(size), values_(TriangleSize(size)), diagonal_(size) {}

  // Adds a row of the Jacobian, whose derivative by the present point is `by_point`.
  void Add(const Row& row, const Point& by_point = {}) {
    for (const auto& [i, a] : row) {
      diagonal_[i] += a * a;
      for (const auto& [j, b] : row) {
        if (j <= i) values_[InTriangle(i, j)] += a * b;
      }
      if (Dot(by_point, by_point) > 0) coupling_.emplace_back(i, a * by_point);
    }
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j <= i; ++j) point_[InTriangle(i, j)] += by_point[i] * by_point[j];
    }
  }

  void EliminatePoint() {
    std::stable_sort(coupling_.begin(), coupling_.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    size_t count = 0;
    for (const auto& [column, value] : coupling_) {
      if (count > 0 && coupling_[count - 1].first == column) {
        coupling_[count - 1].second = coupling_[count - 1].second + value;
      } else {
        coupling_[count++] = std::pair(column, value);
      }
    }
    const double trace = point_[0] + point_[2] + point_[5];
    for (int i = 0; i < 3; ++i) point_[InTriangle(i, i)] += kDamping * trace;
    if (count > 0) InvertPackedFactor(3, point_.data());
    for (size_t a = 0; a < count; ++a) {
      Whiten(3, point_.data(), coupling_[a].second.entries);
      for (size_t b = 0; b <= a; ++b) {
        values_[InTriangle(coupling_[a].first, coupling_[b].first)] -=
            Dot(coupling_[a].second, coupling_[b].second);
      }
    }
    coupling_.clear();
    point_ = {};
  }

  std::vector<double> Variances() && {
    for (int i = 0; i < size_; ++i) {
      values_[InTriangle(i, i)] += diagonal_[i] > 0 ? kDamping * diagonal_[i] : 1;
    }
    InvertPackedFactor(size_, values_.data());
    std::vector<double> variances(size_);
    for (int i = 0; i < size_; ++i) {
      for (int j = 0; j <= i; ++j) variances[j] += std::pow(values_[InTriangle(i, j)], 2);
    }
    return variances;
  }

 private:
  static constexpr double kDamping = 1e-12;  // It holds the gauge.

  int size_;
  std::vector<double> values_, diagonal_;
  std::array<double, 6> point_ = {};
  std::vector<std::pair<int, Point>> coupling_;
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
    std::map<std::vector<int32_t>, std::map<int32_t, Evidence>> windows;
    std::vector<OpenIntrinsic> open;
    for (const auto& [views, camera] : order) {
      if (views == 0 || constants_.cameras[camera] || windows.size() >= kMaxWindows) continue;
      Evidence sum;
      std::vector<bool> covered(frames_.size());
      for (int turn = 0; turn < kWindowsPerCamera && !cleared[camera]; ++turn) {
        const int32_t seed =
            seeds[camera][(2 * turn + 1) * seeds[camera].size() / (2 * size_t{kWindowsPerCamera})];
        if (covered[seed] || frames_[seed].images > kWindowImages) continue;
        const auto [window, is_new] = windows.try_emplace(Grow(seed));
        if (is_new) window->second = Examine(window->first);
        for (const int32_t frame : window->first) covered[frame] = true;
        for (const auto& [other, evidence] : window->second) {
          if (evidence.radii > 0 && !evidence.AnyOpen()) cleared[other] = true;
        }
        sum.Add(window->second[camera]);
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
    row.reserve(2 * 6 + kMaxTerms);
    const auto mounted = columns.mounts.find(mount);
    for (int k = 0, first = columns.poses.at(pose); k < 6; ++k) {
      if (!constants_.poses[pose]) row.emplace_back(first + k, by_pose[k]);
      if (mounted != columns.mounts.end()) row.emplace_back(mounted->second + k, by_mount[k]);
    }
    return row;
  }

  void AddView(const Columns& columns, int32_t point, int32_t image, ReducedSystem& system,
               Evidence& evidence) const {
    const ImageLinks& link = links_.images[image];
    const AnyCamera functor{{layouts_[link.camera]}};
    const std::vector<double>& parameters = model_.cameras[link.camera].parameters;
    const int32_t pose = FrameOf(image), mount = geometry_.MountOf(link);
    double lens[kMaxTerms] = {}, centre[2] = {}, offset[2];
    std::copy(parameters.begin(), parameters.end(), lens);
    for (int k = 0; k < kMaxTerms; ++k) {
      const Term term = functor.layout.terms[k];
      if (term == kCx || term == kCy) centre[term - kCx] = lens[k];
    }
    double by_pose[2 * 6], by_mount[2 * 6], by_lens[2 * kMaxTerms], by_point[2 * 3];
    functor.Linearize(centre, &geometry_.poses[size_t{Geometry::kPoseSize} * pose],
                      &geometry_.mounts[size_t{Geometry::kPoseSize} * mount], lens,
                      &geometry_.points[size_t{3} * point], offset, by_pose, by_mount, by_lens,
                      by_point);
    for (size_t axis = 0; axis < 2; ++axis) {
      ReducedSystem::Row row =
          PoseRow(columns, pose, by_pose + 6 * axis, mount, by_mount + 6 * axis);
      for (int k = 0, column = columns.lenses.at(link.camera); k < kMaxTerms; ++k) {
        if (!Refines(link.camera, k)) continue;
        row.emplace_back(column++, by_lens[kMaxTerms * axis + k]);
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
  std::vector<uint32_t> refined_;  // For each camera, a bit for each parameter.
  double noise_ = 0;               // Of a pixel's coordinate.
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
