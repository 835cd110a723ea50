// From what a scan's files say, and what the user asks for, to the geometry that is solved.
#pragma once

#include "piazzi/problems/tomography/scan_files.h"
#include "problems/tomography/io/scan_source.h"

namespace piazzi::internal {

// Pixels that do not fill a bin are dropped.
struct Binning {
  int columns = 1, rows = 1;
  Range kept_rows;  // After binning.
};

// With all the rows that binning leaves.
tomography::Geometry GeometryOf(const ScanSource& source,
                                const tomography::ReadScanOptions& options, const Binning& binning);

// Those behind a part of the grid, and those that show the axis.
Range RowsNeeded(const tomography::Geometry& geometry, const ScanSource& source,
                 const tomography::ReadScanOptions& options);

}  // namespace piazzi::internal
