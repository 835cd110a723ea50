// The formats that are a short text and then the plain samples: npy, NRRD and MetaImage.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <system_error>

#include "piazzi/problems/image_files/internal/frames.h"

namespace piazzi::internal {
namespace {

using Text = absl::string_view;
constexpr Text kNpyMagic = "\x93NUMPY";

// The numbers in a text such as "(3, 4, 5)".
std::vector<double> NumbersIn(Text text) {
  std::vector<double> numbers;
  for (const Text word : absl::StrSplit(text, absl::ByAnyChar(" \t,()L"), absl::SkipEmpty())) {
    if (double number = 0; absl::SimpleAtod(word, &number)) numbers.push_back(number);
  }
  return numbers;
}

std::vector<int64_t> SizesIn(Text text) {
  std::vector<int64_t> sizes;
  for (const double size : NumbersIn(text)) {
    sizes.push_back(static_cast<int64_t>(std::fmax(std::fmin(size, 1e18), 0)));
  }
  return sizes;
}

class MappedFrames final : public Frames {
 public:
  explicit MappedFrames(std::string path) : path_(std::move(path)) {
    const int file = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    const int64_t size = file < 0 ? -1 : lseek(file, 0, SEEK_END);
    void* memory = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    const std::string cause = std::generic_category().message(errno);
    if (file >= 0) close(file);
    if (memory == MAP_FAILED) FailInFile(path_, size == 0 ? "the file is empty" : cause);
    mapping_ = {memory, [size](void* mapped) { munmap(mapped, size); }};
    rest = {static_cast<const char*>(memory), static_cast<size_t>(size)};
  }

  // Takes lines "key SEPARATOR value" up to a blank one, or up to the one with the last key.
  std::map<std::string, std::string> TakeFields(char separator, const std::string& last_key) {
    std::map<std::string, std::string> fields;
    while (fields.count(last_key) == 0) {
      const size_t end = rest.find('\n');
      if (end == Text::npos) FailInFile(path_, "the header does not end");
      const std::pair<Text, Text> field =
          absl::StrSplit(rest.substr(0, end), absl::MaxSplits(separator, 1));
      rest.remove_prefix(end + 1);
      if (absl::StripAsciiWhitespace(field.first).empty()) break;
      fields.emplace(absl::AsciiStrToLower(absl::StripAsciiWhitespace(field.first)),
                     absl::AsciiStrToLower(absl::StripAsciiWhitespace(field.second)));
    }
    return fields;
  }

  // The samples are what is left. With `column_major` the first axis is the contiguous one.
  void SetSamples(std::vector<int64_t> sizes, const Encoding& encoding, bool column_major = false) {
    Describe(path_, std::move(sizes), encoding);
    encoding_ = encoding;
    column_major_ = column_major;
    if (const int64_t needed = count() * samples() * encoding.bytes;
        static_cast<int64_t>(rest.size()) < needed) {
      FailInFile(path_, absl::StrFormat("the file is cut short: its shape, (%s), needs %d bytes, "
                                        "and there are %d",
                                        absl::StrJoin(shape, ", "), needed, rest.size()));
    }
  }

  void Read(int64_t frame, float* target) const override {
    const auto at = [&](int64_t sample) { return rest.data() + sample * encoding_.bytes; };
    if (!column_major_) return encoding_.Decode(at(frame * samples()), samples(), 1, target);
    int64_t first = 0;
    for (auto axis = static_cast<int>(shape.size()) - 3; axis >= 0; --axis) {
      first = first * shape[axis] + frame % shape[axis];
      frame /= shape[axis];
    }
    for (int64_t row = 0; row < rows(); ++row) {
      encoding_.Decode(at(first + row * count()), columns(), rows() * count(),
                       target + row * columns());
    }
  }

  Text rest;  // What has not been read as the header.

 private:
  std::string path_;
  std::shared_ptr<void> mapping_;
  Encoding encoding_;
  bool column_major_ = false;
};

// From C's names and their like: "unsigned short", "uint16", "met_ushort".
Encoding EncodingNamed(Text name, bool big_endian) {
  const auto has = [&](const char* part) { return absl::StrContains(name, part); };
  const bool swapped = big_endian == kLittleEndian;
  if (has("float") || has("double")) return {'f', has("float") ? 4 : 8, swapped};
  int bytes = has("int") ? 4 : 0;
  if (has("char") || has("int8")) bytes = 1;
  if (has("short") || has("int16")) bytes = 2;
  if (has("long") || has("int64")) bytes = name == "met_long" || name == "met_ulong" ? 4 : 8;
  return {has("u") ? 'u' : 'i', bytes, swapped};
}

void Assign(const std::vector<double>& numbers, std::array<double, 3>& point, double unit = 1) {
  for (size_t k = 0; k < std::min(numbers.size(), point.size()); ++k) point[k] = unit * numbers[k];
}

void WriteSamples(const Image& image, Samples samples, OutputFile& file) {
  constexpr int64_t kPiece = 1 << 18;
  const int64_t count = ValueCount(image);
  for (int64_t first = 0; first < count; first += kPiece) {
    file.Write(samples(first, std::min(kPiece, count - first)));
  }
}

}  // namespace

std::unique_ptr<Frames> OpenRaw(const std::string& path, uint64_t offset,
                                std::vector<int64_t> shape, const Encoding& encoding) {
  auto frames = std::make_unique<MappedFrames>(path);
  frames->rest = absl::ClippedSubstr(frames->rest, offset);
  frames->SetSamples(std::move(shape), encoding);
  return frames;
}

std::unique_ptr<Frames> OpenNpy(const std::string& path) {
  auto frames = std::make_unique<MappedFrames>(path);
  Text& rest = frames->rest;
  if (!absl::ConsumePrefix(&rest, kNpyMagic) || rest.size() < 6) {
    FailInFile(path, "this is not a NumPy array");
  }
  const size_t start = rest[0] == 1 ? 4 : 6;
  size_t length = 0;
  for (size_t k = start; k-- > 2;) length = length << 8 | static_cast<uint8_t>(rest[k]);
  if (start + length > rest.size()) FailInFile(path, "the file is cut short in its header");
  const Text header = rest.substr(start, length);
  rest.remove_prefix(start + length);

  // The value of a key in the header's dictionary, up to the character that closes it.
  const auto value = [&](const std::string& key, const char* closers) {
    const size_t first = header.find_first_not_of("'\": ", header.find(':', header.find(key)));
    if (first == Text::npos) FailInFile(path, "the header has no " + key);
    return header.substr(first, header.find_first_of(closers, first) - first);
  };
  const Text type = value("descr", "'\"");
  Encoding encoding{'?'};
  if (type.size() > 2 && absl::SimpleAtoi(type.substr(2), &encoding.bytes)) {
    encoding.kind = type[1] == 'b' ? 'u' : type[1];
    encoding.swapped = type[0] == (kLittleEndian ? '>' : '<');
  }
  frames->SetSamples(SizesIn(value("shape", ")")), encoding,
                     value("fortran_order", ",}") == "True");
  return frames;
}

void WriteNpy(const Image& image, Samples samples, OutputFile& file) {
  constexpr size_t kAlignment = 64, kPreamble = 10;
  std::string header =
      absl::StrFormat("{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%s,), }",
                      kLittleEndian ? '<' : '>', image.type == SampleType::kFloat ? 'f' : 'u',
                      SampleBytes(image.type), absl::StrJoin(image.shape, ", "));
  header.append(kAlignment - 1 - (kPreamble + header.size()) % kAlignment, ' ') += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(header.size() % 256),
                                     static_cast<char>(header.size() / 256)};
  file.Write(absl::StrCat(kNpyMagic, Text(version_and_length, 4), header));
  WriteSamples(image, samples, file);
}

std::unique_ptr<Frames> OpenNrrd(const std::string& path) {
  auto frames = std::make_unique<MappedFrames>(path);
  if (!absl::StartsWith(frames->rest, "NRRD")) FailInFile(path, "this is not an NRRD file");
  auto fields = frames->TakeFields(':', "");
  const auto skips = [&](const char* key) { return !fields[key].empty() && fields[key] != "0"; };
  if (fields["encoding"] != "raw" || fields.count("data file") != 0 || skips("byte skip") ||
      skips("line skip")) {
    FailInFile(path, "only NRRD files with raw samples after their header can be read");
  }
  const std::vector<int64_t> sizes = SizesIn(fields["sizes"]);
  frames->SetSamples({sizes.rbegin(), sizes.rend()},
                     EncodingNamed(fields["type"], fields["endian"] == "big"));
  std::vector<double> spacing = NumbersIn(fields["spacings"]);
  const std::vector<double> axes = NumbersIn(fields["space directions"]);
  for (size_t k = 0; axes.size() == 9 && k < 9; k += 3) {
    spacing.push_back(std::hypot(axes[k], axes[k + 1], axes[k + 2]));
  }
  if (spacing.empty()) return frames;
  Placement& placement = frames->placement.emplace();
  const std::string units = fields["space units"] + fields["units"];
  const std::pair<std::string, Text> first = absl::StrSplit(units, '"', absl::SkipEmpty());
  const double unit = Millimetres(first.first) > 0 ? Millimetres(first.first) : 1;
  Assign(spacing, placement.spacing, unit);
  Assign(NumbersIn(fields["space origin"]), placement.origin, unit);
  placement.in_millimetres = first.first != "pixel";
  return frames;
}

void WriteNrrd(const Image& image, Samples samples, OutputFile& file) {
  constexpr const char* kTypes[] = {"uint8", "uint16", "float"};
  file.Write(
      absl::StrFormat("NRRD0004\ntype: %s\ndimension: %d\nsizes: %s\nencoding: raw\nendian: %s\n",
                      kTypes[static_cast<int>(image.type)], image.shape.size(),
                      absl::StrJoin(image.shape.rbegin(), image.shape.rend(), " "),
                      kLittleEndian ? "little" : "big"));
  if (image.placement && image.shape.size() == 3 && image.channels == 1) {
    const auto& [spacing, origin, in_millimetres] = *image.placement;
    file.Write(absl::StrFormat(
        "space: 3D-right-handed\nspace directions: (%.12g,0,0) (0,%.12g,0) (0,0,%.12g)\n"
        "space origin: (%.12g,%.12g,%.12g)\n",
        spacing[0], spacing[1], spacing[2], origin[0], origin[1], origin[2]));
    file.Write(absl::StrFormat("space units: \"%1$s\" \"%1$s\" \"%1$s\"\n",
                               in_millimetres ? "mm" : "pixel"));
  }
  file.Write("\n");
  WriteSamples(image, samples, file);
}

std::unique_ptr<Frames> OpenMetaImage(const std::string& path) {
  auto frames = std::make_unique<MappedFrames>(path);
  auto fields = frames->TakeFields('=', "elementdatafile");
  if (fields["elementdatafile"] != "local" || fields["compresseddata"] == "true" ||
      SizesIn(fields["elementnumberofchannels"]) > std::vector<int64_t>{1}) {
    FailInFile(path, "only MetaImages with plain grey samples after their header can be read");
  }
  const std::vector<int64_t> sizes = SizesIn(fields["dimsize"]);
  const bool big_endian =
      fields["binarydatabyteordermsb"] == "true" || fields["elementbyteordermsb"] == "true";
  frames->SetSamples({sizes.rbegin(), sizes.rend()},
                     EncodingNamed(fields["elementtype"], big_endian));
  Placement& placement = frames->placement.emplace();
  Assign(NumbersIn(fields["elementspacing"]), placement.spacing);
  Assign(NumbersIn(fields["offset"]), placement.origin);
  return frames;
}

}  // namespace piazzi::internal
