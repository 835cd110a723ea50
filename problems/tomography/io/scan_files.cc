#include "piazzi/problems/tomography/scan_files.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/collectives.h"
#include "base/guard.h"
#include "piazzi/base/internal/backend.h"
#include "problems/tomography/distributed/scan_partition.h"
#include "problems/tomography/io/scan_geometry.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/support.h"
#include "problems/tomography/preprocessing/corrections.h"
#include "problems/tomography/preprocessing/detector_response.h"
#include "problems/tomography/preprocessing/scan_alignment.h"

namespace piazzi::tomography {
namespace {

using internal::FailInFile;
using internal::ScanSource;

void CheckViews(ScanSource& source) {
  const int64_t views = source.views.count();
  std::vector<double>& angles = source.orbit.angles;
  if (!source.geometry && angles.empty()) {
    source.warnings.emplace_back(
        "the scan gives no angles, so its views are taken to divide 180 degrees evenly");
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
  if (views > 1 && *maximum - *minimum < 2.1 * kPi * kDegree) {
    source.warnings.push_back(
        absl::StrFormat("the angles span only %.3g degrees; are they in radians?",
                        (*maximum - *minimum) / kDegree));
  }
}

// Slips that would give a wrong volume, and no error.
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
  const auto add = [&](const internal::Exposures& some) {
    if (some.frames != nullptr) files.insert(some.frames->files.begin(), some.frames->files.end());
  };
  for (const auto* some : {&source.views, &source.darks, &source.weights, &source.bad_pixels})
    add(*some);
  for (const internal::Exposures& flats : source.flats) add(flats);
  return {files.begin(), files.end()};
}

Scan Read(const std::string& path, const ReadScanOptions& options, Context& context) {
  const internal::Ranks ranks(context);
  ScanSource source = internal::ExtensionOf(path) == ".toml" ? internal::OpenDescription(path)
                                                             : internal::OpenScanFile(path);
  RaiseObjections(source);
  CheckViews(source);
  Linearise(source);
  Orbit& orbit = source.orbit;
  orbit.columns = source.columns();
  orbit.rows = source.rows();
  if (options.centre_column) orbit.centre_column = options.centre_column;
  source.centre_known = (source.centre_known && !options.find_centre) || options.centre_column;
  WarnOfOrbit(source);
  if (options.bin > orbit.columns) {
    FailInFile(path, absl::StrFormat("its %d columns do not fill a bin of %d", orbit.columns,
                                     options.bin));
  }
  SettleDoubts(context.threads(), source);
  internal::Binning binning{options.bin, std::min(options.bin, orbit.rows), {}};
  binning.kept_rows = RowsNeeded(GeometryOf(source, options, binning), source, options);
  const auto geometry = [&] {
    Geometry whole = GeometryOf(source, options, binning);
    internal::SelectRows(whole, binning.kept_rows);
    return whole;
  };

  Scan scan{geometry(),     {}, {}, source.centre_known, source.has_pixel_size, source.warnings,
            FilesOf(source)};
  if (options.ring_width) source.corrections.ring_width = options.ring_width;
  if (!options.find_air) source.corrections.find_air = false;
  LoadProjections(ranks, source, binning, options.progress, context.host(), scan);
  source.warnings = std::move(scan.warnings);
  SettleAxis(ranks, scan, options.bin, geometry, context.host(), source);
  scan.warnings = std::move(source.warnings);
  scan.centre_known = source.centre_known;
  scan.geometry = geometry();
  return scan;
}

}  // namespace

Result<Scan> ReadScan(const std::string& path, const ReadScanOptions& options, Context context) {
  return Together(internal::Ranks(context), [&]() -> Result<Scan> {
    if (options.bin < 1 || options.ring_width.value_or(0) < 0 ||
        !(options.voxel_size.value_or(1) > 0) ||
        !std::isfinite(options.centre_column.value_or(0))) {
      return InvalidInput(
          "the bin and the voxel size must be above 0, the ring width at least 0, and the centre "
          "finite");
    }
    return Read(path, options, context);
  });
}

Status WriteScan(const Scan& scan, const std::string& path) {
  PIAZZI_RETURN_IF_ERROR(Check(scan.geometry));
  if (internal::ExtensionOf(path) != ".toml")
    return InvalidInput(path + ": the name of a scan's description must end in .toml");
  return internal::Guard([&] {
    internal::WriteDescription(scan, path);
    return Status();
  });
}

}  // namespace piazzi::tomography
