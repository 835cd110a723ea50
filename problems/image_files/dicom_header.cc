#include "problems/image_files/dicom_header.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/files/text.h"
#include "base/modules.h"
#include "problems/image_files/frames.h"

namespace piazzi::internal::dicom {

const Module& TheModule() {
  static const void* const kModule = LoadModule("DICOM", "libpiazzi_dicom.so", kModuleSymbol);
  return *static_cast<const Module*>(kModule);
}

Header::Header(const std::string& path) : path_(path) {
  if (!TheModule().read_header(path, stored_)) FailInFile(path, "the DICOM header is damaged");
}

std::string Header::Bytes(const Tag& tag, int64_t frame) const {
  const bool own = frame < static_cast<int64_t>(stored_.frames.size()) &&
                   stored_.frames[frame].count(tag.code) != 0;
  const Fields& fields = own ? stored_.frames[frame] : stored_.shared;
  const auto found = fields.find(tag.code);
  return found == fields.end() ? "" : found->second;
}

std::string Header::Text(const Tag& tag, int64_t frame) const {
  const std::string bytes = Bytes(tag, frame);
  return std::string(absl::StripAsciiWhitespace(bytes.substr(0, bytes.find('\0'))));
}

std::vector<double> Header::Numbers(const Tag& tag, int64_t frame) const {
  std::vector<double> numbers;
  if (tag.kind == Tag::kText) {
    for (const absl::string_view word :
         absl::StrSplit(Text(tag, frame), '\\', absl::SkipWhitespace())) {
      if (!absl::SimpleAtod(word, &numbers.emplace_back()) || !std::isfinite(numbers.back())) {
        FailInFile(path_, absl::StrFormat("%s must be a number, but is %s", tag.name,
                                          Quoted({word.data(), word.size()})));
      }
    }
    return numbers;
  }
  const bool sign =
      tag.kind == Tag::kSigned || (tag.kind == Tag::kSample && Integer(kPixelRepresentation) != 0);
  const Encoding encoding = tag.kind == Tag::kFloat ? Encoding{} : Encoding{sign ? 'i' : 'u', 2};
  const std::string bytes = Bytes(tag, frame);
  std::vector<float> values(bytes.size() / encoding.bytes);
  encoding.Decode(bytes.data(), static_cast<int64_t>(values.size()), 1, values.data());
  return {values.begin(), values.end()};
}

std::optional<double> Header::Number(const Tag& tag, int64_t frame) const {
  const std::vector<double> numbers = Numbers(tag, frame);
  return numbers.empty() ? std::nullopt : std::optional(numbers[0]);
}

int Header::Integer(const Tag& tag, int otherwise) const {
  return static_cast<int>(
      std::clamp<double>(Number(tag).value_or(otherwise), INT32_MIN, INT32_MAX));
}

}  // namespace piazzi::internal::dicom
