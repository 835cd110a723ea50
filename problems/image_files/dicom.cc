#include "problems/image_files/dicom.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "problems/image_files/dicom_header.h"
#include "problems/image_files/raw_frames.h"

namespace piazzi::internal {
namespace {

using namespace dicom;  // NOLINT(google-build-using-namespace)

std::optional<Placement> PlacementOf(const Header& header) {
  std::vector<double> sides = header.Numbers(kPixelSpacing);  // Height, then width.
  if (sides.size() != 2) sides = header.Numbers(kImagerPixelSpacing);
  if (sides.size() != 2 || !(sides[0] > 0 && sides[1] > 0)) return {};
  const double step = std::abs(
      header.Number(kSpacingBetweenSlices).value_or(header.Number(kSliceThickness).value_or(0)));
  Placement placement{{sides[1], sides[0], step > 0 ? step : 1}};
  Assign(header.Numbers(kImagePositionPatient), placement.origin);
  if (const std::vector<double> axes = header.Numbers(kImageOrientationPatient); axes.size() == 6) {
    placement.space = "left-posterior-superior";
    for (int k = 0; k < 3; ++k) {
      const int next = (k + 1) % 3, last = (k + 2) % 3;
      placement.directions[0][k] = axes[k];
      placement.directions[1][k] = axes[3 + k];
      placement.directions[2][k] = axes[next] * axes[3 + last] - axes[last] * axes[3 + next];
    }
  }
  return placement;
}

class DicomFrames final : public Frames {
 public:
  DicomFrames(std::string path, const Header& header)
      : path_(std::move(path)),
        encoding_{header.Integer(kPixelRepresentation) != 0 ? 'i' : 'u',
                  header.Integer(kBitsAllocated) / 8},
        header_bytes_(header.bytes()) {
    const std::string colours = header.Text(kPhotometricInterpretation);
    if (header.Integer(kSamplesPerPixel) != 1 || colours == "PALETTE COLOR") {
      FailInFile(path_,
                 "by its SamplesPerPixel and PhotometricInterpretation, it holds no grey image");
    }
    Describe(path_,
             {header.Integer(kNumberOfFrames, 1), header.Integer(kRows), header.Integer(kColumns)},
             encoding_);
    if (count() == 1) shape.erase(shape.begin());
    saturation =
        std::ldexp(1, header.Integer(kBitsStored) - header.Integer(kPixelRepresentation)) - 1;
    zero_is_white = colours == "MONOCHROME1";
    placement = PlacementOf(header);
  }

  void Read(int64_t frame, float* target) const override {
    if (count() == 1) {
      encoding_.Decode(Decompress().data(), samples(), 1, target);
    } else {
      const std::lock_guard lock(mutex_);
      if (all_frames_.empty()) all_frames_ = Decompress();
      encoding_.Decode(&all_frames_[frame * samples() * encoding_.bytes], samples(), 1, target);
    }
  }

 private:
  std::vector<char> Decompress() const {
    const auto needed = static_cast<uint64_t>(count() * samples() * encoding_.bytes);
    std::vector<char> bytes = TheModule().read_pixels(path_, header_bytes_, needed);
    if (bytes.empty()) {
      FailInFile(path_, "its pixels are cut short, damaged, or compressed in an unknown way");
    }
    return bytes;
  }

  std::string path_;
  Encoding encoding_;
  uint64_t header_bytes_ = 0;
  mutable std::mutex mutex_;
  mutable std::vector<char> all_frames_;
};

// The descriptor has the number of entries, and the stored value that the first is for.
std::unique_ptr<Frames> LookedUp(const std::string& path, const Header& header,
                                 std::unique_ptr<Frames> frames) {
  const std::vector<double> descriptor = header.Numbers(kLutDescriptor),
                            table = header.Numbers(kLutData);
  if (descriptor.size() != 3 || table.empty() ||
      static_cast<uint16_t>(table.size()) != static_cast<uint16_t>(std::lround(descriptor[0]))) {
    FailInFile(path, "its LUTData do not have the 16-bit entries that its LUTDescriptor counts");
  }
  const auto look_up = [table, first = descriptor[1]](double value) {
    return static_cast<float>(table[static_cast<size_t>(
        std::clamp(value - first, 0.0, static_cast<double>(table.size() - 1)))]);
  };
  const double top = look_up(frames->saturation);
  frames = MapValues(std::move(frames), [look_up](int64_t, Span<float> values) {
    for (float& value : values) value = look_up(value);
  });
  if (top > table.front()) frames->saturation = top;
  return frames;
}

}  // namespace

bool IsDicom(const std::string& path) {
  constexpr int kPreamble = 128;
  char mark[4] = {};
  std::ifstream(path, std::ios::binary).seekg(kPreamble).read(mark, sizeof(mark));
  return std::memcmp(mark, "DICM", sizeof(mark)) == 0 &&
         std::filesystem::path(path).filename() != "DICOMDIR";
}

std::unique_ptr<Frames> OpenDicom(const std::string& path) {
  const Header header(path);
  std::unique_ptr<Frames> frames = std::make_unique<DicomFrames>(path, header);
  CheckRoomFor(path, static_cast<double>(frames->count()), 1);  // No frame takes less than a byte.
  if (header.Number(kLutDescriptor)) return LookedUp(path, header, std::move(frames));
  std::vector<std::array<double, 2>> lines;  // Slope and intercept.
  for (int64_t k = 0; k < (header.per_frame() ? frames->count() : 1); ++k) {
    lines.push_back({header.Number(kRescaleSlope, k).value_or(1),
                     header.Number(kRescaleIntercept, k).value_or(0)});
  }
  if (std::equal(lines.begin() + 1, lines.end(), lines.begin())) {
    return Rescaled(std::move(frames), lines[0][0], lines[0][1]);
  }
  return MapValues(std::move(frames), [lines](int64_t frame, Span<float> values) {
    for (float& value : values)
      value = static_cast<float>(value * lines[frame][0] + lines[frame][1]);
  });
}

void SortByInstance(std::vector<std::string>& files) {
  std::multimap<int, std::string> sorted;
  for (const std::string& file : files) sorted.emplace(Header(file).Integer(kInstanceNumber), file);
  std::transform(sorted.begin(), sorted.end(), files.begin(),
                 [](const auto& entry) { return entry.second; });
}

}  // namespace piazzi::internal
