// What a scan's files say, before any pixel is read. Errors are Failures that name the file.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/image_files/frames.h"

namespace piazzi::internal {

// Some frames of a stack.
struct Exposures {
  Exposures() = default;
  explicit Exposures(std::shared_ptr<const Frames> all);

  int64_t count() const { return static_cast<int64_t>(indices.size()); }

  std::shared_ptr<const Frames> frames;
  std::vector<int64_t> indices;
  std::vector<double> doses;  // Of each, on any scale near 1. Empty if they are equal.
  double time = 0;            // Of flat fields: the number of views before them.
};

struct Corrections {
  std::optional<bool> intensities;  // Or line integrals. By default, only bare floats are those.
  std::optional<double> white_level, saturation;
  double outliers = 0;                    // A step in the line integral; 0 keeps them.
  std::optional<std::array<int, 4>> air;  // First and end column, first and end row.
  bool find_air = true;                   // Without that box, from the open beam in the views.
  std::vector<double> beam_hardening;     // From the constant term up.
  std::optional<int> ring_width;
  double paganin_area = 0;  // Wavelength times distance times delta / beta, over 4 pi.
};

// How stored values follow the intensity, if they are not in proportion to it.
struct Response {
  enum Kind { kAsStored, kInverted, kLogarithmic };

  Kind kind = kAsStored;
  int sign = 0;                  // Of a logarithm: 1 if it rises with the intensity, 0 if unknown.
  double full_scale = 0;         // The inverted value of no intensity.
  std::optional<float> padding;  // The value of pixels that are no measurement.
};

// What a description must give by itself, in order that a field which cannot be applied is no
// error.
enum class Topic { kValues, kAngles, kPixelSize, kGeometry };

// A field that writers of the format mean in two ways. The data choose between them.
struct Doubt {
  std::string key;      // Of a description, which settles it.
  std::string warning;  // If the other way is chosen.
  std::function<void(tomography::Orbit&)> other_way;
};

// Lengths are in millimetres, or in pixels if no pixel size is known.
struct ScanSource {
  std::string path;
  Exposures views, darks, weights, bad_pixels;
  std::vector<Exposures> flats;  // In order of time.
  bool transposed = false;       // The axis runs along the stored rows.
  Response response;
  Corrections corrections;

  tomography::Orbit orbit;                       // Without the detector's size.
  std::optional<tomography::Geometry> geometry;  // Replaces the orbit.
  bool has_pixel_size = false, centre_known = false;
  bool bare = false;            // The files are plain images.
  bool direction_known = true;  // If not, the angles may have the wrong sign.
  bool maybe_radians =
      false;              // The angles of the whole scan have no unit, and were taken as degrees.
  bool arc_known = true;  // If not, the views may divide a whole turn.
  std::vector<Doubt> doubts;
  std::vector<tomography::Geometry> other_geometries;  // That the files may mean as well.
  bool translations_in_pixels =
      false;                 // They then grow with the pixels, if those are given a size.
  std::string centre_field;  // Where the orbit's column is from, if it is only an estimate.
  // What NeXus distances give, where the beam is a cone because of them alone.
  double magnification = 1;
  std::optional<std::array<int, 3>> grid_size;
  std::optional<tomography::Point> voxel_size, grid_centre;

  std::multimap<Topic, std::string> objections;  // Each names a field that cannot be applied.
  std::vector<std::string> warnings;
  std::vector<std::string> names;  // Of the files, folders and patterns that were given.

  int columns() const { return transposed ? views.frames->rows() : views.frames->columns(); }
  int rows() const { return transposed ? views.frames->columns() : views.frames->rows(); }
};

// Any kind of scan but a description. A single image is a sinogram, [view][column].
// Without `image_keys`, a dataset or a folder has only views, whatever keys or names they have.
ScanSource OpenScanFile(const std::string& path, bool image_keys = true);
ScanSource OpenDescription(const std::string& path);
// Writes the description, and its arrays beside it.
void WriteDescription(const tomography::Scan& scan, const std::string& path);
// Frames that go with the views: flat fields, weights and the like.
Exposures OpenBeside(const ScanSource& source, const std::string& path);

// Whether the axis leans so far that no rays are opposed.
inline bool AxisLeans(const tomography::Orbit& orbit) { return std::abs(orbit.axis_tilt) > 0.02; }

// Whether each ray in one plane has its opposite at a place that the angles alone give.
inline bool HasPlainOrbit(const tomography::Orbit& orbit) {
  return !AxisLeans(orbit) && orbit.translations.empty();
}

// Fails with the first objection that still stands.
void RaiseObjections(const ScanSource& source);

// Keeps the views first, first + step and so on below `end`, with all that belongs to them.
void KeepViews(int64_t first, int64_t end, int64_t step, ScanSource& source);
// Parts the views into views (key 0), flats (1) and darks (2). Those of any other key are dropped.
void SortByImageKeys(const std::vector<double>& keys, ScanSource& source);

// A list of angles, in `unit` radians each unless the file names a unit. It is an array, or
// text with one angle on each line, all on one line, or a table with a column headed "angle" or
// "theta", or headed `column` if that is given.
std::vector<double> ReadAngles(const std::string& path, double unit,
                               const std::string& column = "");
// An array, or text with numbers alone.
std::vector<double> ReadImageKeys(const std::string& path);
// Lines of twelve numbers, or of six, and which it was.
std::pair<std::vector<double>, int> ReadViewVectors(const std::string& path);

}  // namespace piazzi::internal
