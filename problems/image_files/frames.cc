#include "problems/image_files/frames.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "problems/image_files/dicom.h"
#include "problems/image_files/hdf5_file.h"

namespace piazzi::internal {
namespace {

namespace fs = std::filesystem;

template <typename T>
void DecodeAs(const char* source, int64_t count, int64_t stride, bool swapped, float* target) {
  if (stride == 1 && !swapped) {
    for (int64_t i = 0; i < count; ++i) {
      T value;
      std::memcpy(&value, source + i * int64_t{sizeof(T)}, sizeof(T));
      target[i] = static_cast<float>(value);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i, source += stride * int64_t{sizeof(T)}) {
    T value;
    if (swapped) {
      std::reverse_copy(source, source + sizeof(T), reinterpret_cast<char*>(&value));
    } else {
      std::memcpy(&value, source, sizeof(T));
    }
    target[i] = static_cast<float>(value);
  }
}

auto DecoderOf(const Encoding& encoding) -> decltype(&DecodeAs<float>) {
  const auto integer = [&](auto with_sign, auto without) {
    return encoding.kind == 'i' ? with_sign : encoding.kind == 'u' ? without : nullptr;
  };
  const bool real = encoding.kind == 'f';
  switch (encoding.bytes) {
    case 1:
      return integer(DecodeAs<int8_t>, DecodeAs<uint8_t>);
    case 2:
      return integer(DecodeAs<int16_t>, DecodeAs<uint16_t>);
    case 4:
      return real ? DecodeAs<float> : integer(DecodeAs<int32_t>, DecodeAs<uint32_t>);
    case 8:
      return real ? DecodeAs<double> : integer(DecodeAs<int64_t>, DecodeAs<uint64_t>);
    default:
      return nullptr;
  }
}

using Opener = std::unique_ptr<Frames> (*)(const std::string&);

Opener OpenerOf(const std::string& path) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".npy") return OpenNpy;
  if (extension == ".tif" || extension == ".tiff") return OpenTiff;
  if (extension == ".png") return OpenPng;
  if (extension == ".nrrd") return OpenNrrd;
  if (extension == ".mha" || extension == ".mhd") return OpenMetaImage;
  if (IsHdf5Name(path)) return OpenHdf5;
  return IsDicom(path) ? OpenDicom : nullptr;
}

std::unique_ptr<Frames> OpenOneFile(const std::string& path) {
  const Opener open = OpenerOf(path);
  if (open == nullptr) {
    FailInFile(path, "images are read from npy, TIFF, PNG, HDF5, NRRD, mha and DICOM files");
  }
  return open(path);
}

// A name with each run of digits widened, so that the order of texts is that of the numbers.
std::string SortKey(const std::string& name) {
  constexpr size_t kDigits = 24;
  std::string key;
  for (size_t first = 0; first < name.size();) {
    const size_t end = std::min(name.find_first_not_of("0123456789", first), name.size());
    if (end > first) key.append(kDigits - std::min(kDigits, end - first), '0');
    key.append(name, first, end + 1 - first);
    first = end + 1;
  }
  return key;
}

// Splits "a/view_0012.tif" into "view_" and 12. The number is -1 if there is none.
std::pair<std::string, int64_t> SplitNumber(const std::string& path) {
  const std::string stem = fs::path(path).stem();
  const size_t first = stem.find_last_not_of("0123456789") + 1;
  int64_t number = 0;
  return {stem.substr(0, first), absl::SimpleAtoi(stem.substr(first), &number) ? number : -1};
}

class Sequence final : public Frames {
 public:
  explicit Sequence(const std::vector<std::string>& names) {
    int64_t total = 0;
    for (const std::string& file : names) {
      const Frames& part = *parts_.emplace_back(OpenOneFile(file));
      const Frames& first = *parts_.front();
      if (part.rows() != first.rows() || part.columns() != first.columns() ||
          part.channels != first.channels) {
        FailInFile(file, absl::StrFormat("it has %d x %d pixels, but %s has %d x %d", part.rows(),
                                         part.columns(), names[0], first.rows(), first.columns()));
      }
      if (part.zero_is_white != first.zero_is_white ||
          part.annotations.orientation != first.annotations.orientation) {
        FailInFile(file,
                   "its Orientation or its PhotometricInterpretation is not that of " + names[0]);
      }
      type = starts_.empty() ? part.type : std::max(type, part.type);
      files.insert(files.end(), part.files.begin(), part.files.end());
      starts_.push_back(total);
      total += part.count();
    }
    const Frames& first = *parts_.front();
    shape = {total, first.rows(), first.columns()};
    channels = first.channels;
    saturation = first.saturation;
    zero_is_white = first.zero_is_white;
    annotations = first.annotations;
    if (!annotations.axes.empty() && total == first.count() * static_cast<int64_t>(parts_.size())) {
      shape = first.shape;  // A series of hyperstacks.
      shape.insert(shape.begin(), static_cast<int64_t>(parts_.size()));
      annotations.axes.insert(0, annotations.axes[0] == 'T' ? "Q" : "T");
    } else {
      annotations.axes.clear();
    }
    placement = first.placement;
    if (!placement || parts_.size() < 2 || first.count() > 1 || !parts_[1]->placement) return;
    // Slices that say where they are give the step from one to the next.
    const std::array<double, 3>&from = placement->origin, &to = parts_[1]->placement->origin;
    const double step = std::hypot(to[0] - from[0], to[1] - from[1], to[2] - from[2]);
    if (!(step > 0)) return;
    placement->spacing[2] = step;
    for (int k = 0; k < 3; ++k) placement->directions[2][k] = (to[k] - from[k]) / step;
  }

  void Read(int64_t frame, float* target) const override {
    const size_t part = PartOf(frame);
    parts_[part]->Read(frame - starts_[part], target);
  }
  void ReadRows(int64_t frame, Range some, float* target) const override {
    const size_t part = PartOf(frame);
    parts_[part]->ReadRows(frame - starts_[part], some, target);
  }
  std::optional<FrameExtent> Locate(int64_t frame) const override {
    const size_t part = PartOf(frame);
    return parts_[part]->Locate(frame - starts_[part]);
  }

 private:
  size_t PartOf(int64_t frame) const {
    return std::upper_bound(starts_.begin(), starts_.end(), frame) - starts_.begin() - 1;
  }

  std::vector<std::unique_ptr<Frames>> parts_;
  std::vector<int64_t> starts_;
};

class MappedValues final : public Frames {
 public:
  MappedValues(std::shared_ptr<const Frames> stored, std::function<void(int64_t, Span<float>)> map)
      : Frames(*stored), stored_(std::move(stored)), map_(std::move(map)) {
    type = SampleType::kFloat;
    saturation = HUGE_VAL;
  }

  void Read(int64_t frame, float* target) const override {
    stored_->Read(frame, target);
    map_(frame, {target, samples()});
  }

 private:
  std::shared_ptr<const Frames> stored_;
  std::function<void(int64_t, Span<float>)> map_;
};

}  // namespace

void Encoding::Decode(const void* source, int64_t count, int64_t stride, float* target) const {
  DecoderOf (*this)(static_cast<const char*>(source), count, stride, swapped, target);
}

void Frames::ReadRows(int64_t frame, Range some, float* target) const {
  if (some.size() == rows()) return Read(frame, target);
  std::vector<float> whole(samples());
  Read(frame, whole.data());
  std::copy_n(&whole[some.begin * columns()], some.size() * columns(), target);
}

int64_t Frames::count() const {
  int64_t count = 1;
  for (size_t axis = 0; axis + 2 < shape.size(); ++axis) count *= shape[axis];
  return count;
}

void Frames::Describe(const std::string& path, std::vector<int64_t> sizes,
                      const Encoding& encoding) {
  constexpr double kMaxSamples = 1e13;
  if (DecoderOf(encoding) == nullptr) {
    FailInFile(path, "its samples must be integers of 8 to 64 bits, or floats of 32 or 64");
  }
  double total = sizes.empty() ? 0 : 1;
  for (const int64_t size : sizes) {
    total *= size > 0 && size <= INT32_MAX ? static_cast<double>(size) : 0;
  }
  if (total == 0 || total > kMaxSamples) {
    FailInFile(path, "its shape, (" + absl::StrJoin(sizes, ", ") + "), is empty or too large");
  }
  shape = std::move(sizes);
  files = {WithoutDataset(path)};
  if (encoding.kind == 'f') return;
  saturation = std::ldexp(1, 8 * encoding.bytes - (encoding.kind == 'i' ? 1 : 0)) - 1;
  if (encoding.kind == 'u' && encoding.bytes <= 2) {
    type = encoding.bytes == 1 ? SampleType::kUint8 : SampleType::kUint16;
  }
}

std::unique_ptr<Frames> MapValues(std::shared_ptr<const Frames> frames,
                                  std::function<void(int64_t, Span<float>)> map) {
  return std::make_unique<MappedValues>(std::move(frames), std::move(map));
}

std::unique_ptr<Frames> Rescaled(std::unique_ptr<Frames> frames, double slope, double intercept) {
  if (slope == 1 && intercept == 0) return frames;
  const auto rescale = [=](double value) { return static_cast<float>(value * slope + intercept); };
  const double saturation = slope > 0 ? rescale(frames->saturation) : HUGE_VAL;
  frames = MapValues(std::move(frames), [=](int64_t, Span<float> values) {
    for (float& value : values) value = rescale(value);
  });
  frames->saturation = saturation;
  return frames;
}

std::unique_ptr<Frames> OpenFrames(const std::string& path) {
  if (std::vector<std::string> files = ListFiles(path); files[0] != path) {
    CheckNoneIsMissing(files);
    if (IsDicom(files[0])) SortByInstance(files);
    return OpenSequence(files);
  }
  return OpenOneFile(path);
}

std::vector<std::string> ListFiles(const std::string& path) {
  std::error_code error;
  const fs::path given = path;
  const bool whole = fs::is_directory(given, error);
  if (!whole && fs::exists(WithoutDataset(path), error)) return {path};
  if (!whole && path.find_first_of("*?") == std::string::npos) {
    FailInFile(path, error ? error.message() : "there is no such file");
  }
  const fs::path folder = whole ? given : given.has_parent_path() ? given.parent_path() : ".";
  const std::string pattern = whole ? "*" : given.filename();
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (fnmatch(pattern.c_str(), entry.path().filename().c_str(), FNM_PERIOD | FNM_CASEFOLD) == 0 &&
        !entry.is_directory(error) && (!whole || OpenerOf(entry.path()) != nullptr)) {
      files.push_back(entry.path());
    }
  }
  if (files.empty()) FailInFile(path, error ? error.message() : "no image is there");
  SortByNumber(files);
  return files;
}

void SortByNumber(std::vector<std::string>& files) {
  std::sort(files.begin(), files.end(), [](const std::string& a, const std::string& b) {
    return std::pair(SortKey(a), a) < std::pair(SortKey(b), b);
  });
}

void CheckNoneIsMissing(const std::vector<std::string>& files) {
  const auto [prefix, first] = SplitNumber(files.front());
  int64_t previous = first, missing = -1, single_steps = 0;
  for (size_t k = 1; k < files.size(); ++k) {
    const auto [other_prefix, number] = SplitNumber(files[k]);
    if (other_prefix != prefix || number < 0 || first < 0) return;
    if (number == previous + 1) ++single_steps;
    if (number > previous + 1 && missing < 0) missing = previous + 1;
    previous = number;
  }
  // Numbers that mostly step by more than 1 are angles or times, and do not count frames.
  if (missing < 0 || 2 * single_steps < static_cast<int64_t>(files.size()) - 1) return;
  FailInFile(files.front(),
             absl::StrFormat("the numbers %d to %d make %d files, but there are %d; "
                             "the first that is missing is number %d",
                             first, previous, previous - first + 1, files.size(), missing));
}

std::unique_ptr<Frames> OpenSequence(const std::vector<std::string>& files) {
  return std::make_unique<Sequence>(files);
}

std::string ExtensionOf(const std::string& path) {
  return absl::AsciiStrToLower(fs::path(path).extension().string());
}

void CheckRoomFor(const std::string& path, double bytes, double max_packing) {
  std::error_code unknown;
  const uintmax_t size = std::filesystem::file_size(path, unknown);
  if (unknown || bytes <= max_packing * static_cast<double>(size)) return;
  FailInFile(path, absl::StrFormat("the file is cut short or damaged: its %d bytes cannot hold the "
                                   "%.0f that its header claims",
                                   size, bytes));
}

void FailInFile(const std::string& path, const std::string& cause) {
  throw Failure(InvalidInput(path + ": " + cause));
}

}  // namespace piazzi::internal
