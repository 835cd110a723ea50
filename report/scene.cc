#include "report/scene.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "problems/bundle_adjustment/colmap/errors.h"

namespace piazzi::report {
namespace {

using Name = std::function<std::string(int64_t)>;

// What the two kinds of scene have in common.
struct Scene {
  struct Camera {
    Position centre, direction;
  };
  struct Observation {
    int32_t camera, point;
    float error;
    bool behind;
  };

  std::vector<Camera> cameras;
  std::vector<Position> points;
  std::vector<Observation> observations;
  Name camera_name, point_name;

  std::string ObservationName(int64_t index) const {
    const Observation& seen = observations[index];
    return absl::StrCat(point_name(seen.point), " in ", camera_name(seen.camera));
  }
};

// Warns of the indices below `count` that are at fault, with their number and the first of them.
void WarnOf(const char* what, size_t count, const std::function<bool(size_t)>& at_fault,
            const Name& name, Page& page) {
  int64_t found = 0, first = 0;
  for (size_t i = 0; i < count; ++i) {
    if (at_fault(i) && found++ == 0) first = static_cast<int64_t>(i);
  }
  if (found == 0) return;
  page.warnings.push_back(
      absl::StrFormat("%s: %d of %d, such as %s.", what, found, count, name(first)));
}

// The number of groups of cameras that share no point.
int64_t CountParts(const Scene& scene, const std::vector<int32_t>& camera_views) {
  std::vector<int32_t> parent(scene.cameras.size()), first_camera(scene.points.size(), -1);
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int32_t camera) {
    while (parent[camera] != camera) camera = parent[camera] = parent[parent[camera]];
    return camera;
  };
  for (const Scene::Observation& seen : scene.observations) {
    int32_t& first = first_camera[seen.point];
    if (first < 0) first = seen.camera;
    parent[root(seen.camera)] = root(first);
  }
  int64_t parts = 0;
  for (size_t camera = 0; camera < parent.size(); ++camera) {
    parts += camera_views[camera] > 0 && parent[camera] == static_cast<int32_t>(camera) ? 1 : 0;
  }
  return parts;
}

// For each point, whether any of its rays is at a degree or more to its first.
std::vector<bool> FindParallax(const Scene& scene) {
  const double least_cosine = std::cos(M_PI / 180);
  std::vector<int32_t> first_camera(scene.points.size(), -1);
  std::vector<bool> wide(scene.points.size());
  for (const Scene::Observation& seen : scene.observations) {
    if (wide[seen.point]) continue;
    int32_t& first = first_camera[seen.point];
    if (first < 0) first = seen.camera;
    const auto ray = [&](int32_t camera) {
      using V = Vector<double, 3>;
      return V::Load(scene.points[seen.point].data()) -
             V::Load(scene.cameras[camera].centre.data());
    };
    const auto a = ray(first), b = ray(seen.camera);
    wide[seen.point] = Dot(a, b) < least_cosine * std::sqrt(Dot(a, a) * Dot(b, b));
  }
  return wide;
}

void WarnOfWeaknesses(const Scene& scene, const std::vector<int32_t>& point_views, Page& page) {
  constexpr int kMinViews = 6;
  std::vector<int32_t> camera_views(scene.cameras.size());
  for (const Scene::Observation& seen : scene.observations) ++camera_views[seen.camera];
  if (const int64_t parts = CountParts(scene, camera_views); parts > 1) {
    page.warnings.push_back(absl::StrFormat(
        "Free gauge: the cameras fall into %d groups that share no point, so no observation says "
        "where one group is relative to another.",
        parts));
  }
  const auto cameras = [&](const char* what, const std::function<bool(size_t)>& at_fault) {
    WarnOf(what, scene.cameras.size(), at_fault, scene.camera_name, page);
  };
  const auto points = [&](const char* what, const std::function<bool(size_t)>& at_fault) {
    WarnOf(what, scene.points.size(), at_fault, scene.point_name, page);
  };
  WarnOf(
      "Observations of points behind their cameras, which cannot be right",
      scene.observations.size(), [&](size_t i) { return scene.observations[i].behind; },
      [&](int64_t i) { return scene.ObservationName(i); }, page);
  cameras("Cameras without observations, which stay as they are",
          [&](size_t i) { return camera_views[i] == 0; });
  points("Points without observations, which stay as they are",
         [&](size_t i) { return point_views[i] == 0; });
  points("Points seen once, whose depth is arbitrary",
         [&](size_t i) { return point_views[i] == 1; });
  cameras("Poor conditioning: cameras with fewer than six observations",
          [&](size_t i) { return camera_views[i] > 0 && camera_views[i] < kMinViews; });
  const std::vector<bool> wide = FindParallax(scene);
  points(
      "Poor conditioning: points whose rays meet at less than a degree, so that their depth is "
      "uncertain",
      [&](size_t i) { return point_views[i] > 1 && !wide[i]; });
}

void Add(Stage stage, const Scene& scene, Page& page) {
  Tally tally;
  std::vector<int32_t> views(scene.points.size());
  std::vector<float> sums(scene.points.size());
  for (const Scene::Observation& seen : scene.observations) {
    tally.Add(tally.count(), seen.error);
    ++views[seen.point];
    sums[seen.point] += seen.error;
  }
  page.measure = "error in pixels";
  page.SetResiduals(stage, tally, [&](int64_t i) { return scene.ObservationName(i); });

  const auto points = static_cast<int64_t>(scene.points.size());
  Figure& figure = page.figures[stage].emplace(points, [&](int64_t i) { return scene.points[i]; });
  figure.Sample(points, Figure::kMaxPoints, [&](int64_t i) {
    figure.AddPoint(scene.points[i],
                    views[i] > 0 ? sums[i] / static_cast<float>(views[i]) : Figure::kUnmeasured);
  });
  figure.Sample(static_cast<int64_t>(scene.cameras.size()), Figure::kMaxCameras, [&](int64_t i) {
    figure.AddCamera(scene.cameras[i].centre, scene.cameras[i].direction);
  });
  if (stage == kAfter) WarnOfWeaknesses(scene, views, page);
}

Position ToPosition(const Vector<double, 3>& vector) { return {vector[0], vector[1], vector[2]}; }

}  // namespace

void AddScene(Stage stage, const internal::BalView& bal, Page& page) {
  Scene scene;
  for (const double* camera = bal.cameras.begin(); camera < bal.cameras.end();
       camera += BalScene::kCameraSize) {
    const double inverse[] = {-camera[0], -camera[1], -camera[2]};
    const double back[] = {-camera[3], -camera[4], -camera[5]}, ahead[] = {0, 0, -1};
    Scene::Camera& placed = scene.cameras.emplace_back();
    RotateByAngleAxis(inverse, back, placed.centre.data());
    RotateByAngleAxis(inverse, ahead, placed.direction.data());
  }
  for (const double* point = bal.points.begin(); point < bal.points.end(); point += 3) {
    scene.points.push_back({point[0], point[1], point[2]});
  }
  scene.observations.reserve(bal.camera_indices.size());
  for (int64_t i = 0; i < bal.camera_indices.size(); ++i) {
    const double* camera = &bal.cameras[int64_t{BalScene::kCameraSize} * bal.camera_indices[i]];
    double local[3], error[2];
    ToBalCameraFrame(camera, scene.points[bal.point_indices[i]].data(), local);
    BalPixelError(&bal.pixels[2 * i], camera, local, error);
    const auto length = static_cast<float>(std::sqrt(error[0] * error[0] + error[1] * error[1]));
    scene.observations.push_back(
        {bal.camera_indices[i], bal.point_indices[i], length, local[2] >= 0});
  }
  scene.camera_name = [](int64_t i) { return absl::StrCat("camera ", i); };
  scene.point_name = [](int64_t i) { return absl::StrCat("point ", i); };
  if (stage == kAfter && !scene.observations.empty()) {
    page.warnings.emplace_back(
        "Free gauge: nothing is held fixed, so the scene's position, orientation and scale are "
        "arbitrary. Align it before you compare it with another.");
  }
  Add(stage, scene, page);
}

void AddScene(Stage stage, const ColmapModel& model, Context& context, Page& page) {
  namespace colmap = internal::colmap;
  const colmap::Links links = colmap::Link(model, context.host().threads());
  const colmap::ViewErrors errors = MeasureErrors(model, links, context.host().threads());
  Scene scene;
  for (size_t image = 0; image < model.images.size(); ++image) {
    const SE3<double> pose = CameraFromWorld(model, links, image).Inverse();
    scene.cameras.push_back({ToPosition(pose.translation),
                             ToPosition(pose.rotation * Vector<double, 3>{0.0, 0.0, 1.0})});
  }
  for (size_t point = 0; point < model.points.size(); ++point) {
    scene.points.push_back(model.points[point].position);
    for (int64_t i = links.track_starts[point]; i < links.track_starts[point + 1]; ++i) {
      scene.observations.push_back({links.view_images[i], static_cast<int32_t>(point),
                                    static_cast<float>(std::sqrt(errors[i].squared())),
                                    errors[i].behind()});
    }
  }
  scene.camera_name = [&](int64_t i) { return model.images[i].name; };
  scene.point_name = [&](int64_t i) { return absl::StrCat("point ", model.points[i].id); };
  Add(stage, scene, page);
}

}  // namespace piazzi::report
