#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <png.h>
#include <tiffio.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>

#include "piazzi/problems/image_files/internal/frames.h"

namespace piazzi::internal {
namespace {

// An image as pages of rows.
struct Pages {
  explicit Pages(const Image& image) {
    const size_t rank = image.shape.size() - (image.channels > 1 ? 1 : 0);
    columns = static_cast<uint32_t>(image.shape[rank - 1]);
    rows = rank < 2 ? 1 : static_cast<uint32_t>(image.shape[rank - 2]);
    row_samples = int64_t{columns} * image.channels;
    count = ValueCount(image) / (row_samples * rows);
  }

  uint32_t rows, columns;
  int64_t row_samples, count;
};

// Deflate packs at most 1,032 bytes into one, and LZW under three times as many.
constexpr double kMostPacking = 4096;

// A damaged header must not make the reader fill memory that the file could never account for.
void CheckRoomFor(const std::string& path, double bytes, double most_packing) {
  std::error_code unknown;
  const uintmax_t size = std::filesystem::file_size(path, unknown);
  if (unknown || bytes <= most_packing * static_cast<double>(size)) return;
  FailInFile(path, absl::StrFormat("the file is cut short or damaged: its %d bytes cannot hold the "
                                   "%.0f that its header claims",
                                   size, bytes));
}

class TiffFile {
 public:
  TiffFile(std::string path, const char* mode) : path_(std::move(path)) {
#if TIFFLIB_VERSION >= 20221213  // Before 4.5 it can only print its messages.
    TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options, Remember, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options, Remember, nullptr);
    tiff_.reset(TIFFOpenExt(path_.c_str(), mode, options));
    TIFFOpenOptionsFree(options);
#else
    tiff_.reset(TIFFOpen(path_.c_str(), mode));
#endif
    Check(tiff_ != nullptr);
  }

  TIFF* get() const { return tiff_.get(); }
  bool failed() const { return !error_.empty(); }
  void Check(bool ok) const {
    if (!ok) FailInFile(path_, failed() ? error_ : "the TIFF file is damaged");
  }
  template <typename T>
  T Field(uint32_t tag, T otherwise = 0) const {
    T value = otherwise;
    TIFFGetField(get(), tag, &value);
    return value;
  }

 private:
  static int Remember(TIFF*, void* error, const char*, const char* format, va_list arguments) {
    char text[256];
    std::vsnprintf(text, sizeof(text), format, arguments);
    if (error != nullptr) *static_cast<std::string*>(error) = text;
    return 1;
  }

  std::string path_, error_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

// What ImageJ and its kin put in the first page's description, as lines of "key=value".
class ImageJFields {
 public:
  explicit ImageJFields(const TiffFile& file) {
    const absl::string_view text = file.Field<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
    if (!absl::StartsWith(text, "ImageJ=")) return;
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      fields_.insert(std::pair<std::string, std::string>(absl::StrSplit(line, '=')));
    }
    const double unit = fields_["unit"] == "pixel" ? 1 : Millimetres(fields_["unit"]);
    const std::array spacing = {unit / file.Field<float>(TIFFTAG_XRESOLUTION, 1),
                                unit / file.Field<float>(TIFFTAG_YRESOLUTION, 1),
                                unit * std::abs(Number("spacing", 1))};
    if (std::isnormal(spacing[0] * spacing[1] * spacing[2])) {
      placement = {spacing, {}, fields_["unit"] != "pixel"};
    }
    images = static_cast<int64_t>(std::clamp(Number("images", 1), 1.0, 1e18));
  }

  std::optional<Placement> placement;
  int64_t images = 1;

 private:
  double Number(const char* key, double otherwise) {
    double number = 0;
    return absl::SimpleAtod(fields_[key], &number) && std::isfinite(number) ? number : otherwise;
  }

  std::map<std::string, std::string> fields_;
};

class TiffFrames final : public Frames {
 public:
  explicit TiffFrames(std::string path) : path_(std::move(path)) {
    const TiffFile file(path_, "r");
    const Layout first = LayoutOf(file);
    const ImageJFields imagej(file);
    const auto compression = file.Field<uint16_t>(TIFFTAG_COMPRESSION);
    const bool plain = compression == COMPRESSION_NONE;
    const uint64_t tile_bytes = TIFFIsTiled(file.get()) != 0 ? TIFFTileSize64(file.get()) : 0;
    const uint64_t first_sample = TIFFGetStrileOffset(file.get(), 0);
    do {
      if (!offsets_.empty() &&
          (file.Field<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0) {
        continue;
      }
      if (LayoutOf(file) != first) {
        FailInFile(path_, absl::StrFormat("page %d differs from the first in size or type",
                                          offsets_.size()));
      }
      offsets_.push_back(TIFFCurrentDirOffset(file.get()));
    } while (TIFFReadDirectory(file.get()) != 0);
    file.Check(!file.failed());

    const auto [height, width, samples, bits, format, colours] = first;
    if (colours > PHOTOMETRIC_RGB || samples > 4) FailInFile(path_, "it must be grey or RGB");
    encoding_ = {format == SAMPLEFORMAT_IEEEFP ? 'f'
                 : format == SAMPLEFORMAT_INT  ? 'i'
                                               : 'u',
                 bits % 8 == 0 ? static_cast<int>(bits / 8) : 0};
    channels = static_cast<int>(samples);
    zero_is_white = colours == PHOTOMETRIC_MINISWHITE;
    placement = imagej.placement;
    auto pages = static_cast<int64_t>(offsets_.size());
    // ImageJ gives a stack of over 4 GiB one page, whose samples go on through all the images. A
    // page that another program has cut out of a stack also has the count, but not the samples.
    const uint64_t page_bytes = uint64_t{height} * width * samples * encoding_.bytes;
    if (std::error_code ignored;
        plain && pages == 1 && imagej.images > 1 &&
        std::filesystem::file_size(path_, ignored) >= first_sample + 2 * page_bytes) {
      pages = imagej.images;
      run_ = OpenRaw(path_, first_sample, {pages, height, int64_t{width} * samples},
                     {encoding_.kind, encoding_.bytes, TIFFIsByteSwapped(file.get()) != 0});
    }
    Describe(path_, {pages, height, width}, encoding_);
    CheckRoomFor(path_, static_cast<double>(std::max(pages * page_bytes, tile_bytes)),
                 MostPacking(compression));
    if (pages == 1) shape.erase(shape.begin());
  }

  void Read(int64_t frame, float* target) const override {
    if (run_ != nullptr) return run_->Read(frame, target);
    const TiffFile file(path_, "r");
    TIFF* tiff = file.get();
    file.Check(frame == 0 || TIFFSetSubDirectory(tiff, offsets_[frame]) != 0);
    // A strip is a tile as wide as the image.
    const bool tiled = TIFFIsTiled(tiff) != 0;
    const int64_t width = tiled ? file.Field<uint32_t>(TIFFTAG_TILEWIDTH) : columns();
    const int64_t height =
        file.Field<uint32_t>(tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, rows());
    const bool planar = file.Field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int together = planar ? 1 : channels;
    std::vector<char> bytes(tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff));
    file.Check(width > 0 && height > 0 && !bytes.empty());
    std::vector<float> line(width * together);
    const auto read = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    uint32_t piece = 0;
    for (int channel = 0; channel < channels; channel += together) {
      for (int64_t top = 0; top < rows(); top += height) {
        for (int64_t left = 0; left < columns(); left += width) {
          file.Check(read(tiff, piece++, bytes.data(), -1) > 0);
          const int64_t count = std::min(width, columns() - left) * together;
          for (int64_t row = top; row < std::min<int64_t>(top + height, rows()); ++row) {
            float* first = target + (row * columns() + left) * channels + channel;
            encoding_.Decode(&bytes[(row - top) * width * together * encoding_.bytes], count, 1,
                             planar ? line.data() : first);
            for (int64_t k = 0; planar && k < count; ++k) first[k * channels] = line[k];
          }
        }
      }
    }
  }

 private:
  static double MostPacking(uint16_t compression) {
    switch (compression) {
      case COMPRESSION_NONE:
        return 1;
      case COMPRESSION_ADOBE_DEFLATE:
      case COMPRESSION_DEFLATE:
      case COMPRESSION_LZW:
      case COMPRESSION_PACKBITS:
        return kMostPacking;
      default:  // Zstandard packs best: 32,768 bytes into one.
        return 16 * kMostPacking;
    }
  }

  using Layout = std::array<uint32_t, 6>;
  static Layout LayoutOf(const TiffFile& file) {
    return {file.Field<uint32_t>(TIFFTAG_IMAGELENGTH),
            file.Field<uint32_t>(TIFFTAG_IMAGEWIDTH),
            file.Field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1),
            file.Field<uint16_t>(TIFFTAG_BITSPERSAMPLE),
            file.Field<uint16_t>(TIFFTAG_SAMPLEFORMAT, 1),
            file.Field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)};
  }

  std::string path_;
  std::vector<uint64_t> offsets_;  // Of the pages.
  Encoding encoding_;
  std::unique_ptr<Frames> run_;  // Of images that have no pages.
};

// In the way that ImageJ and its kin read.
void SetSpacing(TIFF* tiff, const Placement& placement, const Pages& pages, bool first_page) {
  TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE);
  TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 1 / placement.spacing[0]);
  TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 1 / placement.spacing[1]);
  // A count of images would promise that their samples follow one another without a gap.
  const std::string description =
      absl::StrFormat("ImageJ=\nslices=%d\nunit=%s\nspacing=%.12g\n", pages.count,
                      placement.in_millimetres ? "mm" : "pixel", placement.spacing[2]);
  if (first_page) TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description.c_str());
}

[[noreturn]] void FailInPng(png_structp png, const char* message) {
  FailInFile(*static_cast<const std::string*>(png_get_error_ptr(png)), message);
}
void IgnorePngWarning(png_structp, const char*) {}

// Opening one reads as far as the samples, which are then grey or RGB, of 8 or 16 bits.
class PngReader {
 public:
  explicit PngReader(std::string path) : path_(std::move(path)), file_(path_, Decompress::kNever) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, &path_, FailInPng, IgnorePngWarning);
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, &file_, [](png_structp png, png_bytep target, size_t size) {
      const auto count = static_cast<int64_t>(size);
      if (static_cast<InputFile*>(png_get_io_ptr(png))->Read(target, count) < count) {
        png_error(png, "the file is cut short");
      }
    });
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void ReadHeader() {
    png_read_info(png_, info_);
    CheckRoomFor(path_, static_cast<double>(rows() * png_get_rowbytes(png_, info_)), kMostPacking);
    png_set_expand(png_);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
  }
  Encoding encoding() const { return {'u', png_get_bit_depth(png_, info_) / 8, kLittleEndian}; }
  int64_t rows() const { return png_get_image_height(png_, info_); }
  int64_t columns() const { return png_get_image_width(png_, info_); }
  int channels() const { return png_get_channels(png_, info_); }

  void ReadSamples(float* target) {
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    std::vector<png_byte> bytes(rows() * row_bytes);
    std::vector<png_bytep> lines(rows());
    for (size_t row = 0; row < lines.size(); ++row) lines[row] = &bytes[row * row_bytes];
    png_read_image(png_, lines.data());
    encoding().Decode(bytes.data(), rows() * columns() * channels(), 1, target);
  }

 private:
  std::string path_;
  InputFile file_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

class PngFrames final : public Frames {
 public:
  explicit PngFrames(std::string path) : path_(std::move(path)) {
    PngReader reader(path_);
    reader.ReadHeader();
    channels = reader.channels();
    Describe(path_, {reader.rows(), reader.columns()}, reader.encoding());
  }

  void Read(int64_t /*frame*/, float* target) const override {
    PngReader reader(path_);
    reader.ReadHeader();
    reader.ReadSamples(target);
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Frames> OpenTiff(const std::string& path) {
  return std::make_unique<TiffFrames>(path);
}

void WriteTiff(const Image& image, Samples samples, OutputFile& output) {
  constexpr double kMostClassicBytes = 4e9;
  const Pages pages(image);
  const int bytes = SampleBytes(image.type);
  const bool big = static_cast<double>(ValueCount(image)) * bytes > kMostClassicBytes;
  const TiffFile file(output.working_path(), big ? "w8" : "w");
  TIFF* tiff = file.get();
  for (int64_t page = 0; page < pages.count; ++page) {
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, pages.columns);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, pages.rows);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, pages.rows);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, image.channels);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * bytes);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, bytes == 4 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 image.channels > 2    ? PHOTOMETRIC_RGB
                 : image.zero_is_white ? PHOTOMETRIC_MINISWHITE
                                       : PHOTOMETRIC_MINISBLACK);
    const uint16_t alpha = EXTRASAMPLE_UNASSALPHA;
    if (image.channels % 2 == 0) TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &alpha);
    if (image.placement) SetSpacing(tiff, *image.placement, pages, page == 0);
    const int64_t count = pages.rows * pages.row_samples;
    std::string strip = samples(page * count, count);
    file.Check(TIFFWriteEncodedStrip(tiff, 0, strip.data(), count * bytes) >= 0 &&
               TIFFWriteDirectory(tiff) != 0);
  }
}

std::unique_ptr<Frames> OpenPng(const std::string& path) {
  return std::make_unique<PngFrames>(path);
}

void WritePng(const Image& image, Samples samples, OutputFile& file) {
  const Pages pages(image);
  std::string name = "writing a PNG file";
  if (pages.count != 1 || image.type == SampleType::kFloat) {
    FailInFile(name, "it holds one image of 8 or 16 bits; TIFF takes floats and stacks");
  }
  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, &name, FailInPng, IgnorePngWarning);
  png_infop info = png_create_info_struct(png);
  const std::shared_ptr<void> owner(nullptr, [&](void*) { png_destroy_write_struct(&png, &info); });
  if (info == nullptr) throw std::bad_alloc();
  const auto write = [](png_structp to, png_bytep bytes, size_t size) {
    static_cast<OutputFile*>(png_get_io_ptr(to))->Write({reinterpret_cast<char*>(bytes), size});
  };
  png_set_write_fn(png, &file, write, [](png_structp) {});
  constexpr int kColours[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                              PNG_COLOR_TYPE_RGB_ALPHA};
  png_set_IHDR(png, info, pages.columns, pages.rows, 8 * SampleBytes(image.type),
               kColours[image.channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  if (kLittleEndian) png_set_swap(png);
  for (int64_t row = 0; row < pages.rows; ++row) {
    const std::string line = samples(row * pages.row_samples, pages.row_samples);
    png_write_row(png, reinterpret_cast<png_const_bytep>(line.data()));
  }
  png_write_end(png, nullptr);
}

}  // namespace piazzi::internal
