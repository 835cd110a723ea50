#include <algorithm>

#include "base/guard.h"
#include "piazzi/base/internal/backend.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/linked_model.h"
#include "problems/bundle_adjustment/names.h"
#include "python/bindings/module.h"
#include "python/bindings/running.h"
#include "report/scene.h"

namespace piazzi::python {
namespace {

using Model = ColmapModel;

template <typename T>
std::vector<T> Ids(nb::handle array) {
  const Borrowed<const int64_t> ids(array);
  return {ids.span().begin(), ids.span().end()};
}

template <size_t N>
std::array<double, N> Numbers(nb::handle array) {
  std::array<double, N> values;
  CopyFrom(array, values);
  return values;
}

// Python's poses are x, y, z, qx, qy, qz, qw.
Model::Pose ToPose(const double* p) { return {{p[6], p[3], p[4], p[5]}, {p[0], p[1], p[2]}}; }

void Append(const Model::Pose& pose, std::vector<double>& values) {
  const auto& [q, t] = pose;
  values.insert(values.end(), {t[0], t[1], t[2], q[1], q[2], q[3], q[0]});
}

Model ReadModel(nb::handle folder) {
  const std::string name = ToBytes(folder);
  Model model;
  WithoutGil([&] { model = *ReadColmap(name); });
  return model;
}

void AddRigs(nb::handle rigs, nb::handle frames, Model& model) {
  for (const nb::handle given : rigs) {
    Model::Rig& rig = model.rigs.emplace_back();
    rig.id = nb::cast<uint32_t>(given[0]);
    for (const nb::handle sensor : nb::object(given[1])) {
      Model::Sensor& added = rig.sensors.emplace_back();
      added.type = static_cast<Model::SensorType>(nb::cast<int>(sensor[0]));
      added.id = nb::cast<uint32_t>(sensor[1]);
      if (!sensor[2].is_none()) added.sensor_from_rig = ToPose(Numbers<7>(sensor[2]).data());
    }
  }
  for (const nb::handle given : frames) {
    Model::Frame& frame = model.frames.emplace_back();
    frame = {nb::cast<uint32_t>(given[0]),
             nb::cast<uint32_t>(given[1]),
             ToPose(Numbers<7>(given[2]).data()),
             {}};
    for (const nb::handle position : nb::object(given[3])) {
      const Model::Image& image = model.images.at(nb::cast<size_t>(position));
      frame.measurements.push_back({Model::SensorType::kCamera, image.camera_id, image.id});
    }
  }
}

// The observations are positions of images and points, pixels, and keypoints or None.
void AddObservations(nb::handle observations, Model& model) {
  const Borrowed<const int32_t> image_array(observations[0]), point_array(observations[1]),
      keypoint_array(observations[3]);
  const Borrowed<const double> pixel_array(observations[2]);
  const Span<const int32_t> images = image_array, points = point_array, keypoints = keypoint_array;
  const Span<const double> pixels = pixel_array;
  std::vector<size_t> lengths(model.points.size()), counts(model.images.size());
  for (int64_t i = 0; i < images.size(); ++i) {
    ++lengths[points[i]];
    size_t& count = counts[images[i]];
    count = keypoints.empty() ? count + 1 : std::max<size_t>(count, keypoints[i] + 1);
  }
  for (size_t i = 0; i < lengths.size(); ++i) model.points[i].track.reserve(lengths[i]);
  for (size_t i = 0; i < counts.size(); ++i) {
    model.images[i].keypoints.resize(std::exchange(counts[i], 0));
  }
  for (int64_t i = 0; i < images.size(); ++i) {
    Model::Image& image = model.images[images[i]];
    Model::Point& point = model.points[points[i]];
    const size_t keypoint = keypoints.empty() ? counts[images[i]]++ : keypoints[i];
    image.keypoints[keypoint] = {pixels[2 * i], pixels[2 * i + 1], point.id};
    point.track.push_back({image.id, static_cast<uint32_t>(keypoint)});
  }
}

// _colmap_sources.py describes the arguments.
Model MakeModel(nb::list cameras, nb::list images, nb::tuple points, nb::tuple observations,
                nb::list rigs, nb::list frames) {
  Model model;
  for (const nb::handle camera : cameras) {
    model.cameras.push_back({nb::cast<uint32_t>(camera[0]), ToBytes(camera[1]),
                             nb::cast<uint64_t>(camera[2]), nb::cast<uint64_t>(camera[3]),
                             Borrowed<const double>(camera[4]).ToVector()});
  }
  for (const nb::handle image : images) {
    model.images.push_back({nb::cast<uint32_t>(image[0]),
                            nb::cast<uint32_t>(image[1]),
                            ToPose(Numbers<7>(image[2]).data()),
                            ToBytes(image[3]),
                            {}});
  }
  const std::vector<uint64_t> ids = Ids<uint64_t>(points[0]);
  const Borrowed<const double> positions(points[1]);
  const Borrowed<const uint8_t> colors(points[2]);
  model.points.resize(ids.size());
  for (int64_t i = 0; i < static_cast<int64_t>(ids.size()); ++i) {
    Model::Point& point = model.points[i];
    point.id = ids[i];
    std::copy_n(&positions.span()[3 * i], 3, point.position.begin());
    if (!colors.span().empty()) std::copy_n(&colors.span()[3 * i], 3, point.color.begin());
  }
  AddObservations(observations, model);
  AddRigs(rigs, frames, model);
  return model;
}

// The names, ids and poses.
nb::tuple ImageArrays(const Model& model) {
  nb::list names;
  std::vector<int64_t> ids;
  std::vector<double> poses;
  for (const Model::Image& image : model.images) {
    names.append(ToText(image.name));
    ids.push_back(image.id);
    Append(image.camera_from_world, poses);
  }
  return nb::make_tuple(names, ToNumpy(std::move(ids)), ToNumpy(std::move(poses)));
}

// The ids, positions and mean errors.
nb::tuple PointArrays(const Model& model) {
  std::vector<int64_t> ids(model.points.size());
  std::vector<double> positions(3 * ids.size()), errors(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    ids[i] = static_cast<int64_t>(model.points[i].id);
    std::copy_n(model.points[i].position.begin(), 3, &positions[3 * i]);
    errors[i] = model.points[i].error;
  }
  return nb::make_tuple(ToNumpy(std::move(ids)), ToNumpy(std::move(positions)),
                        ToNumpy(std::move(errors)));
}

nb::dict Intrinsics(const Model& model) {
  nb::dict intrinsics;
  for (const Model::Camera& camera : model.cameras) {
    intrinsics[nb::int_(camera.id)] = CopyToNumpy(camera.parameters);
  }
  return intrinsics;
}

// The poses of the frames, and then those of all sensors, rig after rig.
nb::object RigPoses(const Model& model) {
  std::vector<double> poses;
  for (const Model::Frame& frame : model.frames) Append(frame.rig_from_world, poses);
  for (const Model::Rig& rig : model.rigs) {
    for (const Model::Sensor& sensor : rig.sensors) {
      Append(sensor.sensor_from_rig.value_or(Model::Pose()), poses);
    }
  }
  return ToNumpy(std::move(poses));
}

// The image's id, the keypoint and the point's id of each, track after track.
nb::object Observations(const Model& model) {
  std::vector<int64_t> rows;
  for (const Model::Point& point : model.points) {
    for (const Model::View& view : point.track) {
      rows.insert(rows.end(), {view.image_id, view.keypoint, static_cast<int64_t>(point.id)});
    }
  }
  return ToNumpy(std::move(rows));
}

nb::object Errors(const Model& model) {
  std::vector<double> errors;
  WithoutGil([&] { errors = *ReprojectionErrors(model); });
  return ToNumpy(std::move(errors));
}

// A prior or a control point starts with its name, position, sigma, covariance or None, and whether
// it is geographic.
template <typename Known>
nb::list KnownToPython(const std::string& name, const Known& known) {
  return nb::list(nb::make_tuple(ToText(name), CopyToNumpy(known.position), known.sigma,
                                 known.covariance ? CopyToNumpy(*known.covariance) : nb::none(),
                                 known.geographic));
}

template <typename Known>
Known KnownFromPython(nb::handle fields) {
  Known known{ToBytes(fields[0]), Numbers<3>(fields[1]), nb::cast<double>(fields[2]),
              nb::cast<bool>(fields[4])};
  if (!fields[3].is_none()) known.covariance = Numbers<9>(fields[3]);
  return known;
}

nb::list ReadPriors(nb::handle path, double sigma) {
  const std::string name = ToBytes(path);
  std::vector<PositionPrior> priors;
  WithoutGil([&] { priors = *ReadPositionPriors(name, sigma); });
  nb::list result;
  for (const PositionPrior& prior : priors) result.append(KnownToPython(prior.image_name, prior));
  return result;
}

// A control point goes on with its marks, and its point's id or None.
nb::list ReadControls(nb::handle path, double sigma) {
  const std::string name = ToBytes(path);
  std::vector<ControlPoint> controls;
  WithoutGil([&] { controls = *ReadControlPoints(name, sigma); });
  nb::list result;
  for (const ControlPoint& control : controls) {
    nb::list fields = KnownToPython(control.name, control), marks;
    for (const auto& [image, x, y] : control.marks)
      marks.append(nb::make_tuple(ToText(image), x, y));
    fields.append(marks);
    fields.append(nb::none());
    result.append(fields);
  }
  return result;
}

ColmapOptions ReadColmapOptions(Keywords& keywords) {
  ColmapOptions colmap;
  colmap.loss = ReadLoss(keywords);
  keywords.Read("refine_poses", colmap.refine_poses);
  keywords.Read("refine_points", colmap.refine_points);
  keywords.Read("refine_focal_length", colmap.refine_focal_length);
  keywords.Read("refine_distortion", colmap.refine_distortion);
  keywords.Read("refine_principal_point", colmap.refine_principal_point);
  keywords.Read("refine_rigs", colmap.refine_rigs);
  keywords.Read("max_error", colmap.max_error);
  keywords.Read("prior_coordinates", colmap.prior_coordinates);
  keywords.Read("covariances", colmap.estimate_covariances);
  if (const nb::object loss = keywords.Get("prior_loss"); !loss.is_none()) {
    Keywords of_priors(loss);
    colmap.prior_loss = ReadLoss(of_priors);
  }
  for (const nb::handle prior : keywords.Get("position_priors")) {
    colmap.priors.push_back(KnownFromPython<PositionPrior>(prior));
  }
  for (const nb::handle fields : keywords.Get("control_points")) {
    ControlPoint& control =
        colmap.control_points.emplace_back(KnownFromPython<ControlPoint>(fields));
    for (const nb::handle mark : nb::object(fields[5])) {
      control.marks.push_back(
          {ToBytes(mark[0]), nb::cast<double>(mark[1]), nb::cast<double>(mark[2])});
    }
    if (!fields[6].is_none()) control.point_id = nb::cast<uint64_t>(fields[6]);
  }
  colmap.local_images = Ids<uint32_t>(keywords.Get("local_images"));
  colmap.constant_images = Ids<uint32_t>(keywords.Get("constant_images"));
  colmap.constant_cameras = Ids<uint32_t>(keywords.Get("constant_cameras"));
  colmap.constant_points = Ids<uint64_t>(keywords.Get("constant_points"));
  return colmap;
}

template <size_t N>
nb::object Flatten(const std::vector<std::array<double, N>>& matrices) {
  return CopyToNumpy({reinterpret_cast<const double*>(matrices.data()),
                      static_cast<int64_t>(N * matrices.size())});
}

nb::dict FindingsToPython(const ColmapFindings& findings) {
  nb::dict result;
  result["origin"] = nb::none();
  if (findings.origin) {
    const auto& [latitude, longitude, altitude] = *findings.origin;
    result["origin"] = nb::make_tuple(latitude, longitude, altitude);
  }
  nb::list open, controls, cameras;
  for (const OpenIntrinsic& each : findings.open_intrinsics) {
    open.append(nb::make_tuple(each.camera_id, ToText(each.name), each.deviation));
  }
  for (const ControlError& each : findings.control_errors) {
    controls.append(nb::make_tuple(ToText(each.name), CopyToNumpy(each.offset), each.rejected));
  }
  std::vector<int64_t> removed;
  for (const auto& [point, view, error] : findings.removed_observations) {
    removed.insert(removed.end(), {view.image_id, view.keypoint, static_cast<int64_t>(point)});
  }
  for (const std::vector<double>& matrix : findings.covariances.cameras) {
    cameras.append(CopyToNumpy(matrix));
  }
  result["rejected_priors"] = ToTexts(findings.rejected_priors);
  result["open_intrinsics"] = open;
  result["restored_points"] = findings.restored_points;
  result["weaknesses"] = ToTexts(Weaknesses(findings.statistics));
  result["control_errors"] = controls;
  result["removed_observations"] = ToNumpy(std::move(removed));
  result["removed_points"] =
      ToNumpy(std::vector<int64_t>(findings.removed_points.begin(), findings.removed_points.end()));
  result["covariances"] = nb::make_tuple(Flatten(findings.covariances.poses), cameras,
                                         Flatten(findings.covariances.points));
  return result;
}

// Returns the adjusted model, the summary and the findings.
nb::tuple SolveModel(const Model& start, nb::dict given, nb::handle watcher) {
  Keywords keywords(given);
  Options options;
  ReadOptions(keywords, options);
  const ColmapOptions colmap = ReadColmapOptions(keywords);
  Lease lease(keywords);
  keywords.Finish();
  Monitor monitor(watcher);
  monitor.Attach(options);
  Model model;
  Summary summary;
  ColmapFindings findings;
  monitor.Run([&] {
    model = internal::colmap::Copy(start, lease.context().host().threads());
    summary = *Solve(model, options, lease.context(), colmap, &findings);
  });
  return nb::make_tuple(std::move(model), ToPython(summary), FindingsToPython(findings));
}

void WriteModel(const Model& model, nb::handle folder) {
  const std::string name = ToBytes(folder);
  WithoutGil([&] { internal::ThrowIfError(WriteColmap(model, name)); });
}

void DescribeModel(const Model& model, report::Page& page, bool after) {
  Context context;
  WithoutGil([&] { AddScene(after ? report::kAfter : report::kBefore, model, context, page); });
}

// The names of each model's parameters.
nb::dict CameraModels() {
  nb::dict models;
  for (const auto& model : internal::colmap::kCameraModels) {
    models[model.name] = ToTexts(ParameterNames(model));
  }
  return models;
}

}  // namespace

void BindColmap(nb::module_& module) {
  module.def("read_colmap", ReadModel);
  module.def("make_colmap", MakeModel);
  module.def("read_position_priors", ReadPriors);
  module.def("read_control_points", ReadControls);
  module.def("colmap_camera_models", CameraModels);
  nb::class_<Model>(module, "ColmapModel")
      .def("images", ImageArrays)
      .def("points", PointArrays)
      .def("intrinsics", Intrinsics)
      .def("rig_poses", RigPoses)
      .def("observations", Observations)
      .def("errors", Errors)
      .def("solve", SolveModel)
      .def("write", WriteModel)
      .def("describe", DescribeModel);
}

}  // namespace piazzi::python
