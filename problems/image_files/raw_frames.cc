#include "problems/image_files/raw_frames.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/files/text.h"

namespace piazzi::internal {

using Text = absl::string_view;

RawFrames::RawFrames(std::string path) : path_(std::move(path)) {
  const int file = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  const int64_t size = file < 0 ? -1 : lseek(file, 0, SEEK_END);
  void* memory = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  const std::string cause = std::generic_category().message(errno);
  if (file >= 0) close(file);
  if (memory == MAP_FAILED) FailInFile(path_, size == 0 ? "the file is empty" : cause);
  mapping_ = {memory, [size](void* mapped) { munmap(mapped, size); }};
  rest = {static_cast<const char*>(memory), static_cast<size_t>(size)};
}

std::map<std::string, std::string> RawFrames::TakeFields(char separator,
                                                         const std::string& last_key) {
  std::map<std::string, std::string> fields;
  while (fields.count(last_key) == 0) {
    if (rest.empty()) FailInFile(path_, "the header does not end");
    const Text line = rest.substr(0, rest.find('\n'));
    rest = absl::ClippedSubstr(rest, line.size() + 1);
    const std::pair<Text, Text> field = absl::StrSplit(line, absl::MaxSplits(separator, 1));
    const std::string key = absl::AsciiStrToLower(absl::StripAsciiWhitespace(field.first));
    const Text value = absl::StripAsciiWhitespace(field.second);
    fields.emplace(key, key == last_key ? std::string(value) : absl::AsciiStrToLower(value));
  }
  return fields;
}

void RawFrames::SetSamples(std::vector<int64_t> sizes, const Encoding& encoding, Storage storage) {
  Describe(path_, std::move(sizes), encoding);
  encoding_ = encoding;
  column_major_ = storage == Storage::kColumnMajor;
  if (storage == Storage::kText) ParseText();
  const int64_t needed = count() * samples() * encoding_.bytes;
  if (storage == Storage::kDeflated) Inflate(needed);
  if (static_cast<int64_t>(rest.size()) < needed) {
    FailInFile(path_, absl::StrFormat("the file is cut short: its shape, (%s), needs %d samples, "
                                      "and there are %d",
                                      absl::StrJoin(shape, ", "), count() * samples(),
                                      rest.size() / encoding_.bytes));
  }
}

void RawFrames::Inflate(int64_t bytes) {
  constexpr int kZlibOrGzip = MAX_WBITS + 32;
  constexpr size_t kPiece = 1 << 30;
  CheckRoomFor(path_, static_cast<double>(bytes), kMaxPacking);
  unpacked_.resize(bytes + 1);  // With room to spare, the library goes on to the checksum.
  z_stream stream = {};
  stream.next_in = reinterpret_cast<const Bytef*>(rest.data());
  stream.next_out = reinterpret_cast<Bytef*>(unpacked_.data());
  int state = inflateInit2(&stream, kZlibOrGzip);
  while (state == Z_OK) {
    stream.avail_in = std::min(kPiece, rest.size() - stream.total_in);
    stream.avail_out = std::min(kPiece, unpacked_.size() - stream.total_out);
    state = inflate(&stream, Z_NO_FLUSH);
  }
  rest = {unpacked_.data(), stream.total_out};
  inflateEnd(&stream);
  if (state != Z_STREAM_END) FailInFile(path_, "its compressed samples are cut short or damaged");
}

void RawFrames::ParseText() {
  encoding_ = {};
  for (const Text word : absl::StrSplit(rest, absl::ByAnyChar(" \t\r\n,"), absl::SkipEmpty())) {
    float value = 0;
    if (!absl::SimpleAtof(word, &value)) {
      FailInFile(path_, "its samples should be numbers in text, but one is " +
                            Quoted({word.data(), word.size()}));
    }
    unpacked_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  rest = unpacked_;
  if (const auto found = static_cast<int64_t>(rest.size() / sizeof(float));
      found > count() * samples()) {
    FailInFile(path_, absl::StrFormat(
                          "its shape needs %d numbers, but there are %d; decimals need a point",
                          count() * samples(), found));
  }
}

void RawFrames::Read(int64_t frame, float* target) const {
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

std::optional<FrameExtent> RawFrames::Locate(int64_t frame) const {
  if (column_major_ || !unpacked_.empty() || channels > 1) return {};
  const int64_t stride = int64_t{columns()} * encoding_.bytes;
  const int64_t start = rest.data() - static_cast<const char*>(mapping_.get());
  return FrameExtent{&path_, start + frame * rows() * stride, stride, encoding_};
}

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

void Assign(const std::vector<double>& numbers, std::array<double, 3>& point, double unit) {
  for (size_t k = 0; k < std::min(numbers.size(), point.size()); ++k) point[k] = unit * numbers[k];
}

void WriteSamples(const Image& image, Samples samples, OutputFile& file) {
  constexpr int64_t kPiece = 1 << 18;
  const int64_t count = samples.pages != nullptr ? 0 : ValueCount(image);
  for (int64_t first = 0; first < count; first += kPiece) {
    file.Write(samples(first, std::min(kPiece, count - first)));
  }
}

}  // namespace piazzi::internal
