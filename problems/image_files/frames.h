// A stack of equal images that stays on disk until a frame is asked for. Errors are Failures that
// start with the file's name.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/files/file.h"
#include "piazzi/base/internal/function_ref.h"
#include "piazzi/base/internal/integer.h"
#include "piazzi/base/span.h"
#include "piazzi/problems/image_files/image.h"

namespace piazzi::internal {

// How one sample lies in memory.
struct Encoding {
  char kind = 'f';  // u, i or f, as in NumPy.
  int bytes = 4;
  bool swapped = false;  // From the other byte order.

  // Reads `count` samples that are `stride` samples apart.
  void Decode(const void* source, int64_t count, int64_t stride, float* target) const;
};

// Where the rows of a grey frame lie in a file as they are. The path belongs to the frames.
struct FrameExtent {
  const std::string* path;
  int64_t offset, row_stride;
  Encoding encoding;
  int descriptor = -1;  // Of the file, if that is open.
};

class Frames {
 public:
  virtual ~Frames() = default;

  // Any number of threads may read at once.
  virtual void Read(int64_t frame, float* target) const = 0;
  // For frame_rows.h. The second is for frames that cannot be located, and by default reads them
  // whole.
  virtual std::optional<FrameExtent> Locate(int64_t /*frame*/) const { return {}; }
  virtual void ReadRows(int64_t frame, Range some, float* target) const;
  // An array of the caller's gives many consecutive frames in one call.
  virtual bool reads_stacks() const { return false; }
  virtual void ReadStack(Range /*frames*/, Range /*rows*/, float* /*target*/) const {}

  int64_t count() const;
  int rows() const { return shape.size() < 2 ? 1 : static_cast<int>(shape[shape.size() - 2]); }
  int columns() const { return static_cast<int>(shape.back()); }
  int64_t samples() const { return int64_t{rows()} * columns() * channels; }  // Of a frame.

  std::vector<int64_t> shape;  // Without the channels. The last two axes make a frame.
  int channels = 1;
  SampleType type = SampleType::kFloat;
  double saturation = HUGE_VAL;  // The largest value that the file can hold.
  std::optional<Placement> placement;
  bool zero_is_white = false;
  Annotations annotations;
  std::vector<std::string> files;  // That hold the samples, or lead to them.

 protected:
  // Refuses shapes that are empty or absurd, and samples that Encoding cannot decode.
  void Describe(const std::string& path, std::vector<int64_t> sizes, const Encoding& encoding);
};

// The same frames, each changed by `map` as it is read. They are floats that do not saturate.
std::unique_ptr<Frames> MapValues(std::shared_ptr<const Frames> frames,
                                  std::function<void(int64_t frame, Span<float> values)> map);
std::unique_ptr<Frames> Rescaled(std::unique_ptr<Frames> frames, double slope, double intercept);

// What TIFF's orientation says: the stored image is mirrored, and then transposed, to be shown.
struct Orientation {
  explicit Orientation(int number)
      : flip_columns(number == 2 || number == 3 || number == 7 || number == 8),
        flip_rows(number == 3 || number == 4 || number == 6 || number == 7),
        transposed(number > 4) {}

  bool flip_columns, flip_rows, transposed;
};

// Takes every kind of name that ReadImage does.
std::unique_ptr<Frames> OpenFrames(const std::string& path);

// The images in a folder, the files that match a pattern, or else the one file. It is never empty.
std::vector<std::string> ListFiles(const std::string& path);
// By name, with the numbers in names compared by their values.
void SortByNumber(std::vector<std::string>& files);
// Gives both counts if the numbers in the names skip some.
void CheckNoneIsMissing(const std::vector<std::string>& files);
std::unique_ptr<Frames> OpenSequence(const std::vector<std::string>& files);

// In lower case, with its dot.
std::string ExtensionOf(const std::string& path);

[[noreturn]] void FailInFile(const std::string& path, const std::string& cause);

// Deflate packs at most 1,032 bytes into one, and LZW under three times as many.
inline constexpr double kMaxPacking = 4096;
// A damaged header must not make the reader fill memory that the file could never account for.
void CheckRoomFor(const std::string& path, double bytes, double max_packing);

// The formats.

std::unique_ptr<Frames> OpenNpy(const std::string& path);
std::unique_ptr<Frames> OpenNrrd(const std::string& path);
std::unique_ptr<Frames> OpenMetaImage(const std::string& path);
std::unique_ptr<Frames> OpenTiff(const std::string& path);
std::unique_ptr<Frames> OpenPng(const std::string& path);

// Gives some of an image's values as Encode() does. Writers take them from here, in order, and not
// from the image, whose values may be elsewhere.
// With `pages`, a writer only leaves room for them, and there notes where each page's begin, or the
// first's if the others follow it. It notes nothing if they follow all that it has written.
struct Samples {
  FunctionRef<std::string(int64_t first, int64_t count)> get;
  std::vector<int64_t>* pages = nullptr;

  std::string operator()(int64_t first, int64_t count) const { return get(first, count); }
};
int64_t ValueCount(const Image& image);  // By its shape.

// An image as pages of rows.
struct Pages {
  explicit Pages(const Image& image);

  uint32_t rows, columns;
  int64_t row_samples, count;
};

// By the name's extension.
auto WriterOf(const std::string& path) -> void (*)(const Image&, Samples, OutputFile&);
void WriteNpy(const Image& image, Samples samples, OutputFile& file);
void WriteNrrd(const Image& image, Samples samples, OutputFile& file);
void WriteTiff(const Image& image, Samples samples, OutputFile& output);
void WriteOmeTiff(const Image& image, Samples samples, OutputFile& output);
void WritePng(const Image& image, Samples samples, OutputFile& file);
void WriteHdf5(const Image& image, Samples samples, OutputFile& output);

// The pixels with a value that rounds to one outside the range of the sample type.
int64_t CountClipped(const Image& image);
int SampleBytes(SampleType type);
// Some of an image's values in its sample type, and in this machine's byte order.
std::string Encode(const Image& image, int64_t first, int64_t count);

inline constexpr bool kLittleEndian = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;

}  // namespace piazzi::internal
