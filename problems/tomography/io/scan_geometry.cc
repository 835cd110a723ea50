#include "problems/tomography/io/scan_geometry.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/guard.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/support.h"
#include "problems/tomography/preprocessing/centre.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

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

void Bin(const Binning& binning, Geometry& geometry) {
  const int spare_columns = geometry.columns % binning.columns,
            spare_rows = geometry.rows % binning.rows;
  for (View& view : geometry.views) {
    SlideDetector(geometry.curved, -0.5 * spare_columns, view);
    view.centre = view.centre - 0.5 * spare_rows * view.row_step;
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

}  // namespace

Geometry GeometryOf(const ScanSource& source, const ReadScanOptions& options,
                    const Binning& binning) {
  Result<Geometry> made = source.geometry ? *source.geometry : MakeGeometry(source.orbit);
  if (!made.ok()) FailInFile(source.path, made.status().message());
  Geometry& geometry = *made;
  geometry.curved = geometry.curved || source.orbit.curved;
  if (source.geometry && source.orbit.centre_column)
    SetCentreColumn(geometry, *source.orbit.centre_column);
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
  ThrowIfError(Check(geometry));
  return geometry;
}

Range RowsNeeded(const Geometry& geometry, const ScanSource& source,
                 const ReadScanOptions& options) {
  constexpr int64_t kSpareRows = 8;
  const bool part = options.middle_slice || options.region[2] != std::array<int, 2>{};
  if (!part || source.geometry || !HasPlainOrbit(source.orbit)) return {0, geometry.rows};
  Range rows = RowsBehindGrid(geometry);
  if (!source.centre_known && geometry.beam == Beam::kCone) {
    const Range central = CentralRows(geometry);
    rows = {std::min(rows.begin, central.begin), std::max(rows.end, central.end)};
  }
  return {std::max<int64_t>(rows.begin - kSpareRows, 0),
          std::min<int64_t>(rows.end + kSpareRows, geometry.rows)};
}

}  // namespace piazzi::internal
