#include "problems/bundle_adjustment/colmap/constants.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace piazzi::internal::colmap {
namespace {

template <typename Record, typename Id>
std::vector<int32_t> Find(const std::vector<Record>& records, const std::vector<Id>& ids) {
  std::unordered_map<Id, int32_t> found;
  for (const Id id : ids) found.emplace(id, -1);
  for (size_t i = 0; i < records.size() && !ids.empty(); ++i) {
    if (const auto entry = found.find(records[i].id); entry != found.end()) {
      entry->second = static_cast<int32_t>(i);
    }
  }
  std::vector<int32_t> positions(ids.size());
  std::transform(ids.begin(), ids.end(), positions.begin(), [&](Id id) { return found[id]; });
  return positions;
}

template <typename Record, typename Id>
void Require(const std::vector<Record>& records, const std::vector<Id>& ids, const char* what) {
  const std::vector<int32_t> positions = Find(records, ids);
  const size_t missing = std::find(positions.begin(), positions.end(), -1) - positions.begin();
  if (missing == ids.size()) return;
  throw Failure(InvalidInput(absl::StrCat(what, " ", ids[missing], " is not in the model")));
}

// For each image, whether it is in the frame of a local one.
std::vector<bool> LocalImages(const ColmapModel& model, const Links& links,
                              const ColmapOptions& options) {
  std::vector<bool> local(model.images.size(), options.local_images.empty());
  std::vector<bool> frames(model.frames.size());
  for (const int32_t image : Find(model.images, options.local_images)) {
    local[image] = true;
    if (!frames.empty()) frames[links.images[image].frame] = true;
  }
  for (size_t i = 0; i < local.size() && !frames.empty(); ++i) {
    if (frames[links.images[i].frame]) local[i] = true;
  }
  return local;
}

}  // namespace

std::vector<int32_t> FindPoints(const ColmapModel& model, const std::vector<uint64_t>& ids) {
  return Find(model.points, ids);
}

void CheckIds(const ColmapModel& model, const ColmapOptions& options) {
  Require(model.images, options.local_images, "the local image");
  Require(model.images, options.constant_images, "the constant image");
  Require(model.cameras, options.constant_cameras, "the constant camera");
  Require(model.points, options.constant_points, "the constant point");
  std::vector<uint64_t> ids;
  for (const ControlPoint& control : options.control_points) {
    if (control.point_id) ids.push_back(*control.point_id);
  }
  Require(model.points, ids, "the control point");
}

void KeepLocalPoints(const ColmapModel& model, const ColmapOptions& options, ThreadPool& threads,
                     Links& links) {
  if (options.local_images.empty()) return;
  const std::vector<bool> local = LocalImages(model, links, options);
  UninitializedVector<int32_t> starts(links.track_starts.size());
  starts[0] = 0;
  threads.ForRanges(links.point_count(), kPointGrain, [&](Range points) {
    for (int64_t point = points.begin; point < points.end; ++point) {
      const Range track = links.Track(point);
      const int32_t* images = links.view_images.data();
      const bool seen = std::any_of(images + track.begin, images + track.end,
                                    [&](int32_t image) -> bool { return local[image]; });
      starts[point + 1] = seen ? static_cast<int32_t>(track.size()) : 0;
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (ImageLinks& image : links.images) image.views = 0;
  for (int64_t point = 0; point < links.point_count(); ++point) {
    for (int64_t to = starts[point], from = links.track_starts[point]; to < starts[point + 1];
         ++to, ++from) {
      ++links.images[links.view_images[to] = links.view_images[from]].views;
      links.pixels[2 * to] = links.pixels[2 * from];
      links.pixels[2 * to + 1] = links.pixels[2 * from + 1];
    }
  }
  links.track_starts = std::move(starts);
  links.view_images.resize(links.view_count());
  links.pixels.resize(2 * links.view_count());
}

Constants::Constants(const ColmapModel& model, const Links& links, const Geometry& geometry,
                     const ColmapOptions& options)
    : poses(geometry.pose_seen.size(), !options.refine_poses),
      mounts(geometry.mount_seen.size(), !options.refine_rigs),
      cameras(model.cameras.size()),
      all_points(!options.refine_points) {
  mounts[0] = true;
  const auto hold = [&](size_t image) {
    poses[geometry.PoseOf(links.images[image], image)] = true;
    mounts[geometry.MountOf(links.images[image])] = true;
  };
  for (const int32_t image : Find(model.images, options.constant_images)) hold(image);
  for (const int32_t camera : Find(model.cameras, options.constant_cameras)) cameras[camera] = true;
  const std::vector<bool> local = LocalImages(model, links, options);
  for (size_t image = 0; image < local.size(); ++image) {
    if (local[image]) continue;
    hold(image);
    cameras[links.images[image].camera] = true;
  }
  // Some may have been removed as outliers.
  for (const int32_t point : FindPoints(model, options.constant_points)) {
    if (point >= 0 && !all_points) points.push_back(point);
  }
  std::sort(points.begin(), points.end());
}

bool Constants::HasPoint(int64_t point) const {
  return all_points || std::binary_search(points.begin(), points.end(), point);
}

}  // namespace piazzi::internal::colmap
