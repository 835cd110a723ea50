#include "report/scene.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/errors.h"
#include "report/scene_data.h"

namespace piazzi::report {
namespace {

namespace colmap = internal::colmap;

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
    if (scene.colours.empty()) return;
    figure.colours.insert(figure.colours.end(), scene.colours[i].begin(), scene.colours[i].end());
  });
  figure.Sample(static_cast<int64_t>(scene.cameras.size()), Figure::kMaxCameras, [&](int64_t i) {
    const Scene::Camera& camera = scene.cameras[i];
    figure.AddCamera(camera.centre, camera.direction, camera.right, camera.down);
  });
  Describe(stage, scene, *page.reconstruction);
  if (stage == kAfter) WarnOfWeaknesses(scene, views, page);
}

Position ToPosition(const Vector<double, 3>& vector) { return {vector[0], vector[1], vector[2]}; }

// `half_size` is that of the image, in focal lengths. A wide lens is drawn as one of 110 degrees.
Scene::Camera PlaceCamera(const SE3<double>& to_world, double forward, double half_width,
                          double half_height) {
  constexpr double kWidest = 1.4;
  const double shrink = std::min(1.0, kWidest / std::max(half_width, half_height));
  const auto axis = [&](double x, double y, double z) {
    return ToPosition(to_world.rotation * Vector<double, 3>{x, y, z});
  };
  return {ToPosition(to_world.translation), axis(0, 0, forward), axis(shrink * half_width, 0, 0),
          axis(0, shrink * half_height, 0)};
}

void AddIntrinsics(Stage stage, size_t position, std::string camera, std::vector<std::string> names,
                   Span<const double> values, Page& page) {
  Reconstruction& reconstruction = *page.reconstruction;
  reconstruction.cameras = static_cast<int64_t>(position) + 1;
  if (position >= Reconstruction::kMaxIntrinsics) return;
  if (position == reconstruction.intrinsics.size()) reconstruction.intrinsics.emplace_back();
  Reconstruction::Intrinsics& entry = reconstruction.intrinsics[position];
  entry.camera = std::move(camera);
  entry.names = std::move(names);
  entry.values[stage].assign(values.begin(), values.end());
}

// A few cameras have a field each. Of many, those with images of one size share one. Returns each
// camera's.
std::vector<int32_t> AssignFields(const ColmapModel& model, const colmap::Links& links,
                                  Scene& scene) {
  constexpr size_t kMaxFields = 4;
  const bool shared = model.cameras.size() > kMaxFields;
  std::map<std::string, std::pair<int64_t, std::vector<int32_t>>> groups;
  for (const colmap::ImageLinks& image : links.images) {
    const ColmapModel::Camera& camera = model.cameras[image.camera];
    if (image.views == 0 || camera.width == 0 || camera.height == 0) continue;
    auto& [views, members] =
        groups[shared ? absl::StrCat("cameras of ", camera.width, " x ", camera.height, " pixels")
                      : absl::StrCat("camera ", camera.id)];
    views += image.views;
    members.push_back(image.camera);
  }
  std::vector<int32_t> fields(model.cameras.size(), -1);
  while (!groups.empty() && scene.fields.size() < kMaxFields) {
    const auto largest = std::max_element(groups.begin(), groups.end(), [](auto& a, auto& b) {
      return a.second.first < b.second.first;
    });
    const std::vector<int32_t>& members = largest->second.second;
    for (const int32_t camera : members) fields[camera] = static_cast<int32_t>(scene.fields.size());
    const ColmapModel::Camera& camera = model.cameras[members[0]];
    scene.fields.push_back(
        {largest->first, static_cast<double>(camera.width) / static_cast<double>(camera.height)});
    groups.erase(largest);
  }
  return fields;
}

std::array<float, 2> Floats(double x, double y) {
  return {static_cast<float>(x), static_cast<float>(y)};
}

}  // namespace

void AddScene(Stage stage, const internal::BalView& bal, Page& page) {
  if (!page.reconstruction) page.reconstruction.emplace();
  // A BAL file has no image sizes, so all cameras get the extent of all pixels.
  double half[2] = {1e-9, 1e-9};
  for (int64_t i = 0; i < bal.pixels.size(); ++i) {
    half[i % 2] = std::max(half[i % 2], 1.0001 * std::abs(bal.pixels[i]));
  }
  Scene scene;
  scene.fields.push_back({"all cameras", half[0] / half[1]});
  for (const double* camera = bal.cameras.begin(); camera < bal.cameras.end();
       camera += BalScene::kCameraSize) {
    constexpr double kUsualHalfWidth = 0.5, kUsualHalfHeight = 0.375;
    using V = Vector<double, 3>;
    const SE3<double> from_world{V::Load(camera + 3), SO3<double>::Exp(V::Load(camera))};
    AddIntrinsics(stage, scene.cameras.size(), absl::StrCat("camera ", scene.cameras.size()),
                  {"f", "k1", "k2"}, {camera + 6, 3}, page);
    scene.cameras.push_back(
        PlaceCamera(from_world.Inverse(), -1, kUsualHalfWidth, kUsualHalfHeight));
    scene.cameras.back().field = 0;
  }
  for (const double* point = bal.points.begin(); point < bal.points.end(); point += 3) {
    scene.points.push_back({point[0], point[1], point[2]});
  }
  scene.observations.reserve(bal.camera_indices.size());
  for (int64_t i = 0; i < bal.camera_indices.size(); ++i) {
    const double* camera = &bal.cameras[int64_t{BalScene::kCameraSize} * bal.camera_indices[i]];
    const double* pixel = &bal.pixels[2 * i];
    double local[3], error[2];
    ToBalCameraFrame(camera, scene.points[bal.point_indices[i]].data(), local);
    BalPixelError(pixel, camera, local, error);
    const auto length = static_cast<float>(std::sqrt(error[0] * error[0] + error[1] * error[1]));
    scene.observations.push_back(
        {bal.camera_indices[i], bal.point_indices[i], length, local[2] >= 0,
         Floats(0.5 + pixel[0] / (2 * half[0]), 0.5 - pixel[1] / (2 * half[1])),
         Floats(error[0], -error[1])});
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
  if (!page.reconstruction) page.reconstruction.emplace();
  const colmap::Links links = colmap::Link(model, context.host().threads());
  const colmap::Geometry geometry(model, links, context.host().threads());
  const colmap::Projector projector(links, geometry, model.cameras);
  for (size_t i = 0; i < model.cameras.size(); ++i) {
    const ColmapModel::Camera& camera = model.cameras[i];
    AddIntrinsics(stage, i, absl::StrCat("camera ", camera.id, ", ", camera.model),
                  ParameterNames(*colmap::FindCameraModel(camera.model)), camera.parameters, page);
  }
  Scene scene;
  const std::vector<int32_t> fields = AssignFields(model, links, scene);
  std::vector<Vector<double, 2>> sizes;
  for (int32_t image = 0; image < static_cast<int32_t>(model.images.size()); ++image) {
    const ColmapModel::Camera& camera = model.cameras[links.images[image].camera];
    sizes.push_back({static_cast<double>(camera.width), static_cast<double>(camera.height)});
    const Vector<double, 2> half = (0.5 / std::abs(camera.parameters[0])) * sizes.back();
    scene.cameras.push_back(PlaceCamera(projector.pose(image), 1, half[0], half[1]));
    scene.cameras.back().field = fields[links.images[image].camera];
  }
  scene.observations.resize(links.view_count());
  context.host().threads().ForRanges(links.point_count(), colmap::kPointGrain, [&](auto points) {
    for (int64_t point = points.begin; point < points.end; ++point) {
      const colmap::Point position = colmap::PositionOf(model, point);
      for (int64_t i = links.track_starts[point]; i < links.track_starts[point + 1]; ++i) {
        const colmap::Sight sight = projector.SightOf(i);
        const colmap::ViewError error = projector.Measure(sight, position);
        Matrix<double, 2, 3> unused;
        const Vector<double, 2> offset = projector.Linearize(sight, position, unused);
        const Vector<double, 2> pixel =
            sight.pixel + links.centres[links.images[sight.image].camera];
        scene.observations[i] = {
            sight.image,
            static_cast<int32_t>(point),
            static_cast<float>(std::sqrt(error.squared())),
            error.behind(),
            Floats(pixel[0] / sizes[sight.image][0], pixel[1] / sizes[sight.image][1]),
            Floats(offset[0], offset[1])};
      }
    }
  });
  bool coloured = false;
  for (const ColmapModel::Point& point : model.points) {
    scene.points.push_back(point.position);
    scene.colours.push_back(point.color);
    coloured = coloured || point.color != model.points[0].color;
  }
  if (!coloured) scene.colours.clear();
  scene.camera_name = [&](int64_t i) { return model.images[i].name; };
  scene.point_name = [&](int64_t i) { return absl::StrCat("point ", model.points[i].id); };
  Add(stage, scene, page);
}

}  // namespace piazzi::report
