// The Advanced Photon Source's Data Exchange files.
#include <absl/strings/str_format.h>

#include <algorithm>

#include "problems/image_files/header_text.h"
#include "problems/tomography/io/formats/formats.h"
#include "problems/tomography/io/formats/hdf5_fields.h"
#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// A camera's own pixels are seen through its binning and its objective.
void TakePixelSize(const Hdf5File& file, ScanSource& source) {
  const std::string instrument = "/measurement/instrument/", detector = instrument + "detector/";
  const std::string objectives[] = {instrument + "detection_system/objective/",
                                    instrument + "objective/"};
  constexpr size_t kFirstOfCamera = 4;
  auto pixel = FindPixelSize(file,
                             {{detector + "actual_pixel_size_x", detector + "actual_pixel_size_y"},
                              {detector + "x_actual_pixel_size", detector + "y_actual_pixel_size"},
                              {objectives[0] + "resolution", objectives[0] + "resolution"},
                              {objectives[1] + "resolution", objectives[1] + "resolution"},
                              {detector + "pixel_size_x", detector + "pixel_size_y"},
                              {detector + "x_pixel_size", detector + "y_pixel_size"},
                              {detector + "pixel_size", detector + "pixel_size"}},
                             source.warnings);
  if (!pixel) return;
  const auto factor = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (const double value = NumberIfAny(file, name).value_or(0); value > 0) return value;
    }
    return 1.0;
  };
  if (pixel->pair >= kFirstOfCamera) {
    const double magnification =
        factor({objectives[0] + "magnification", objectives[1] + "magnification",
                objectives[0] + "camera_objective"});
    pixel->width *= factor({detector + "binning_x", detector + "binning/x"}) / magnification;
    pixel->height *= factor({detector + "binning_y", detector + "binning/y"}) / magnification;
  }
  source.orbit.pixel_width = pixel->width;
  source.orbit.pixel_height = pixel->height;
  source.has_pixel_size = true;
}

void TakeAngles(const Hdf5File& file, const std::string& group, ScanSource& source) {
  std::vector<double>& angles = source.orbit.angles;
  const std::string plan = "/process/acquisition/rotation/";
  if (file.Has(group + "/theta")) {
    angles = AnglesIn(file, group + "/theta", kDegree);
    source.maybe_radians = UnitOf(file, group + "/theta").empty();
  } else if (NumberIfAny(file, plan + "rotation_start") &&
             NumberIfAny(file, plan + "rotation_step").value_or(0) != 0) {
    const double first = AnglesIn(file, plan + "rotation_start", kDegree)[0],
                 step = AnglesIn(file, plan + "rotation_step", kDegree)[0];
    for (int v = 0; v < source.views.count(); ++v) angles.push_back(first + v * step);
  }
}

// Flat fields that were taken at several angles of one sweep are interpolated between those.
void PlaceFlats(const std::vector<double>& taken_at, ScanSource& source) {
  const std::vector<double>& angles = source.orbit.angles;
  const Exposures all = source.flats[0];
  if (angles.empty() || static_cast<int64_t>(taken_at.size()) != all.count()) return;
  const double sense = angles.back() < angles.front() ? -1 : 1;
  const auto earlier = [&](double a, double b) { return sense * a < sense * b; };
  if (!std::is_sorted(angles.begin(), angles.end(), earlier)) return;
  std::map<int64_t, std::vector<int64_t>> by_time;
  for (int64_t k = 0; k < all.count(); ++k) {
    by_time[std::lower_bound(angles.begin(), angles.end(), taken_at[k], earlier) - angles.begin()]
        .push_back(k);
  }
  source.flats.clear();
  for (const auto& [time, indices] : by_time) {
    source.flats.emplace_back(all).indices = indices;
    source.flats.back().time = static_cast<double>(time);
  }
}

// How far each view's picture has moved, in pixels unless a length is named.
void TakeShifts(const Hdf5File& file, const std::string& group, ScanSource& source) {
  std::vector<Point> places(source.views.count());
  for (const int k : {0, 2}) {
    const std::string name = group + (k == 0 ? "/data_shift_x" : "/data_shift_y");
    const std::vector<double> shifts = NumbersIfAny(file, name);
    if (shifts.size() < 2) continue;
    const double length = Millimetres(UnitOf(file, name));
    if (shifts.size() != places.size() || (length > 0 && !source.has_pixel_size)) {
      source.objections.emplace(
          Topic::kGeometry,
          name + " must have a shift for each view, in pixels if those have no size");
      return;
    }
    const double unit = length > 0 ? length
                        : k == 0   ? source.orbit.pixel_width
                                   : source.orbit.pixel_height;
    for (size_t v = 0; v < places.size(); ++v) places[v][k] = unit * shifts[v];
    source.translations_in_pixels = length == 0;
  }
  SetTranslations(std::move(places), "data_shift", source);
}

}  // namespace

void ReadDataExchange(const Hdf5File& file, const std::string& group, ScanSource& source) {
  source.views = AsSinogramIfFlat(file.Stack(group + "/data"));
  const auto beside = [&](const std::string& name) {
    return OpenBeside(source, file.path() + ":" + group + name);
  };
  TakeAngles(file, group, source);
  if (file.Has(group + "/data_dark")) source.darks = beside("/data_dark");
  if (file.Has(group + "/data_white")) {
    source.flats = {beside("/data_white")};
    if (file.Shape(group + "/theta_white"))
      PlaceFlats(AnglesIn(file, group + "/theta_white", kDegree), source);
  }
  TakePixelSize(file, source);
  TakeShifts(file, group, source);
}

}  // namespace piazzi::internal
