// Images and volumes in files. The format follows the name's extension.
//
//   .npy .tif .tiff .png .h5 .hdf5 .nrrd     read and written
//   .mha .mhd .dcm .nxs .nx                  read
//
// "scan.h5:/entry/data" names a dataset. A folder, or a name with * or ?, is read as a stack of
// files in numerical order.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "piazzi/base/context.h"
#include "piazzi/base/status.h"

namespace piazzi {

// How a file stores its samples. Any other type is read as kFloat.
enum class SampleType { kUint8, kUint16, kFloat };

// Where the samples are, along x, y and z: the last three axes of the shape, in reverse.
struct Placement {
  std::array<double, 3> spacing = {1, 1, 1};
  std::array<double, 3> origin = {};  // The centre of the first sample.
  bool in_millimetres = true;
  // Of those three axes, as unit vectors in the space of the origin. TIFF does not keep them.
  std::array<std::array<double, 3>, 3> directions = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  std::string space = "3D-right-handed";  // As NRRD names it.
};

// What else a file says of its samples. It is written again where the format has room for it.
struct Annotations {
  // Of a hyperstack: T (time), Z, C (channel) or Q (other) for each axis before the last two.
  std::string axes;
  int orientation = 1;  // TIFF's number for how the stored rows and columns are shown.
  std::vector<std::pair<std::string, std::string>> png_chunks;  // Colour space, pixel size, EXIF.
  // From stored values to true ones. HDF5 and ImageJ's TIFF keep them, and reading applies them.
  double slope = 1, intercept = 0;
  std::string colour_profile = {};  // An ICC profile. PNG and TIFF keep it.
};

// An image or a volume in memory, with what its file said about it.
struct Image {
  std::vector<int64_t> shape;  // The last axis is contiguous.
  int channels = 1;            // Above 1 the last axis is colour: grey and alpha, RGB, or RGBA.
  std::vector<float> values;   // As stored, so up to 255 or 65535 for the integer types.
  SampleType type = SampleType::kFloat;
  std::optional<Placement> placement;  // NRRD, HDF5 and TIFF files keep it.
  bool zero_is_white = false;          // TIFF keeps this, and PNG gets the values inverted.
  Annotations annotations = {};
};

// Reads a file, a dataset or a stack of files.
Result<Image> ReadImage(const std::string& path);

// Writes an image. Integer types are rounded and clamped. PNG takes one image of an integer type. A
// name that ends in .ome.tif gives OME-TIFF. An earlier file survives a failure.
Status WriteImage(const Image& image, const std::string& path);
// The same for all ranks of the context. Their partitions follow one another along the first axis,
// and the first rank, whose placement is that of the whole, writes them.
Status WriteImage(const Image& partition, const std::string& path, const Context& context);

// Fails if WriteImage would not know the format, or could not write there.
Status CheckImagePath(const std::string& path);

}  // namespace piazzi
