// Writes TIFF files, through libtiff.
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <unistd.h>

#include "problems/image_files/tiff_description.h"
#include "problems/image_files/tiff_file.h"

namespace piazzi::internal {
namespace {

TiffDescription DescriptionOf(const Image& image) {
  TiffDescription description{image.annotations.axes,  image.shape,
                              image.placement,         1,
                              image.annotations.slope, image.annotations.intercept};
  description.sizes.resize(
      std::max(static_cast<int>(image.shape.size()) - (image.channels > 1 ? 3 : 2), 0));
  if (description.axes.empty())
    description.axes.assign(description.sizes.size(), description.sizes.size() == 1 ? 'Z' : 'Q');
  return description;
}

// For axes that neither ImageJ nor OME has, in the way of Python's tifffile.
std::string ShapeOf(const Image& image) {
  return absl::StrFormat(R"({"shape": [%s]})", absl::StrJoin(image.shape, ", "));
}

// Writes one byte of the strip, and has the library take the rest for written.
int64_t ReserveStrip(const TiffFile& file, int64_t bytes) {
  char first = 0;
  file.Check(TIFFWriteRawStrip(file.get(), 0, &first, 1) == 1);
  const auto offset = static_cast<int64_t>(*file.Field<uint64_t*>(TIFFTAG_STRIPOFFSETS));
  *file.Field<uint64_t*>(TIFFTAG_STRIPBYTECOUNTS) = bytes;
  if (ftruncate(TIFFFileno(file.get()), offset + bytes) != 0) {
    FailInFile(TIFFFileName(file.get()), "cannot write: " + std::generic_category().message(errno));
  }
  return offset;
}

void Write(const Image& image, const std::string& description, Samples samples,
           OutputFile& output) {
  constexpr double kMaxClassicBytes = 4e9;
  const Pages pages(image);
  const int bytes = SampleBytes(image.type);
  const bool big = static_cast<double>(ValueCount(image)) * bytes > kMaxClassicBytes;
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
    if (image.annotations.orientation != 1)
      TIFFSetField(tiff, TIFFTAG_ORIENTATION, image.annotations.orientation);
    if (page == 0 && !description.empty())
      TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description.c_str());
    if (const std::string& profile = image.annotations.colour_profile; !profile.empty())
      TIFFSetField(tiff, TIFFTAG_ICCPROFILE, static_cast<uint32_t>(profile.size()), profile.data());
    if (image.placement) {
      // ImageJ's description names the unit.
      const bool metric =
          image.placement->in_millimetres && !absl::StartsWith(description, "ImageJ");
      TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, metric ? RESUNIT_CENTIMETER : RESUNIT_NONE);
      TIFFSetField(tiff, TIFFTAG_XRESOLUTION, (metric ? 10 : 1) / image.placement->spacing[0]);
      TIFFSetField(tiff, TIFFTAG_YRESOLUTION, (metric ? 10 : 1) / image.placement->spacing[1]);
    }
    const int64_t count = pages.rows * pages.row_samples;
    if (samples.pages != nullptr) {
      samples.pages->push_back(ReserveStrip(file, count * bytes));
    } else {
      std::string strip = samples(page * count, count);
      file.Check(TIFFWriteEncodedStrip(tiff, 0, strip.data(), count * bytes) >= 0);
    }
    file.Check(TIFFWriteDirectory(tiff) != 0);
  }
}

}  // namespace

void WriteTiff(const Image& image, Samples samples, OutputFile& output) {
  const TiffDescription description = DescriptionOf(image);
  if (!image.placement && image.annotations.axes.empty() && description.axes.size() < 2) {
    return Write(image, "", samples, output);
  }
  const std::string text = WriteImageJ(description);
  text.empty() ? WriteOmeTiff(image, samples, output) : Write(image, text, samples, output);
}

void WriteOmeTiff(const Image& image, Samples samples, OutputFile& output) {
  const std::string xml = WriteOme(DescriptionOf(image), image);
  Write(image, xml.empty() ? ShapeOf(image) : xml, samples, output);
}

}  // namespace piazzi::internal
