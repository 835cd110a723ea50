// Scans and volumes of any size. They stay in their files, or in the caller's arrays, and pass
// through memory a slab at a time.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "piazzi/problems/image_files/image.h"
#include "piazzi/problems/tomography/scan_files.h"

namespace piazzi {

namespace internal {
class ScanReader;
}  // namespace internal

namespace tomography {

// Images that the caller reads on demand.
struct ImageStack {
  int count = 0;  // Of images, each as large as the detector.
  // Writes [image][row][column] for the images and the rows in two ranges [first, end). One thread
  // at a time calls it, which need not be the caller's.
  std::function<Status(std::array<int, 2> images, std::array<int, 2> rows, float* target)> read =
      {};
  double saturation = std::numeric_limits<double>::infinity();  // Finite for integer counts.
};

// A scan before its corrections. docs/scan_files.md describes those, under the same names.
struct RawScan {
  Geometry geometry;
  ImageStack projections, flats = {}, darks = {}, weights = {};
  bool centre_known = true;  // If not, the axis is found from opposed rays.
  // Or line integrals. By default, only floats without flats, darks or a white level are those.
  std::optional<bool> intensities = {};
  std::optional<double> white_level = {};   // The open beam, if there are no flats.
  double outliers = 0;                      // A step in the line integral; 0 keeps them.
  std::vector<double> beam_hardening = {};  // A polynomial, from the constant term up.
  // For Paganin's filter: the wavelength, times the distance to the detector, times delta / beta.
  double paganin = 0;
};

// A scan that has been surveyed, so that its geometry is settled, but whose pixels are read only
// when they are needed. Copies refer to the same scan, and serve one call at a time.
class ScanStream {
 public:
  // Takes what ReadScan does. The context serves all calls on the stream.
  static Result<ScanStream> Open(const std::string& path, const ReadScanOptions& options = {},
                                 Context context = Context());
  // The same for images that the caller reads.
  static Result<ScanStream> Open(const RawScan& scan, const ReadScanOptions& options = {},
                                 Context context = Context());

  // The scan without its projections and weights.
  const Scan& header() const;
  // The whole scan, corrected and in memory.
  Result<Scan> Read() const;

  // Internal.
  internal::ScanReader& reader() const { return *reader_; }

 private:
  std::shared_ptr<internal::ScanReader> reader_;
};

// Takes consecutive slices [z][y][x]. It is called in their order, by one thread at a time, which
// need not be the caller's. Each rank gets its own slices.
using SliceWriter = std::function<Status(int first_slice, Span<const float> values)>;

// A reconstruction whose volume has gone elsewhere.
struct StreamedReconstruction {
  Geometry geometry;  // With what was found or calibrated.
  Summary summary;
  int64_t unusable_pixels = 0;  // Among those that were read.
  // The values that 0 and the largest integer stand for, in a file of integers.
  std::optional<std::array<double, 2>> range = {};
};

// Reads, corrects, solves and writes side by side. The context's memory limit holds for all of
// that.
Result<StreamedReconstruction> Reconstruct(const ScanStream& scan, const SliceWriter& write,
                                           const ReconstructOptions& options = {});

// How a volume is stored.
struct VolumeFormat {
  SampleType type = SampleType::kFloat;
  // What 0 and the largest integer stand for. By default it is measured in a few slices.
  std::optional<std::array<double, 2>> range = {};
  SliceWriter observe = {};  // Also sees the slices, before they are rounded.
};

// The same, to a file that WriteImage knows or, if the name ends in a slash, to a folder with a
// TIFF file for each slice. It fails at once if the disk has no room, and the name appears only
// when the volume is whole.
Result<StreamedReconstruction> ReconstructToFile(const ScanStream& scan, const std::string& path,
                                                 const ReconstructOptions& options = {},
                                                 const VolumeFormat& format = {});

// The grid's middle slice by FBP, [trial][y][x], with the axis at each of these columns in turn.
// They count the pixels of the header's geometry.
Result<std::vector<float>> TryCentres(const ScanStream& scan, Span<const double> columns,
                                      const ReconstructOptions& options = {});

}  // namespace tomography
}  // namespace piazzi
