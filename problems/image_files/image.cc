#include "piazzi/problems/image_files/image.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/fingerprint.h"
#include "base/guard.h"
#include "base/stacked_bytes.h"
#include "problems/image_files/frames.h"

namespace piazzi {
namespace internal {
namespace {

template <typename T>
void EncodeAs(const float* values, int64_t count, char* target) {
  for (int64_t i = 0; i < count; ++i) {
    const float kept = std::fmin(std::fmax(values[i], 0.0F), std::numeric_limits<T>::max());
    const auto sample = static_cast<T>(std::lrint(kept));
    std::memcpy(target + i * sizeof(T), &sample, sizeof(T));
  }
}

void CheckShape(const Image& image, const std::string& path) {
  double count = image.shape.empty() ? 0 : 1;
  for (const int64_t size : image.shape) count *= size > 0 ? static_cast<double>(size) : 0;
  if (count == 0 || count != static_cast<double>(image.values.size())) {
    FailInFile(path, absl::StrFormat("%d values do not make an image of shape (%s)",
                                     image.values.size(), absl::StrJoin(image.shape, ", ")));
  }
  if (image.channels != 1 && (image.channels < 1 || image.channels > 4 || image.shape.size() < 3 ||
                              image.shape.back() != image.channels)) {
    FailInFile(path, "the last axis of a colour image must hold its 2 to 4 channels");
  }
  const std::string& axes = image.annotations.axes;
  if (!axes.empty() && axes.size() + (image.channels > 1 ? 3 : 2) != image.shape.size()) {
    FailInFile(path, "the axes " + axes + " are not those before the rows of its shape");
  }
}

}  // namespace

auto WriterOf(const std::string& path) -> void (*)(const Image&, Samples, OutputFile&) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".npy") return WriteNpy;
  if (extension == ".tif" || extension == ".tiff") {
    return ExtensionOf(path.substr(0, path.rfind('.'))) == ".ome" ? WriteOmeTiff : WriteTiff;
  }
  if (extension == ".png") return WritePng;
  if (extension == ".h5" || extension == ".hdf5") return WriteHdf5;
  if (extension == ".nrrd") return WriteNrrd;
  FailInFile(path, "the name must end in .npy, .tif, .png, .h5 or .nrrd");
}

int64_t ValueCount(const Image& image) {
  int64_t count = 1;
  for (const int64_t size : image.shape) count *= size;
  return count;
}

Pages::Pages(const Image& image) {
  const size_t rank = image.shape.size() - (image.channels > 1 ? 1 : 0);
  columns = static_cast<uint32_t>(image.shape[rank - 1]);
  rows = rank < 2 ? 1 : static_cast<uint32_t>(image.shape[rank - 2]);
  row_samples = int64_t{columns} * image.channels;
  count = ValueCount(image) / (row_samples * rows);
}

int64_t CountClipped(const Image& image) {
  if (image.type == SampleType::kFloat) return 0;
  const float top = image.type == SampleType::kUint8 ? UINT8_MAX : UINT16_MAX;
  const auto outside = [&](float value) { return value < -0.5F || value >= top + 0.5F; };
  int64_t count = 0;
  for (auto pixel = image.values.begin(); pixel != image.values.end(); pixel += image.channels) {
    if (std::any_of(pixel, pixel + image.channels, outside)) ++count;
  }
  return count;
}

int SampleBytes(SampleType type) {
  return type == SampleType::kFloat ? 4 : type == SampleType::kUint16 ? 2 : 1;
}

std::string Encode(const Image& image, int64_t first, int64_t count) {
  std::string bytes(count * SampleBytes(image.type), '\0');
  const float* values = image.values.data() + first;
  if (image.type == SampleType::kUint8) EncodeAs<uint8_t>(values, count, bytes.data());
  if (image.type == SampleType::kUint16) EncodeAs<uint16_t>(values, count, bytes.data());
  if (image.type == SampleType::kFloat) std::memcpy(bytes.data(), values, bytes.size());
  return bytes;
}

}  // namespace internal

Result<Image> ReadImage(const std::string& path) {
  return internal::Guard([&]() -> Result<Image> {
    const std::unique_ptr<internal::Frames> frames = internal::OpenFrames(path);
    Image image{frames->shape,         frames->channels,   {}, frames->type, frames->placement,
                frames->zero_is_white, frames->annotations};
    if (image.channels > 1) image.shape.push_back(image.channels);
    image.values.resize(frames->count() * frames->samples());
    for (int64_t k = 0; k < frames->count(); ++k) {
      frames->Read(k, &image.values[k * frames->samples()]);
    }
    return image;
  });
}

Status WriteImage(const Image& image, const std::string& path) {
  return internal::Guard([&] {
    const auto write = internal::WriterOf(path);
    internal::CheckShape(image, path);
    internal::OutputFile file(path);
    write(image,
          {[&](int64_t first, int64_t count) { return internal::Encode(image, first, count); }},
          file);
    file.Commit();
    return Status();
  });
}

Status WriteImage(const Image& partition, const std::string& path, const Context& context) {
  constexpr int64_t kBytes = sizeof(float);
  const internal::Ranks ranks(context);
  if (ranks.size() == 1) return WriteImage(partition, path);
  return ranks.Together([&] {
    const auto write = internal::WriterOf(path);
    const bool has_none =
        !partition.shape.empty() && partition.shape[0] == 0 && partition.values.empty();
    if (!has_none) internal::CheckShape(partition, path);
    Image whole{partition.shape,      partition.channels,  {},
                partition.type,       partition.placement, partition.zero_is_white,
                partition.annotations};
    whole.shape[0] = ranks.Sum(partition.shape[0]);
    const auto axes = static_cast<int64_t>(whole.shape.size());
    ranks.RequireSame(internal::Fingerprint().AddArray(whole.shape.data(), axes).value(),
                      "image sizes");
    const internal::StackedBytes stack(ranks,
                                       static_cast<int64_t>(partition.values.size()) * kBytes);
    if (stack.size() == 0) internal::FailInFile(path, "no rank has any of the image");
    stack.Serve(partition.values.data(), [&](internal::StackedBytes::Copy fetch) {
      Image piece{{}, 1, {}, partition.type, {}};
      const auto samples = [&](int64_t first, int64_t count) {
        piece.values.resize(count);
        fetch({first * kBytes, (first + count) * kBytes}, piece.values.data());
        return internal::Encode(piece, 0, count);
      };
      internal::OutputFile file(path);
      write(whole, {samples}, file);
      file.Commit();
    });
    return Status();
  });
}

Status CheckImagePath(const std::string& path) {
  return internal::Guard([&] {
    internal::WriterOf(path);
    internal::CheckWritable(path);
    return Status();
  });
}

}  // namespace piazzi
