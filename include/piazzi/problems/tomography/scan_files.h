// From a scanner's files to line integrals. docs/scan_files.md lists the formats and their keys.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "piazzi/problems/tomography/reconstruct.h"

namespace piazzi::tomography {

// The settings of ReadScan, which take precedence over the files.
struct ReadScanOptions {
  int bin = 1;                          // Average this many pixels along each side.
  std::optional<double> centre_column;  // Of the detector before binning.
  bool find_centre = false;             // Even if the files give it.
  std::optional<double> voxel_size;     // The grid keeps its extent.
  // Keep the voxels [first, end) along x, y and z. Negative numbers count from the far side, and an
  // end of 0 is that side itself. Only the rows that are needed stay in memory.
  std::array<std::array<int, 2>, 3> region = {};
  bool middle_slice = false;  // Of the region, keep only that.
  // The widest ring to remove, in pixels, or 0 for none. By default 5, if the scan shows rings.
  std::optional<int> ring_width;
  // Called after each view is read, by one thread at a time.
  std::function<void(int done, int views)> progress;
  bool find_air = true;  // Level each view so that open beam at its sides reads 0.
};

// Reads Data Exchange and NXtomo files, Nikon's .xtekct, DICOM, a TOML description, or a bare stack
// of images. It corrects the projections and, unless it is given, finds the axis.
Result<Scan> ReadScan(const std::string& path, const ReadScanOptions& options = {},
                      Context context = Context());

// Writes a description, NAME.toml, and beside it NAME_projections.npy, NAME_views.txt and any
// NAME_weights.npy.
Status WriteScan(const Scan& scan, const std::string& path);

}  // namespace piazzi::tomography
