#include "piazzi/problems/bundle_adjustment/internal/colmap/errors.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "piazzi/problems/bundle_adjustment/internal/colmap/camera_models.h"
#include "piazzi/problems/bundle_adjustment/internal/colmap/formats.h"

namespace piazzi::internal::colmap {

void CheckSupported(const ColmapModel& model, const Links& links) {
  for (const ImageLinks& image : links.images) {
    const ColmapModel::Camera& camera = model.cameras[image.camera];
    if (image.views == 0 || FindCameraModel(camera.model)->supported()) continue;
    throw Failure(Unavailable(absl::StrCat(
        FileName(kCameras, model.format), ": camera ", camera.id, ": the model ", camera.model,
        " is not supported; the pinhole, radial, OpenCV and fisheye models are")));
  }
}

std::vector<ViewError> MeasureErrors(const ColmapModel& model, const Links& links,
                                     ThreadPool& threads) {
  CheckSupported(model, links);
  std::vector<Lens<double>> lenses;
  for (const ColmapModel::Camera& camera : model.cameras) {
    std::vector<double> values = camera.parameters;
    values.resize(kMostTerms);
    lenses.push_back(
        Lens<double>::Load<kMostTerms>(FindCameraModel(camera.model)->layout, values.data()));
  }
  std::vector<SE3<double>> poses;
  for (size_t i = 0; i < model.images.size(); ++i) {
    poses.push_back(CameraFromWorld(model, links, i));
  }

  constexpr int64_t kGrain = 1 << 11;
  std::vector<ViewError> errors(links.view_images.size());
  threads.ForRanges(static_cast<int64_t>(model.points.size()), kGrain, [&](Range points) {
    for (int64_t p = points.begin, i = links.track_starts[p]; p < points.end; ++p) {
      const auto position = Vector<double, 3>::Load(model.points[p].position.data());
      for (const ColmapModel::View& view : model.points[p].track) {
        const int32_t image = links.view_images[i];
        const ColmapModel::Keypoint& keypoint = model.images[image].keypoints[view.keypoint];
        const Vector<double, 3> local = poses[image] * position;
        const Vector<double, 2> error = lenses[links.images[image].camera].Project(local) -
                                        Vector<double, 2>{keypoint.x, keypoint.y};
        errors[i++] = {Dot(error, error), local[2] <= 0};
      }
    }
  });
  return errors;
}

void RecordErrors(const std::vector<ViewError>& errors, ColmapModel& model) {
  const ViewError* error = errors.data();
  for (ColmapModel::Point& point : model.points) {
    if (point.track.empty()) continue;
    double sum = 0;
    for (size_t view = 0; view < point.track.size(); ++view) sum += std::sqrt(error++->squared);
    point.error = sum / static_cast<double>(point.track.size());
  }
}

bool RemoveOutliers(const std::vector<ViewError>& errors, const Links& links, double max_error,
                    ColmapModel& model) {
  const auto is_good = [&](const ViewError& error) {
    return !error.behind && error.squared <= max_error * max_error;
  };
  if (std::all_of(errors.begin(), errors.end(), is_good)) return false;
  std::vector<ColmapModel::Point> kept;
  for (size_t p = 0; p < model.points.size(); ++p) {
    ColmapModel::Point& point = model.points[p];
    const int64_t first = links.track_starts[p], last = links.track_starts[p + 1];
    const int64_t good = std::count_if(errors.begin() + first, errors.begin() + last, is_good);
    const bool survives = good >= std::min<int64_t>(2, last - first);
    std::vector<ColmapModel::View> track;
    for (int64_t i = first; i < last; ++i) {
      const ColmapModel::View view = point.track[i - first];
      if (survives && is_good(errors[i])) {
        track.push_back(view);
      } else {
        model.images[links.view_images[i]].keypoints[view.keypoint].point_id =
            ColmapModel::kNoPoint;
      }
    }
    point.track = std::move(track);
    if (survives) kept.push_back(std::move(point));
  }
  model.points = std::move(kept);
  return true;
}

}  // namespace piazzi::internal::colmap
