#include "python/bindings/tomography.h"

#include "piazzi/problems/tomography/operators.h"
#include "piazzi/problems/tomography/phantom.h"
#include "problems/imaging/caller_arrays.h"
#include "problems/tomography/operators/borrowed_scan.h"
#include "python/bindings/module.h"
#include "python/bindings/running.h"
#include "report/imaging/pictures.h"

namespace piazzi::python {
namespace {

using internal::ThrowIfError;
using tomography::Geometry;
using tomography::Scan;

template <typename T>
internal::ArrayView<T> ViewOf(const Borrowed<T>& array, Context& context) {
  return internal::ViewOf(array.span(), array.on_gpu(), context);
}

void CheckGeometry(nb::dict fields) { ThrowIfError(Check(ToGeometry(fields))); }

nb::dict MakeOrbit(nb::handle angles, nb::dict given) {
  Keywords keywords(given);
  tomography::Orbit orbit;
  orbit.angles = Borrowed<const double>(angles).ToVector();
  keywords.Read("beam", orbit.beam);
  keywords.Read("columns", orbit.columns);
  keywords.Read("rows", orbit.rows);
  keywords.Read("pixel_width", orbit.pixel_width);
  keywords.Read("pixel_height", orbit.pixel_height);
  keywords.Read("source_to_axis", orbit.source_to_axis);
  keywords.Read("source_to_detector", orbit.source_to_detector);
  keywords.Read("centre_column", orbit.centre_column);
  keywords.Read("centre_row", orbit.centre_row);
  keywords.Read("tilt", orbit.tilt);
  keywords.Read("slant", orbit.slant);
  keywords.Read("yaw", orbit.yaw);
  keywords.Read("rise_per_turn", orbit.rise_per_turn);
  keywords.Read("axis_tilt", orbit.axis_tilt);
  keywords.Read("curved", orbit.curved);
  return FieldsOf(*MakeGeometry(orbit));
}

// The fields' views are ASTRA's vectors.
nb::dict FromAstra(nb::dict fields, bool planar) {
  const Geometry given = ToGeometry(fields);
  const Borrowed<const double> vectors(fields["views"]);
  return FieldsOf(
      *tomography::FromAstra(given.beam, vectors, given.columns, given.rows, given.grid, planar));
}

double FindCentre(nb::dict fields, nb::handle array) {
  const Geometry geometry = ToGeometry(fields);
  const Borrowed<const float> projections(array);
  double column = 0;
  WithoutGil([&] { column = *tomography::FindCentre(geometry, projections); });
  return column;
}

// Returns the phantom's volume and its scan.
nb::tuple SimulateScan(nb::dict geometry, nb::dict given) {
  Keywords keywords(given);
  double bone = 1;
  std::optional<double> photons;
  int64_t seed = 1;
  keywords.Read("attenuation", bone);
  keywords.Read("photons", photons);
  keywords.Read("seed", seed);
  Scan scan;
  scan.geometry = ToGeometry(geometry);
  std::vector<float> volume;
  WithoutGil([&] {
    const tomography::Phantom head = HeadPhantom(scan.geometry.grid, bone);
    volume = *SamplePhantom(head, scan.geometry.grid);
    scan.projections = *ProjectPhantom(head, scan.geometry);
    if (photons) ThrowIfError(AddPhotonNoise(scan, *photons, seed));
  });
  return nb::make_tuple(ToNumpy(std::move(volume)), ScanFields(std::move(scan)));
}

void Project(nb::dict fields, bool transposed, nb::handle source, nb::handle target,
             nb::dict given) {
  const Geometry geometry = ToGeometry(fields);
  const Borrowed<const float> input(source);
  const Borrowed<float> output(target);
  Keywords keywords(given);
  tomography::ProjectOptions options;
  options.arrays_on_gpu = input.on_gpu();
  keywords.Read("projector", options.projector);
  keywords.Read("device", options.device);
  Lease lease(keywords);
  keywords.Finish();
  const auto apply = transposed ? tomography::BackProject : tomography::Project;
  WithoutGil([&] { ThrowIfError(apply(geometry, input, output, options, lease.context())); });
}

// On the host, `target` begins as a copy of `source`.
void DenoiseTv(nb::handle source, nb::handle target, nb::dict given) {
  const Borrowed<const float> noisy(source);
  const Borrowed<float> volume(target);
  Keywords keywords(given);
  double weight = 0;
  int iterations = 0;
  Device device = Device::kAuto;
  keywords.Read("weight", weight);
  keywords.Read("iterations", iterations);
  keywords.Read("device", device);
  Lease lease(keywords);
  keywords.Finish();
  const auto extent = [&](size_t axis) { return static_cast<int>(volume.shape(axis)); };
  const std::array<int, 3> size = {extent(2), extent(1), extent(0)};
  WithoutGil([&] {
    Context& context = lease.context();
    const auto result = ViewOf(volume, context);
    ThrowIfError(internal::DenoiseTv(size, result.on_gpu() ? ViewOf(noisy, context) : result,
                                     result, weight, iterations, device, context));
  });
}

// The arrays are the projections, any weights and, if they are on a GPU, the volume to write.
// Returns the volume if they are not, the geometry and the summary.
nb::tuple Reconstruct(nb::dict geometry, nb::tuple arrays, nb::dict given, nb::handle watcher) {
  Keywords keywords(given);
  tomography::ReconstructOptions options = ReadReconstructOptions(keywords);
  bool find_centre = false;
  keywords.Read("find_centre", find_centre);
  Lease lease(keywords);
  keywords.Finish();
  const Borrowed<const float> projections(arrays[0]), weights(arrays[1]);
  const Borrowed<float> gpu_volume(arrays[2]);
  internal::ScanView scan{ToGeometry(geometry), {}, {}, !find_centre};
  Monitor monitor(watcher);
  monitor.Attach(options);
  tomography::Reconstruction result;
  monitor.Run([&] {
    Context& context = lease.context();
    scan.projections = ViewOf(projections, context);
    scan.weights = ViewOf(weights, context);
    result = *internal::Reconstruct(scan, options, context, ViewOf(gpu_volume, context));
  });
  return nb::make_tuple(ToNumpy(std::move(result.volume)), FieldsOf(result.geometry),
                        ToPython(result.summary));
}

// The arrays are the projections, the weights and the volume.
void DescribeVolume(report::Page& page, nb::dict fields, nb::tuple arrays, nb::dict given) {
  const Geometry geometry = ToGeometry(fields);
  const Borrowed<const float> projections(arrays[0]), weights(arrays[1]), volume(arrays[2]);
  Keywords keywords(given);
  Device device = Device::kAuto;
  keywords.Read("device", device);
  Lease lease(keywords);
  WithoutGil([&] {
    report::AddReconstruction(geometry, projections, weights, volume, device, lease.context(),
                              page);
  });
}

}  // namespace

Geometry ToGeometry(nb::dict fields) {
  Keywords keywords(fields);
  Geometry geometry;
  keywords.Read("beam", geometry.beam);
  keywords.Read("curved", geometry.curved);
  geometry.rows = nb::cast<int>(fields["detector_shape"][0]);
  geometry.columns = nb::cast<int>(fields["detector_shape"][1]);
  const Borrowed<const double> views(fields["views"]);
  for (const double* v = views.span().begin(); v + 12 <= views.span().end(); v += 12) {
    geometry.views.push_back(
        {{v[0], v[1], v[2]}, {v[3], v[4], v[5]}, {v[6], v[7], v[8]}, {v[9], v[10], v[11]}});
  }
  for (int axis = 0; axis < 3; ++axis) {
    geometry.grid.size[axis] = nb::cast<int>(fields["volume_shape"][2 - axis]);
    geometry.grid.voxel[axis] = nb::cast<double>(fields["voxel_size"][2 - axis]);
    geometry.grid.centre[axis] = nb::cast<double>(fields["volume_centre"][axis]);
  }
  return geometry;
}

nb::dict FieldsOf(const Geometry& geometry) {
  std::vector<double> views;
  for (const tomography::View& view : geometry.views) {
    for (const auto& point : {view.source, view.centre, view.column_step, view.row_step}) {
      views.insert(views.end(), point.begin(), point.end());
    }
  }
  const auto& [size, voxel, centre] = geometry.grid;
  nb::dict fields;
  fields["beam"] = internal::NameOf(geometry.beam);
  fields["curved"] = geometry.curved;
  fields["views"] = ToNumpy(std::move(views)).attr("reshape")(-1, 4, 3);
  fields["detector_shape"] = nb::make_tuple(geometry.rows, geometry.columns);
  fields["volume_shape"] = nb::make_tuple(size[2], size[1], size[0]);
  fields["voxel_size"] = nb::make_tuple(voxel[2], voxel[1], voxel[0]);
  fields["volume_centre"] = nb::make_tuple(centre[0], centre[1], centre[2]);
  return fields;
}

nb::dict ScanFields(Scan scan) {
  nb::dict fields;
  fields["geometry"] = FieldsOf(scan.geometry);
  fields["projections"] = ToNumpy(std::move(scan.projections));
  fields["weights"] = ToNumpy(std::move(scan.weights));
  fields["warnings"] = ToTexts(scan.warnings);
  fields["centre_known"] = scan.centre_known;
  return fields;
}

tomography::ReadScanOptions ReadScanOptionsOf(Keywords& keywords) {
  tomography::ReadScanOptions options;
  keywords.Read("bin", options.bin);
  keywords.Read("centre_column", options.centre_column);
  keywords.Read("find_centre", options.find_centre);
  keywords.Read("voxel_size", options.voxel_size);
  keywords.Read("middle_slice", options.middle_slice);
  keywords.Read("ring_width", options.ring_width);
  keywords.Read("find_air", options.find_air);
  return options;
}

tomography::ReconstructOptions ReadReconstructOptions(Keywords& keywords) {
  tomography::ReconstructOptions options;
  keywords.Read("method", options.method);
  keywords.Read("device", options.device);
  keywords.Read("max_iterations", options.max_iterations);
  keywords.Read("regularization", options.regularization);
  keywords.Read("penalty", options.penalty);
  options.loss = ReadLoss(keywords);
  keywords.Read("calibrate_centre", options.calibration.centre);
  keywords.Read("calibrate_tilt", options.calibration.tilt);
  keywords.Read("calibrate_shifts", options.calibration.shifts);
  keywords.Read("function_tolerance", options.function_tolerance);
  keywords.Read("lower_bound", options.lower_bound);
  keywords.Read("upper_bound", options.upper_bound);
  keywords.Read("subsets", options.subsets);
  keywords.Read("relaxation", options.relaxation);
  keywords.Read("filter", options.filter);
  keywords.Read("pad", options.pad);
  keywords.Read("projector", options.projector);
  keywords.Read("slab_slices", options.slab_slices);
  keywords.Read("support_radius", options.support_radius);
  keywords.Read("time_limit_seconds", options.time_limit_seconds);
  return options;
}

void BindTomography(nb::module_& module) {
  BindStreaming(module);
  module.def("check_geometry", CheckGeometry);
  module.def("make_orbit", MakeOrbit);
  module.def("from_astra", FromAstra);
  module.def("find_centre", FindCentre);
  module.def("simulate_scan", SimulateScan);
  module.def("project", Project);
  module.def("denoise_tv", DenoiseTv);
  module.def("reconstruct", Reconstruct);
  module.def("describe_volume", DescribeVolume);
}

}  // namespace piazzi::python
