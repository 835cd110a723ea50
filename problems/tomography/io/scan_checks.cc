#include "problems/tomography/io/scan_checks.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

void CheckViews(ScanSource& source) {
  const int64_t views = source.views.count();
  std::vector<double>& angles = source.orbit.angles;
  if (!source.geometry && angles.empty()) {
    source.arc_known = false;
    angles = EvenAngles(static_cast<int>(views), kPi);
  }
  const size_t given = source.geometry ? source.geometry->views.size() : angles.size();
  if (static_cast<int64_t>(given) != views) {
    const bool sinograms = static_cast<int64_t>(given) == source.views.frames->rows();
    FailInFile(
        source.path,
        absl::StrFormat(
            "there are %d views, but %d %s%s", views, given,
            source.geometry ? "in the geometry" : "angles",
            sinograms ? "; if the images are sinograms, reorder them as [view][row][column]" : ""));
  }
  if (source.geometry) {
    if (source.geometry->columns == source.columns() && source.geometry->rows == source.rows())
      return;
    FailInFile(source.path,
               absl::StrFormat("the machine has %d x %d pixels, but the images have %d x %d",
                               source.geometry->rows, source.geometry->columns, source.rows(),
                               source.columns()));
  }
  const auto [minimum, maximum] = std::minmax_element(angles.begin(), angles.end());
  // Nobody takes many views within a few degrees, but many write a turn, or half of one, in
  // radians.
  constexpr int kManyViews = 16;
  const double degrees = (*maximum - *minimum) / kDegree;
  if (views < 2 || degrees > 2.1 * kPi) return;
  const bool radians = source.maybe_radians && views >= kManyViews && degrees > 0.9 * kPi;
  for (double& angle : angles) angle /= radians ? kDegree : 1;
  source.warnings.push_back(absl::StrFormat(
      "the angles span only %.3g%s", degrees,
      radians ? ", so they are taken as radians" : " degrees; are they in radians?"));
}

void WarnOfOrbit(ScanSource& source) {
  const Orbit& orbit = source.orbit;
  if (orbit.source_to_detector < orbit.source_to_axis) {
    source.warnings.push_back(absl::StrFormat(
        "source_to_detector, %g, is less than source_to_axis, %g; both count from the source",
        orbit.source_to_detector, orbit.source_to_axis));
  }
  if (const double column = orbit.centre_column.value_or(0);
      column < -1 || column > orbit.columns) {
    source.warnings.push_back(absl::StrFormat(
        "the axis is at column %g, which is outside the detector's %d", column, orbit.columns));
  }
}

std::vector<std::string> FilesOf(const ScanSource& source) {
  std::set<std::string> files;
  for (const std::string& name : source.names) {
    if (std::error_code ignored; std::filesystem::is_regular_file(name, ignored))
      files.insert(name);
  }
  const auto add = [&](const Exposures& some) {
    if (some.frames != nullptr) files.insert(some.frames->files.begin(), some.frames->files.end());
  };
  for (const auto* some : {&source.views, &source.darks, &source.weights, &source.bad_pixels})
    add(*some);
  for (const Exposures& flats : source.flats) add(flats);
  return {files.begin(), files.end()};
}

}  // namespace piazzi::internal
