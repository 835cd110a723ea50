#include "piazzi/problems/tomography/scan_files.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/internal/collectives.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/problems/tomography/internal/centre.h"
#include "piazzi/problems/tomography/internal/corrections.h"
#include "piazzi/problems/tomography/internal/points.h"
#include "piazzi/problems/tomography/internal/scan_shares.h"
#include "piazzi/problems/tomography/internal/support.h"

namespace piazzi::tomography {
namespace {

using internal::FailInFile;
using internal::Range;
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
  const auto [least, most] = std::minmax_element(angles.begin(), angles.end());
  if (views > 1 && *most - *least < 2.1 * kPi * kDegree) {
    source.warnings.push_back(absl::StrFormat(
        "the angles span only %.3g degrees; are they in radians?", (*most - *least) / kDegree));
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

int Fitting(double extent, double voxel) {
  return static_cast<int>(std::clamp(std::round(extent / voxel), 1.0, 1e6));
}

// The grid keeps about its extent. Slices that stand alone keep their thickness.
void Resample(const Point& voxel, Beam beam, Grid& grid) {
  for (int k = 0; k < (beam == Beam::kFan || grid.size[2] == 1 ? 2 : 3); ++k) {
    grid.size[k] = Fitting(grid.size[k] * grid.voxel[k], voxel[k]);
    grid.voxel[k] = voxel[k];
  }
}

void Bin(const internal::Binning& binning, Geometry& geometry) {
  const int spare_columns = geometry.columns % binning.columns,
            spare_rows = geometry.rows % binning.rows;
  for (View& view : geometry.views) {
    view.centre =
        view.centre - 0.5 * spare_columns * view.column_step - 0.5 * spare_rows * view.row_step;
    view.column_step = binning.columns * view.column_step;
    view.row_step = binning.rows * view.row_step;
  }
  geometry.columns /= binning.columns;
  geometry.rows /= binning.rows;
  // Sides of the voxel that are already long stay as they are.
  Grid& grid = geometry.grid;
  const double wanted = binning.columns * std::min(grid.voxel[0], grid.voxel[1]);
  for (int k = 0; k < 3; ++k) {
    const int factor = std::min({Fitting(wanted, grid.voxel[k]), binning.columns, grid.size[k]});
    if (k == 2) grid.centre[k] -= 0.5 * (grid.size[k] % factor) * grid.voxel[k];
    grid.size[k] /= factor;
    grid.voxel[k] *= factor;
  }
}

void Crop(const ReadScanOptions& options, Grid& grid) {
  for (int k = 0; k < 3; ++k) {
    auto [first, end] = options.region[k];
    if (first < 0) first += grid.size[k];
    if (end <= 0) end += grid.size[k];
    if (first < 0 || first >= end || end > grid.size[k]) {
      throw Failure(InvalidInput(
          absl::StrFormat("the voxels from %d up to %d along %c are not among the %d of the grid",
                          first, end, "xyz"[k], grid.size[k])));
    }
    if (k == 2 && options.middle_slice) {
      first = (first + end) / 2;
      end = first + 1;
    }
    grid.centre[k] += 0.5 * (first + end - grid.size[k]) * grid.voxel[k];
    grid.size[k] = end - first;
  }
}

Geometry GeometryOf(const ScanSource& source, const ReadScanOptions& options,
                    const internal::Binning& binning) {
  Result<Geometry> made = source.geometry ? *source.geometry : MakeGeometry(source.orbit);
  if (!made.ok()) FailInFile(source.path, made.status().message());
  Geometry& geometry = *made;
  if (source.geometry && source.orbit.centre_column)
    internal::SetCentreColumn(geometry, *source.orbit.centre_column);
  Grid& grid = geometry.grid;
  if (source.voxel_size) Resample(*source.voxel_size, geometry.beam, grid);
  if (source.voxel_size && source.geometry) grid.voxel = *source.voxel_size;
  grid.size = source.grid_size.value_or(grid.size);
  grid.centre = source.grid_centre.value_or(grid.centre);
  if (const Status status = Check(geometry); !status.ok())
    FailInFile(source.path, status.message());
  Bin(binning, geometry);
  if (const auto side = options.voxel_size) Resample({*side, *side, *side}, geometry.beam, grid);
  Crop(options, grid);
  internal::ThrowIfError(Check(geometry));
  return geometry;
}

// Those behind a part of the grid, and those that show the axis.
Range RowsNeeded(const Geometry& geometry, const ScanSource& source,
                 const ReadScanOptions& options) {
  constexpr int64_t kSpareRows = 8;
  const bool part = options.middle_slice || options.region[2] != std::array<int, 2>{};
  if (!part || source.geometry) return {0, geometry.rows};
  Range rows = internal::RowsBehindGrid(geometry);
  if (!source.centre_known && geometry.beam == Beam::kCone) {
    const Range central = internal::CentralRows(geometry);
    rows = {std::min(rows.begin, central.begin), std::max(rows.end, central.end)};
  }
  return {std::max<int64_t>(rows.begin - kSpareRows, 0),
          std::min<int64_t>(rows.end + kSpareRows, geometry.rows)};
}

Scan Read(const std::string& path, const ReadScanOptions& options, Context& context) {
  const internal::Ranks ranks(context);
  internal::ThreadPool& threads = context.host().threads();
  constexpr int kRingWidth = 5;
  ScanSource source = internal::ExtensionOf(path) == ".toml" ? internal::OpenDescription(path)
                                                             : internal::OpenScanFile(path);
  CheckViews(source);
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
  internal::Binning binning{options.bin, std::min(options.bin, orbit.rows), {}};
  binning.kept_rows = RowsNeeded(GeometryOf(source, options, binning), source, options);
  const auto geometry = [&] {
    Geometry whole = GeometryOf(source, options, binning);
    internal::SelectRows(whole, binning.kept_rows);
    return whole;
  };

  Scan scan{geometry(),     {}, {}, source.centre_known, source.has_pixel_size, source.warnings,
            FilesOf(source)};
  LoadProjections(ranks, source, binning, options.progress, threads, scan);
  const std::optional<int> ring_width =
      options.ring_width ? options.ring_width : source.corrections.ring_width;
  if (ring_width ? *ring_width > 0 : !source.flats.empty() && ShowsRings(ranks, scan)) {
    RemoveRings(ranks, ring_width.value_or(kRingWidth), context.host(), scan);
  }
  if (source.geometry || (source.centre_known && source.direction_known)) return scan;

  // Opposed rays of a diverging beam agree only if the angles have the right sign.
  const auto pixels = internal::Stored::Borrow(context.host(), scan.projections);
  auto centre = FindCentre(ranks, scan.geometry, pixels, threads);
  if (!source.direction_known && orbit.beam != Beam::kParallel) {
    constexpr double kClearlyBetter = 0.9;
    const std::vector<double> given = orbit.angles;
    for (double& angle : orbit.angles) angle = -angle;
    const auto reversed = FindCentre(ranks, geometry(), pixels, threads);
    if (reversed && (!centre || reversed->mismatch < kClearlyBetter * centre->mismatch)) {
      centre = reversed;
    } else {
      orbit.angles = given;
    }
  }
  if (centre && !source.centre_known) {
    orbit.centre_column = (centre->column + 0.5) * options.bin - 0.5;
    scan.centre_known = true;
  }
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
