#include "problems/bundle_adjustment/colmap/errors.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>
#include <functional>

#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/formats.h"
#include "problems/bundle_adjustment/tally.h"

namespace piazzi::internal::colmap {

void CheckSupported(const ColmapModel& model, const Links& links) {
  for (const ImageLinks& image : links.images) {
    const ColmapModel::Camera& camera = model.cameras[image.camera];
    if (image.views == 0 || FindCameraModel(camera.model)->supported()) continue;
    throw Failure(InvalidInput(absl::StrCat(
        FileName(kCameras, model.format), ": camera ", camera.id, ": the model ", camera.model,
        " is not supported; the pinhole, radial, OpenCV and fisheye models are")));
  }
}

Projector::Projector(const Links& links, const Geometry& geometry,
                     const std::vector<ColmapModel::Camera>& cameras)
    : links_(links), geometry_(geometry) {
  for (size_t i = 0; i < cameras.size(); ++i) {
    const CameraModel& model = *FindCameraModel(cameras[i].model);
    lenses_.push_back(Lens<double>::Load<kMaxTerms>(
        model.layout, model.Terms(cameras[i].parameters, links.centres[i]).data()));
  }
  for (size_t i = 0; i < links.images.size(); ++i) {
    const ImageLinks& link = links.images[i];
    const SE3<double>& pose = poses_.emplace_back(geometry.Pose(geometry.PoseOf(link, i)) *
                                                  geometry.Mount(geometry.MountOf(link)));
    images_.push_back(
        {pose.rotation.ToMatrix().Transposed(), pose.translation, &lenses_[link.camera]});
  }
}

ViewError Projector::Measure(const Sight& sight, const Point& position) const {
  const Image& image = images_[sight.image];
  const Lens<double>& lens = *image.lens;
  const Point local = image.from_world * (position - image.centre);
  const Vector<double, 2> error = lens.Project(local) - sight.pixel;
  return {Dot(error, error),
          local[2] <= 0 &&
              (!lens.fisheye() || Dot(lens.Direction(sight.pixel[0], sight.pixel[1]), local) <= 0)};
}

Vector<double, 2> Projector::Linearize(const Sight& sight, const Point& position,
                                       Matrix<double, 2, 3>& by_position) const {
  const Image& image = images_[sight.image];
  double unused[2];
  const Vector<double, 2> pixel = image.lens->Linearize<1>(
      {}, image.from_world * (position - image.centre), by_position, unused);
  by_position = by_position * image.from_world;
  return pixel - sight.pixel;
}

void Projector::MeasureAll(ViewErrors& errors) const {
  errors.resize(links_.view_count());
  geometry_.threads->ForRanges(links_.point_count(), kPointGrain, [&](Range points) {
    for (int64_t point = points.begin; point < points.end; ++point) {
      const Point position = geometry_.Position(point);
      const Range track = links_.Track(point);
      for (int64_t i = track.begin; i < track.end; ++i) errors[i] = Measure(SightOf(i), position);
    }
  });
}

ViewErrors MeasureErrors(const ColmapModel& model, const Links& links, ThreadPool& threads) {
  CheckSupported(model, links);
  Geometry geometry(model, links, threads);
  geometry.LoadPoints(model);
  ViewErrors errors;
  Projector(links, geometry, model.cameras).MeasureAll(errors);
  return errors;
}

SceneStatistics Summarize(const ViewErrors& errors, const Links& links, ThreadPool& threads) {
  const auto tally_of = [&](Range points) {
    SceneTally tally;
    for (int64_t i = links.track_starts[points.begin]; i < links.track_starts[points.end]; ++i) {
      tally.AddView(errors[i].squared(), errors[i].behind());
    }
    for (int64_t i = points.begin; i < points.end; ++i) tally.AddPoint(links.Track(i).size());
    return tally;
  };
  auto tally =
      threads.Reduce<SceneTally>(links.point_count(), kPointGrain, tally_of, std::plus<>());
  for (const ImageLinks& image : links.images) tally.AddCamera(image.views);
  return tally.Statistics();
}

double CostOf(const ViewErrors& errors, const Loss& loss, ThreadPool& threads) {
  return threads.Sum(static_cast<int64_t>(errors.size()), 4 * kPointGrain, [&](Range range) {
    double sum = 0;
    for (int64_t i = range.begin; i < range.end; ++i) sum += loss(errors[i].squared());
    return sum / 2;
  });
}

void StorePoints(const Geometry& geometry, const ViewErrors& errors, const Links& links,
                 ColmapModel& model) {
  geometry.threads->ForRanges(links.point_count(), kPointGrain, [&](Range points) {
    for (int64_t point = points.begin; point < points.end; ++point) {
      geometry.Position(point).Store(model.points[point].position.data());
      const Range track = links.Track(point);
      if (track.size() == 0) continue;
      double sum = 0;
      for (int64_t i = track.begin; i < track.end; ++i) sum += std::sqrt(errors[i].squared());
      model.points[point].error = sum / static_cast<double>(track.size());
    }
  });
}

bool RemoveOutliers(const ViewErrors& errors, const Links& links, double max_error,
                    ThreadPool& threads, ColmapModel& model) {
  const auto is_good = [&](const ViewError& error) {
    return !error.behind() && error.squared() <= max_error * max_error;
  };
  constexpr uint64_t kRemoved = ColmapModel::kNoPoint;
  std::atomic<bool> any = false;
  threads.ForRanges(links.point_count(), kPointGrain, [&](Range points) {
    for (int64_t p = points.begin; p < points.end; ++p) {
      const auto [first, last] = links.Track(p);
      const int64_t good = std::count_if(errors.begin() + first, errors.begin() + last, is_good);
      if (good == last - first) continue;
      any.store(true, std::memory_order_relaxed);
      ColmapModel::Point& point = model.points[p];
      if (good < 2) point.id = kRemoved;
      size_t kept = 0;
      for (int64_t i = first; i < last; ++i) {
        const ColmapModel::View view = point.track[i - first];
        if (good >= 2 && is_good(errors[i])) {
          point.track[kept++] = view;
        } else {
          model.images[links.view_images[i]].keypoints[view.keypoint].point_id = kRemoved;
        }
      }
      point.track.resize(kept);
    }
  });
  if (!any) return false;
  model.points.erase(
      std::remove_if(model.points.begin(), model.points.end(),
                     [](const ColmapModel::Point& point) { return point.id == kRemoved; }),
      model.points.end());
  return true;
}

}  // namespace piazzi::internal::colmap
