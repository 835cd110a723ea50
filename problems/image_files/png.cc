// PNG files, through libpng.
#include <png.h>

#include "problems/image_files/frames.h"

namespace piazzi::internal {
namespace {

[[noreturn]] void FailInPng(png_structp png, const char* message) {
  FailInFile(*static_cast<const std::string*>(png_get_error_ptr(png)), message);
}
void IgnorePngWarning(png_structp, const char*) {}

// The library passes these on as they are: they say what the values mean, and how they are shown.
void KeepChunks(png_structp png) {
  constexpr char kNames[] = "gAMA\0sRGB\0cHRM\0cICP\0pHYs\0eXIf";
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS,
                              reinterpret_cast<png_const_bytep>(kNames), sizeof(kNames) / 5);
}

void SetChunks(png_structp png, png_infop info, const Annotations& annotations) {
  KeepChunks(png);
  if (const std::string& profile = annotations.colour_profile; !profile.empty()) {
    png_set_benign_errors(png, 1);  // A profile that does not suit the image is left out.
    png_set_option(png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);
    png_set_iCCP(png, info, "ICC", PNG_COMPRESSION_TYPE_BASE,
                 reinterpret_cast<png_const_bytep>(profile.data()), profile.size());
  }
  for (auto [name, bytes] : annotations.png_chunks) {
    png_unknown_chunk chunk = {
        {}, reinterpret_cast<png_bytep>(bytes.data()), bytes.size(), PNG_HAVE_IHDR};
    name.copy(reinterpret_cast<char*>(chunk.name), 4);
    png_set_unknown_chunks(png, info, &chunk, 1);
  }
}

// The samples as they are to be shown, since PNG has no tags for polarity and orientation.
std::string AsShown(const Image& image, const Pages& pages, const std::string& stored) {
  const Orientation turn(image.annotations.orientation);
  const int64_t bytes = SampleBytes(image.type), pixel = bytes * image.channels;
  const int64_t colours = image.channels > 2 ? 3 : 1, rows = pages.rows, columns = pages.columns;
  std::string shown(stored.size(), '\0');
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t row = turn.flip_rows ? rows - 1 - i / columns : i / columns;
    const int64_t column = turn.flip_columns ? columns - 1 - i % columns : i % columns;
    char* target = &shown[pixel * (turn.transposed ? column * rows + row : row * columns + column)];
    stored.copy(target, pixel, i * pixel);
    for (int64_t k = 0; image.zero_is_white && k < colours * bytes; ++k)
      target[k] = static_cast<char>(~target[k]);
  }
  return shown;
}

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
    KeepChunks(png_);
    png_read_info(png_, info_);
    CheckRoomFor(path_, static_cast<double>(rows() * png_get_rowbytes(png_, info_)), kMaxPacking);
    png_set_expand(png_);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
  }
  Encoding encoding() const { return {'u', png_get_bit_depth(png_, info_) / 8, kLittleEndian}; }
  int64_t rows() const { return png_get_image_height(png_, info_); }
  int64_t columns() const { return png_get_image_width(png_, info_); }
  int channels() const { return png_get_channels(png_, info_); }
  std::vector<std::pair<std::string, std::string>> Chunks() const {
    png_unknown_chunkp found = nullptr;
    std::vector<std::pair<std::string, std::string>> chunks(
        png_get_unknown_chunks(png_, info_, &found));
    for (size_t k = 0; k < chunks.size(); ++k) {
      chunks[k] = {{found[k].name, found[k].name + 4},
                   {found[k].data, found[k].data + found[k].size}};
    }
    return chunks;
  }

  std::string Profile() const {
    png_charp name = nullptr;
    png_bytep profile = nullptr;
    png_uint_32 bytes = 0;
    int compression = 0;
    png_get_iCCP(png_, info_, &name, &compression, &profile, &bytes);
    return {profile, profile + bytes};
  }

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
    annotations.png_chunks = reader.Chunks();
    annotations.colour_profile = reader.Profile();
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
  const bool transposed = Orientation(image.annotations.orientation).transposed;
  const uint32_t rows = transposed ? pages.columns : pages.rows;
  png_set_IHDR(png, info, transposed ? pages.rows : pages.columns, rows,
               8 * SampleBytes(image.type), kColours[image.channels - 1], PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  SetChunks(png, info, image.annotations);
  png_write_info(png, info);
  if (kLittleEndian) png_set_swap(png);
  const std::string shown = AsShown(image, pages, samples(0, ValueCount(image)));
  for (size_t first = 0; first < shown.size(); first += shown.size() / rows) {
    png_write_row(png, reinterpret_cast<png_const_bytep>(&shown[first]));
  }
  png_write_end(png, nullptr);
}

}  // namespace piazzi::internal
