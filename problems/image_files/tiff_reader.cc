// Reads TIFF files, through libtiff.
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <filesystem>

#include "problems/image_files/header_text.h"
#include "problems/image_files/raw_frames.h"
#include "problems/image_files/tiff_description.h"
#include "problems/image_files/tiff_file.h"

namespace piazzi::internal {
namespace {

TiffDescription DescriptionOf(const std::string& path, const TiffFile& file) {
  const std::string text = file.Field<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  const int samples = std::max<int>(file.Field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1), 1);
  const double across = file.Field<float>(TIFFTAG_XRESOLUTION, 1),
               down = file.Field<float>(TIFFTAG_YRESOLUTION, 1);
  if (absl::StartsWith(text, "ImageJ=")) return ReadImageJ(path, text, {across, down});
  if (absl::StartsWith(text, "<") && absl::StrContains(text, "OME>"))
    return ReadOme(path, text, samples);
  TiffDescription description;
  if (absl::StartsWith(text, R"({"shape": [)")) {  // As Python's tifffile writes it.
    std::vector<int64_t>& sizes = description.sizes = SizesIn(text.substr(0, text.find(']')));
    sizes.resize(std::max(static_cast<int>(sizes.size()) - (samples > 1 ? 3 : 2), 0));
    description.axes.assign(sizes.size(), 'Q');
  }
  // Dots per inch are meant for a printer, but only instruments count pixels per centimetre.
  if (file.Field<uint16_t>(TIFFTAG_RESOLUTIONUNIT) == RESUNIT_CENTIMETER && across > 1 &&
      std::isnormal(across * down)) {
    description.placement = Placement{{10 / across, 10 / down, 10 / across}};
  }
  return description;
}

class TiffFrames final : public Frames {
 public:
  explicit TiffFrames(std::string path) : path_(std::move(path)) {
    const TiffFile file(path_, "r");
    const Layout first = LayoutOf(file);
    description_ = DescriptionOf(path_, file);
    annotations.orientation = file.Field<uint16_t>(TIFFTAG_ORIENTATION, 1);
    uint32_t profile_bytes = 0;
    if (const char* profile = nullptr;
        TIFFGetField(file.get(), TIFFTAG_ICCPROFILE, &profile_bytes, &profile) != 0) {
      annotations.colour_profile.assign(profile, profile_bytes);
    }
    uint16_t extras = 0, *extra = nullptr;
    TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &extras, &extra);
    const int last_extra = extras > 0 ? extra[extras - 1] : EXTRASAMPLE_UNASSALPHA;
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
      plain_starts_.push_back(PlainStart(file));
    } while (TIFFReadDirectory(file.get()) != 0);
    file.Check(!file.failed());

    const auto [height, width, samples, bits, format, colours] = first;
    if (colours > PHOTOMETRIC_RGB || samples > 4) {
      FailInFile(path_,
                 "by its PhotometricInterpretation and SamplesPerPixel, it must be grey or RGB");
    }
    if (colours != PHOTOMETRIC_RGB && samples % 2 == 0 && last_extra == EXTRASAMPLE_UNSPECIFIED) {
      FailInFile(path_, "its ExtraSamples are not alpha; save its channels as pages");
    }
    if (format > SAMPLEFORMAT_VOID) FailInFile(path_, "its SampleFormat is complex");
    premultiplied_ = samples % 2 == 0 && last_extra == EXTRASAMPLE_ASSOCALPHA;
    encoding_ = {format == SAMPLEFORMAT_IEEEFP ? 'f'
                 : format == SAMPLEFORMAT_INT  ? 'i'
                                               : 'u',
                 bits % 8 == 0 ? static_cast<int>(bits / 8) : 0};
    channels = static_cast<int>(samples);
    swapped_ = TIFFIsByteSwapped(file.get()) != 0;
    zero_is_white = colours == PHOTOMETRIC_MINISWHITE;
    placement = description_.placement;
    auto pages = static_cast<int64_t>(offsets_.size());
    // ImageJ gives a stack of over 4 GiB one page, whose samples go on through all the images. A
    // page that another program has cut out of a stack also has the count, but not the samples.
    const uint64_t page_bytes = uint64_t{height} * width * samples * encoding_.bytes;
    if (std::error_code ignored;
        plain && pages == 1 && description_.images > 1 &&
        std::filesystem::file_size(path_, ignored) >= first_sample + 2 * page_bytes) {
      pages = description_.images;
      run_ = std::make_unique<RawFrames>(path_);
      run_->rest = absl::ClippedSubstr(run_->rest, first_sample);
      run_->SetSamples({pages, height, int64_t{width} * samples},
                       {encoding_.kind, encoding_.bytes, TIFFIsByteSwapped(file.get()) != 0});
    }
    Describe(path_, {pages, height, width}, encoding_);
    CheckRoomFor(path_, static_cast<double>(std::max(pages * page_bytes, tile_bytes)),
                 MaxPacking(compression));
    Arrange(pages);
  }

  const TiffDescription& description() const { return description_; }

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
    if (premultiplied_) DivideByAlpha(target);
  }

  std::optional<FrameExtent> Locate(int64_t frame) const override {
    if (channels > 1) return {};
    if (run_ != nullptr) return run_->Locate(frame);
    if (plain_starts_[frame] < 0) return {};
    return FrameExtent{&path_,
                       plain_starts_[frame],
                       int64_t{columns()} * encoding_.bytes,
                       {encoding_.kind, encoding_.bytes, swapped_}};
  }

 private:
  // Where a page's rows begin if they follow one another as they are, and else -1.
  static int64_t PlainStart(const TiffFile& file) {
    TIFF* tiff = file.get();
    if (TIFFIsTiled(tiff) != 0 ||
        file.Field<uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE) != COMPRESSION_NONE ||
        file.Field<uint16_t>(TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) != FILLORDER_MSB2LSB) {
      return -1;
    }
    const uint64_t start = TIFFGetStrileOffset(tiff, 0), each = TIFFStripSize64(tiff);
    for (uint32_t strip = 1; strip < TIFFNumberOfStrips(tiff); ++strip) {
      if (TIFFGetStrileOffset(tiff, strip) != start + strip * each) return -1;
    }
    return start > 0 && start < INT64_MAX / 2 ? static_cast<int64_t>(start) : -1;
  }

  // Pages that another program has cut out of a hyperstack are a plain stack.
  void Arrange(int64_t pages) {
    std::vector<int64_t> sizes;
    std::string axes;
    double product = 1;
    for (size_t k = 0; k < description_.sizes.size(); ++k) {
      product *= static_cast<double>(description_.sizes[k]);
      if (description_.sizes[k] == 1) continue;
      sizes.push_back(description_.sizes[k]);
      axes += description_.axes[k];
    }
    if (pages > 1 && product != static_cast<double>(pages)) return;
    shape.erase(shape.begin());
    if (pages == 1) return;
    shape.insert(shape.begin(), sizes.begin(), sizes.end());
    if (axes != "Z" && axes != "Q") annotations.axes = axes;
  }

  void DivideByAlpha(float* values) const {
    const auto opaque = static_cast<float>(std::isfinite(saturation) ? saturation : 1);
    for (float* pixel = values; pixel < values + samples(); pixel += channels) {
      const float alpha = pixel[channels - 1];
      for (int k = 0; k < channels - 1 && alpha > 0; ++k) pixel[k] *= opaque / alpha;
    }
  }

  static double MaxPacking(uint16_t compression) {
    switch (compression) {
      case COMPRESSION_NONE:
        return 1;
      case COMPRESSION_ADOBE_DEFLATE:
      case COMPRESSION_DEFLATE:
      case COMPRESSION_LZW:
      case COMPRESSION_PACKBITS:
        return kMaxPacking;
      default:  // Zstandard packs best: 32,768 bytes into one.
        return 16 * kMaxPacking;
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
  std::vector<int64_t> plain_starts_;
  Encoding encoding_;
  TiffDescription description_;
  bool premultiplied_ = false, swapped_ = false;
  std::unique_ptr<RawFrames> run_;  // Of images that have no pages.
};

}  // namespace

std::unique_ptr<Frames> OpenTiff(const std::string& path) {
  auto frames = std::make_unique<TiffFrames>(path);
  const TiffDescription description = frames->description();
  return Rescaled(std::move(frames), description.slope, description.intercept);
}

}  // namespace piazzi::internal
