#include "piazzi/problems/image_files/internal/dicom.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <gdcmImageReader.h>
#include <gdcmTrace.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>

namespace piazzi::internal {
namespace {

// Everything before the pixels. Tags are written as 0xGGGGEEEE.
class Header {
 public:
  explicit Header(const std::string& path) {
    gdcm::Trace::WarningOff();
    gdcm::Trace::ErrorOff();
    const gdcm::Tag pixels(0x7fe00010);
    reader_.SetFileName(path.c_str());
    if (!reader_.ReadUpToTag(pixels, {pixels})) FailInFile(path, "the DICOM header is damaged");
  }

  std::string Text(uint32_t tag) const {
    return std::string(absl::StripAsciiWhitespace(Bytes(tag)));
  }
  // Of a field that holds decimal text.
  std::vector<double> Numbers(uint32_t tag) const {
    std::vector<double> numbers;
    for (const absl::string_view word : absl::StrSplit(Bytes(tag), absl::ByAnyChar({"\\\0", 2}))) {
      if (double number = 0; absl::SimpleAtod(word, &number)) numbers.push_back(number);
    }
    return numbers;
  }
  std::optional<double> Number(uint32_t tag) const {
    const std::vector<double> numbers = Numbers(tag);
    return numbers.empty() ? std::nullopt : std::optional(numbers[0]);
  }
  // Of a binary field; 0 if it is not there.
  int Short(uint32_t tag) const {
    int16_t value = 0;
    if (Bytes(tag).size() == sizeof(value)) std::memcpy(&value, Bytes(tag).data(), sizeof(value));
    return value;
  }
  uint64_t bytes() const { return reader_.GetStreamCurrentPosition(); }
  int64_t frames() const { return std::llround(Number(0x00280008).value_or(1)); }

 private:
  absl::string_view Bytes(uint32_t tag) const {
    const gdcm::DataSet& fields = reader_.GetFile().GetDataSet();
    const gdcm::ByteValue* value = fields.FindDataElement(gdcm::Tag(tag))
                                       ? fields.GetDataElement(gdcm::Tag(tag)).GetByteValue()
                                       : nullptr;
    if (value == nullptr) return {};
    return {value->GetPointer(), value->GetLength()};
  }

  gdcm::Reader reader_;
};

class DicomFrames final : public Frames {
 public:
  explicit DicomFrames(std::string path) : path_(std::move(path)) {
    constexpr uint32_t kSamples = 0x00280002, kRows = 0x00280010, kColumns = 0x00280011;
    constexpr uint32_t kBitsAllocated = 0x00280100, kBitsStored = 0x00280101, kSigned = 0x00280103;
    constexpr uint32_t kIntercept = 0x00281052, kSlope = 0x00281053;
    const Header header(path_);
    if (header.Short(kSamples) != 1) FailInFile(path_, "this DICOM file holds no grey image");
    encoding_ = {header.Short(kSigned) != 0 ? 'i' : 'u', header.Short(kBitsAllocated) / 8};
    Describe(path_, {header.frames(), header.Short(kRows), header.Short(kColumns)}, encoding_);
    header_bytes_ = header.bytes();
    if (count() == 1) shape.erase(shape.begin());
    slope_ = static_cast<float>(header.Number(kSlope).value_or(1));
    intercept_ = static_cast<float>(header.Number(kIntercept).value_or(0));
    const double most = std::ldexp(1, header.Short(kBitsStored) - header.Short(kSigned)) - 1;
    saturation = slope_ > 0 ? static_cast<float>(most) * slope_ + intercept_ : HUGE_VAL;
    if (slope_ != 1 || intercept_ != 0) type = SampleType::kFloat;
  }

  void Read(int64_t frame, float* target) const override {
    if (count() == 1) {
      encoding_.Decode(Decompress().data(), samples(), 1, target);
    } else {
      const std::lock_guard lock(mutex_);
      if (all_frames_.empty()) all_frames_ = Decompress();
      encoding_.Decode(&all_frames_[frame * samples() * encoding_.bytes], samples(), 1, target);
    }
    for (int64_t i = 0; i < samples(); ++i) target[i] = target[i] * slope_ + intercept_;
  }

 private:
  std::vector<char> Decompress() const {
    const auto needed = static_cast<uint64_t>(count() * samples() * encoding_.bytes);
    gdcm::ImageReader reader;
    reader.SetFileName(path_.c_str());
    bool whole = reader.Read() && reader.GetImage().GetBufferLength() == needed;
    // The library fills a plain image that is cut short with zeros.
    whole = whole && (reader.GetImage().GetTransferSyntax().IsEncapsulated() ||
                      reader.GetImage().GetTransferSyntax().IsEncoded() ||
                      std::filesystem::file_size(path_) >= header_bytes_ + needed);
    std::vector<char> bytes(whole ? needed : 0);
    if (!whole || !reader.GetImage().GetBuffer(bytes.data())) {
      FailInFile(path_, "its pixels are cut short, damaged, or compressed in an unknown way");
    }
    return bytes;
  }

  std::string path_;
  Encoding encoding_;
  uint64_t header_bytes_ = 0;
  float slope_ = 1, intercept_ = 0;
  mutable std::mutex mutex_;
  mutable std::vector<char> all_frames_;
};

}  // namespace

bool IsDicom(const std::string& path) {
  constexpr int kPreamble = 128;
  char mark[4] = {};
  std::ifstream(path, std::ios::binary).seekg(kPreamble).read(mark, sizeof(mark));
  return std::memcmp(mark, "DICM", sizeof(mark)) == 0 &&
         std::filesystem::path(path).filename() != "DICOMDIR";
}

std::unique_ptr<Frames> OpenDicom(const std::string& path) {
  return std::make_unique<DicomFrames>(path);
}

DicomExposure ReadDicomExposure(const std::string& path) {
  constexpr uint32_t kInstance = 0x00200013, kToDetector = 0x00181110, kToPatient = 0x00181111;
  constexpr uint32_t kImagerSpacing = 0x00181164, kSpacing = 0x00280030;
  constexpr uint32_t kAngle = 0x00181510, kAngleIncrements = 0x00181520;
  constexpr uint32_t kRelationship = 0x00281040, kRelationshipSign = 0x00281041;
  const Header header(path);
  DicomExposure exposure;
  exposure.instance = header.Number(kInstance);
  exposure.source_to_detector = header.Number(kToDetector);
  exposure.source_to_patient = header.Number(kToPatient);
  for (const uint32_t tag : {kSpacing, kImagerSpacing}) {
    if (const auto sides = header.Numbers(tag); sides.size() == 2)
      exposure.pixel = {{sides[1], sides[0]}};
  }
  exposure.logarithmic = header.Text(kRelationship) == "LOG";
  exposure.inverted = header.Short(kRelationshipSign) < 0;

  // One increment is the step from frame to frame. Several are offsets from the first angle.
  const std::optional<double> first = header.Number(kAngle);
  const std::vector<double> increments = header.Numbers(kAngleIncrements);
  const int64_t frames = header.frames(), given = static_cast<int64_t>(increments.size());
  if (!first || (frames > 1 && given == 0)) return exposure;
  if (given > 1 && given != frames) {
    FailInFile(path, absl::StrFormat("it has %d frames, but %d angles", frames, given));
  }
  for (int64_t k = 0; k < frames; ++k) {
    const double offset = given > 1 ? increments[k]
                          : k == 0  ? 0
                                    : static_cast<double>(k) * increments[0];
    exposure.angles.push_back(*first + offset);
  }
  return exposure;
}

}  // namespace piazzi::internal
