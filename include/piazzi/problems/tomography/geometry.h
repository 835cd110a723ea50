// Where the rays of a scan run, and which voxels they are to be turned into.
//
// Lengths may be in any one unit, and angles are in radians. Volumes are arrays [z][y][x], and
// projections are arrays [view][row][column] of line integrals.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "piazzi/base/span.h"
#include "piazzi/base/status.h"

namespace piazzi::tomography {

using Point = std::array<double, 3>;  // x, y, z.

// The shape of the beam.
enum class Beam {
  kParallel,
  kFan,  // Each detector row has a source at its own height.
  kCone,
};

// The source and the detector of one projection. The pixel in row r and column c is centred at
//
//   centre + (c - (columns - 1) / 2) column_step + (r - (rows - 1) / 2) row_step.
struct View {
  Point source;  // Of a parallel beam, the direction towards it.
  Point centre, column_step, row_step;
};

// The voxels of a volume: how many there are, how large, and where their centre is.
struct Grid {
  std::array<int, 3> size = {};  // Along x, y and z.
  Point voxel = {1, 1, 1};
  Point centre = {};

  // How many voxels there are.
  int64_t count() const { return int64_t{size[0]} * size[1] * size[2]; }
};

// A whole scan: the beam, the detector's size, every view, and the grid to reconstruct on.
struct Geometry {
  Beam beam = Beam::kParallel;
  int columns = 0, rows = 0;
  std::vector<View> views;
  Grid grid;
  // The detector of a fan or a cone is part of a cylinder, whose axis runs through the source along
  // the row step. The column step is then the tangent at its centre, as long as a pixel's arc.
  bool curved = false;

  // How many pixels the detector has.
  int64_t pixels_per_view() const { return int64_t{columns} * rows; }
  // How many pixels all the views have together.
  int64_t pixel_count() const { return pixels_per_view() * static_cast<int64_t>(views.size()); }
};

// Checks a geometry. The error names the first field that no scan can have.
Status Check(const Geometry& geometry);

// How line integrals are computed. The Fourier projector takes parallel beams in which each row
// sees one slice, and kAuto chooses it for those where it is faster.
enum class ProjectorKind { kAuto, kDirect, kFourier };

// A circle or a helix about the z axis. At angle t the source is towards (sin t, -cos t, 0),
// columns run along (cos t, sin t, 0), and rows along z.
struct Orbit {
  Beam beam = Beam::kParallel;
  std::vector<double> angles;
  int columns = 0, rows = 1;
  double pixel_width = 1, pixel_height = 1;
  double source_to_axis = 0, source_to_detector = 0;  // Not for parallel beams.
  // Where the ray through the orbit's centre meets the detector, counted from 0 at the centre of
  // the first pixel. By default, its middle.
  std::optional<double> centre_column, centre_row;
  // Turns of the detector about that point, in this order. `tilt` carries the column step towards
  // the row step, `slant` leans the last row away from the source, and `yaw` the last column.
  double tilt = 0, slant = 0, yaw = 0;
  double rise_per_turn = 0;  // A helix is at z = 0 half way between its extreme angles.
  // Laminography: the end of the axis at +z leans away from the source. z stays along the axis.
  double axis_tilt = 0;
  // The images are mirrored, so that columns or rows count the other way. The turns above are those
  // of a detector that is not.
  bool flip_columns = false, flip_rows = false;
  // For each view, or empty: how far the object and its axis have moved across the beam, along it
  // and upwards. At angle 0 those are x, y and z.
  std::vector<Point> translations = {};
  bool curved = false;  // As in Geometry. Such a detector cannot be turned.
};

// `count` angles from 0, a step apart that divides `range` evenly. The last is a step short of it.
std::vector<double> EvenAngles(int count, double range);

// Places the views of an orbit. The grid has the pixels' size at the axis, and covers the field of
// view.
Result<Geometry> MakeGeometry(const Orbit& orbit);

// Breast tomosynthesis, as in the LAVI toolbox but mirrored in x, so that its arrays keep their
// order. z is the height above the detector, the tube travels along y, and the chest wall is at x =
// 0, beyond the last column and the last voxel. Both spans are symmetric and include their ends.
struct Tomosynthesis {
  int views = 0, columns = 0, rows = 0;
  double pixel = 0;
  double tube_span = 0, detector_span = 0;
  double source_height = 0, pivot_height = 0, volume_height = 0;  // The last is of its underside.
  std::array<int, 3> size = {};
  Point voxel = {};
};

// The dimensions of GE's machine, in millimetres.
Tomosynthesis GeTomosynthesis();
// The dimensions of Hologic's machine, in millimetres.
Tomosynthesis HologicTomosynthesis();
// Places the views and the grid of a tomosynthesis machine.
Result<Geometry> MakeGeometry(const Tomosynthesis& machine);

// From the rows of ASTRA's `cone_vec` or `parallel3d_vec` (12 numbers a view), or, for a detector
// of one row with `planar` set, `fanflat_vec` or `parallel_vec` (6). ASTRA orders projections
// [row][view][column], and the rows of its 2D images along -y.
Result<Geometry> FromAstra(Beam beam, Span<const double> vectors, int columns, int rows,
                           const Grid& grid, bool planar = false);

// TIGRE's fields, in the order of its MATLAB interface: (x, y, z) and (u, v).
struct TigreGeometry {
  Beam beam = Beam::kCone;
  double dsd = 1536, dso = 1000, cor = 0;
  std::array<int, 2> n_detector = {512, 512};
  std::array<double, 2> d_detector = {0.8, 0.8}, off_detector = {};
  std::array<int, 3> n_voxel = {512, 512, 512};
  Point d_voxel = {0.5, 0.5, 0.5}, off_origin = {}, rot_detector = {};
  std::vector<Point> angles;  // ZYZ Euler angles; a circle uses only the first.
};

// Converts a geometry of TIGRE's.
Result<Geometry> MakeGeometry(const TigreGeometry& tigre);

}  // namespace piazzi::tomography
