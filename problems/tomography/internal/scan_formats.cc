// The files that scanners write: Data Exchange, NXtomo, Nikon's and DICOM.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>

#include "piazzi/base/internal/text.h"
#include "piazzi/problems/image_files/internal/dicom.h"
#include "piazzi/problems/image_files/internal/hdf5_file.h"
#include "piazzi/problems/tomography/internal/points.h"
#include "piazzi/problems/tomography/internal/scan_source.h"

namespace piazzi::internal {
namespace {

namespace fs = std::filesystem;
using tomography::Beam;
using tomography::kDegree;

// Each row of one image as a frame of its own.
class RowFrames final : public Frames {
 public:
  explicit RowFrames(const Frames& image) : values_(image.samples()) {
    image.Read(0, values_.data());
    shape = {image.rows(), 1, image.columns()};
    channels = image.channels;
    type = image.type;
    saturation = image.saturation;
    files = image.files;
  }

  void Read(int64_t frame, float* target) const override {
    std::copy_n(&values_[frame * samples()], samples(), target);
  }

 private:
  std::vector<float> values_;
};

Exposures AsSinogramIfFlat(std::unique_ptr<Frames> frames) {
  if (frames->shape.size() > 2) return Exposures(std::move(frames));
  return Exposures(std::make_shared<RowFrames>(*frames));
}

std::string UnitOf(const Hdf5File& file, const std::string& dataset) {
  const std::string unit = file.TextAttribute(dataset, "units");
  return unit.empty() ? file.TextAttribute(dataset, "unit") : unit;
}

std::vector<double> AnglesIn(const Hdf5File& file, const std::string& dataset) {
  std::vector<double> angles = file.Numbers(dataset);
  const bool radians = absl::StartsWithIgnoreCase(UnitOf(file, dataset), "rad");
  for (double& angle : angles) angle *= radians ? 1 : kDegree;
  return angles;
}

// The first pair of names that the file has gives the pixel's width and height.
void TakePixelSize(const Hdf5File& file, const std::vector<std::array<std::string, 2>>& names,
                   ScanSource& source) {
  for (const auto& [x, y] : names) {
    if (source.has_pixel_size || !file.Has(x)) continue;
    const auto length = [&](const std::string& name) {
      const std::vector<double> values = file.Numbers(name);
      return values.empty() ? 0 : values[0] * Millimetres(UnitOf(file, name));
    };
    const double width = length(x), height = file.Has(y) ? length(y) : width;
    source.has_pixel_size = width > 0 && height > 0;
    if (source.has_pixel_size) {
      source.orbit.pixel_width = width;
      source.orbit.pixel_height = height;
    } else {
      source.warnings.push_back(x + " is not a length with a known unit, so it is ignored");
    }
  }
}

void ReadDataExchange(const Hdf5File& file, ScanSource& source) {
  source.views = AsSinogramIfFlat(file.Stack("/exchange/data"));
  const auto beside = [&](const std::string& name) {
    return OpenBeside(source, file.path() + ":" + name);
  };
  if (file.Has("/exchange/data_white")) source.flats = {beside("/exchange/data_white")};
  if (file.Has("/exchange/data_dark")) source.darks = beside("/exchange/data_dark");
  if (file.Has("/exchange/theta")) source.orbit.angles = AnglesIn(file, "/exchange/theta");
  const std::string detector = "/measurement/instrument/detector/";
  const std::string resolution = "/measurement/instrument/detection_system/objective/resolution";
  TakePixelSize(file,
                {{detector + "actual_pixel_size_x", detector + "actual_pixel_size_y"},
                 {detector + "x_actual_pixel_size", detector + "y_actual_pixel_size"},
                 {resolution, resolution},
                 {detector + "pixel_size_x", detector + "pixel_size_y"},
                 {detector + "x_pixel_size", detector + "y_pixel_size"}},
                source);
}

// An entry, or a subentry, that has image keys. Empty if there is none.
std::string FindNxTomo(const Hdf5File& file, const std::string& group = "/", int depth = 2) {
  for (const std::string& member : file.Members(group)) {
    if (file.Has(member + "/instrument/detector/image_key")) return member;
    if (std::string inner = depth > 1 ? FindNxTomo(file, member, depth - 1) : ""; !inner.empty())
      return inner;
  }
  return {};
}

void ReadNxTomo(const Hdf5File& file, const std::string& entry, ScanSource& source) {
  enum Key { kProjection, kFlat, kDark };
  const std::string detector = entry + "/instrument/detector/";
  const std::shared_ptr<const Frames> frames = file.Stack(detector + "data");
  // The second list of keys also marks the views that only check the alignment.
  const bool control = file.Has(detector + "image_key_control");
  const std::vector<double> keys =
      file.Numbers(detector + (control ? "image_key_control" : "image_key"));
  const std::vector<double> angles = AnglesIn(file, entry + "/sample/rotation_angle");
  for (const auto& [list, name] : {std::pair(&keys, "image keys"), {&angles, "angles"}}) {
    if (static_cast<int64_t>(list->size()) == frames->count()) continue;
    FailInFile(file.path(), absl::StrFormat("there are %d frames, but %d %s", frames->count(),
                                            list->size(), name));
  }
  source.views.frames = source.darks.frames = frames;
  for (int64_t k = 0; k < frames->count(); ++k) {
    if (keys[k] == kDark) source.darks.indices.push_back(k);
    if (keys[k] == kProjection) {
      source.views.indices.push_back(k);
      source.orbit.angles.push_back(angles[k]);
    }
    if (keys[k] != kFlat) continue;
    const auto time = static_cast<double>(source.views.count());
    if (source.flats.empty() || source.flats.back().time != time)
      source.flats.emplace_back().time = time;
    source.flats.back().frames = frames;
    source.flats.back().indices.push_back(k);
  }
  if (source.views.count() == 0)
    FailInFile(file.path(), "no frame has the image key of a projection");
  TakePixelSize(file,
                {{entry + "/sample/x_pixel_size", entry + "/sample/y_pixel_size"},
                 {detector + "x_pixel_size", detector + "y_pixel_size"}},
                source);
}

// Lines of "key=value" under "[section]", in any case.
class NikonHeader {
 public:
  explicit NikonHeader(std::string path) : path_(std::move(path)) {
    TextScanner text(path_);
    for (bool wanted = false; text.NextLine();) {
      const std::string line(text.Rest());
      if (absl::StrContains(line, '\r')) text.Fail("the line runs on");
      const size_t sign = line.find('=');
      if (line[0] == '[') wanted = absl::EqualsIgnoreCase(line, "[XTekCT]");
      if (!wanted || sign == std::string::npos || line[0] == ';') continue;
      const std::string key =
          absl::AsciiStrToLower(absl::StripAsciiWhitespace(line.substr(0, sign)));
      fields_[key] = {std::string(absl::StripAsciiWhitespace(line.substr(sign + 1))),
                      text.line_number()};
    }
  }

  std::string Text(const char* key, const std::string& otherwise) const {
    const auto found = fields_.find(absl::AsciiStrToLower(key));
    if (found == fields_.end()) return otherwise;
    const auto& [text, line] = found->second;
    if (absl::StrContains(text, '\0')) {
      FailAtLine(path_, line, absl::StrFormat("%s holds a zero byte: %s", key, Quoted(text)));
    }
    return text;
  }
  double Number(const char* key, std::optional<double> otherwise = {}) const {
    constexpr double kLargest = 1e9;
    const auto found = fields_.find(absl::AsciiStrToLower(key));
    if (found == fields_.end() && otherwise) return *otherwise;
    if (found == fields_.end())
      FailInFile(path_, std::string("its section [XTekCT] has no ") + key);
    const auto& [text, line] = found->second;
    double number = 0;
    if (!absl::SimpleAtod(text, &number) || !(std::abs(number) < kLargest)) {
      FailAtLine(path_, line,
                 absl::StrFormat("%s must be a number, with a point for any decimals, but is %s",
                                 key, Quoted(text)));
    }
    return number;
  }
  int Count(const char* key, std::optional<double> otherwise = {}) const {
    return static_cast<int>(Number(key, otherwise));
  }

 private:
  std::string path_;
  std::map<std::string, std::pair<std::string, int64_t>> fields_;  // The value, and its line.
};

// The files NAME_0001.tif and so on, beside the header or in the folder that it names.
Exposures OpenNikonViews(const NikonHeader& header, const std::string& path) {
  const fs::path home = fs::absolute(path).parent_path();
  std::string inner = header.Text("InputFolderName", "");
  inner.erase(0, inner.find_last_of("\\/") + 1);
  const std::string prefix = header.Text("InputName", header.Text("Name", fs::path(path).stem())) +
                             header.Text("InputSeparator", "_");
  std::vector<std::string> files;
  for (const fs::path& folder : {home / inner, home}) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      const std::string stem = entry.path().stem();
      if (absl::StartsWith(ExtensionOf(entry.path()), ".tif") &&
          absl::StartsWithIgnoreCase(stem, prefix) && stem.size() > prefix.size() &&
          stem.find_first_not_of("0123456789", prefix.size()) == std::string::npos) {
        files.push_back(entry.path());
      }
    }
    if (!files.empty()) break;
  }
  SortByNumber(files);
  // Some scanners end with the first view again.
  const int64_t count = header.Count("Projections"), found = static_cast<int64_t>(files.size());
  if (count < 1 || (found != count && found != count + 1)) {
    FailInFile(path, absl::StrFormat("it lists %d projections, but there are %d files %s beside it",
                                     count, found, QuotedName(prefix + "NNNN.tif")));
  }
  CheckNoneIsMissing(files);
  files.resize(count);
  return Exposures(OpenSequence(files));
}

// Other readers disagree on the signs of the angles and of the axis's offset, so the data settle
// both.
void ReadNikon(const std::string& path, ScanSource& source) {
  const NikonHeader header(path);
  const double unit = Millimetres(header.Text("Units", "mm"));
  if (unit == 0) FailInFile(path, Quoted(header.Text("Units", "")) + " is no known unit of length");
  const auto length = [&](const char* key, std::optional<double> otherwise = {}) {
    return unit * header.Number(key, otherwise);
  };
  tomography::Orbit& orbit = source.orbit;
  orbit.beam = Beam::kCone;
  orbit.source_to_axis = length("SrcToObject");
  orbit.source_to_detector = length("SrcToDetector");
  orbit.pixel_width = length("DetectorPixelSizeX");
  orbit.pixel_height = length("DetectorPixelSizeY");
  const int columns = header.Count("DetectorPixelsX"), rows = header.Count("DetectorPixelsY");
  const double axis = (length("CentreOfRotationTop", 0) + length("CentreOfRotationBottom", 0)) / 2 +
                      length("ObjectOffsetX", 0) * orbit.source_to_detector / orbit.source_to_axis;
  orbit.centre_column =
      0.5 * (columns - 1) + (axis - length("DetectorOffsetX", 0)) / orbit.pixel_width;
  orbit.centre_row = 0.5 * (rows - 1) - length("DetectorOffsetY", 0) / orbit.pixel_height;
  if (header.Number("CentreOfRotationTop", 0) != header.Number("CentreOfRotationBottom", 0) ||
      header.Number("ObjectRoll", 0) != 0) {
    source.warnings.emplace_back(
        "the header says that the axis leans; calibrate the tilt to allow for it");
  }
  source.has_pixel_size = true;
  source.direction_known = false;
  source.corrections.white_level = header.Number("WhiteLevel");
  for (const char* key : {"CoefX0", "CoefX1", "CoefX2", "CoefX3", "CoefX4"}) {
    source.corrections.beam_hardening.push_back(header.Number(key, key[5] == '1' ? 1 : 0) *
                                                header.Number("Scale", 1));
  }
  if (header.Count("VoxelsX", 0) > 0) {
    source.grid_size = {header.Count("VoxelsX"), header.Count("VoxelsY"), header.Count("VoxelsZ")};
    source.voxel_size = {length("VoxelSizeX"), length("VoxelSizeY"), length("VoxelSizeZ")};
  }
  const double first = header.Number("InitialAngle", 0), step = header.Number("AngularStep");
  source.views = OpenNikonViews(header, path);
  for (int v = 0; v < source.views.count(); ++v)
    orbit.angles.push_back((first + v * step) * kDegree);
  if (source.columns() != columns || source.rows() != rows) {
    FailInFile(path,
               absl::StrFormat("it gives the detector %d x %d pixels, but the images have %d x %d",
                               rows, columns, source.rows(), source.columns()));
  }
}

// Files are taken by their instance numbers, and then by name.
void ReadDicom(const std::vector<std::string>& named, ScanSource& source) {
  std::multimap<double, std::pair<std::string, DicomExposure>> sorted;
  for (const std::string& file : named) {
    const DicomExposure exposure = ReadDicomExposure(file);
    sorted.emplace(exposure.instance.value_or(0), std::pair(file, exposure));
  }
  std::vector<std::string> files;
  for (const auto& [instance, entry] : sorted) {
    files.push_back(entry.first);
    for (const double angle : entry.second.angles) source.orbit.angles.push_back(angle * kDegree);
  }
  CheckNoneIsMissing(named);
  source.views = Exposures(OpenSequence(files));
  const DicomExposure& first = sorted.begin()->second.second;
  if (first.logarithmic || first.inverted) {
    source.warnings.emplace_back(
        "the DICOM values are not in proportion to the intensity, so they "
        "are taken as line integrals, on a scale of their own");
  }
  source.corrections.intensities = !first.logarithmic && !first.inverted;
  source.direction_known = false;
  source.has_pixel_size = first.pixel.has_value();
  if (!first.pixel) return;
  source.orbit.pixel_width = (*first.pixel)[0];
  source.orbit.pixel_height = (*first.pixel)[1];
  source.orbit.beam = first.source_to_detector ? Beam::kCone : Beam::kParallel;
  source.orbit.source_to_detector = first.source_to_detector.value_or(0);
  source.orbit.source_to_axis = first.source_to_patient.value_or(0);
}

// Beamlines often keep flat and dark fields in the folder of the views.
void WarnOfFieldsAmongViews(const std::vector<std::string>& files, ScanSource& source) {
  std::vector<std::string> fields;
  for (const std::string& file : files) {
    const std::string name = absl::AsciiStrToLower(fs::path(file).filename().string());
    if (absl::StrContains(name, "flat") || absl::StrContains(name, "dark") ||
        absl::StrContains(name, "white")) {
      fields.push_back(file);
    }
  }
  if (fields.empty() || fields.size() == files.size()) return;
  source.warnings.push_back(absl::StrFormat(
      "%d of the %d files, such as %s, are named like flat or dark fields, but are taken as views; "
      "a description tells them apart, by its projections, flats and darks",
      fields.size(), files.size(), fields[0]));
}

}  // namespace

Exposures::Exposures(std::shared_ptr<const Frames> all)
    : frames(std::move(all)), indices(frames->count()) {
  std::iota(indices.begin(), indices.end(), 0);
}

ScanSource OpenScanFile(const std::string& path) {
  ScanSource source;
  source.path = path;
  const std::vector<std::string> files = ListFiles(path);
  if (ExtensionOf(path) == ".xtekct") {
    ReadNikon(path, source);
  } else if (IsDicom(files[0])) {
    ReadDicom(files, source);
  } else if (files[0] != path || !IsHdf5Name(path) || path != WithoutDataset(path)) {
    source.views = AsSinogramIfFlat(OpenFrames(path));
  } else {
    const Hdf5File file(path);
    source.corrections.intensities = true;
    if (const std::string entry = FindNxTomo(file); !entry.empty()) {
      ReadNxTomo(file, entry, source);
    } else if (file.Has("/exchange/data")) {
      ReadDataExchange(file, source);
    } else {
      FailInFile(path, "it is neither Data Exchange nor NXtomo; name a dataset, as in " + path +
                           ":/entry/data");
    }
  }
  source.names = {WithoutDataset(path)};
  WarnOfFieldsAmongViews(files, source);
  if (source.views.frames->channels != 1)
    FailInFile(path, "projections must be grey, not in colour");
  return source;
}

Exposures OpenBeside(const ScanSource& source, const std::string& path) {
  const Frames& views = *source.views.frames;
  Exposures exposures =
      views.rows() == 1 ? AsSinogramIfFlat(OpenFrames(path)) : Exposures(OpenFrames(path));
  const Frames& frames = *exposures.frames;
  if (frames.rows() != views.rows() || frames.samples() != views.samples()) {
    FailInFile(path, absl::StrFormat("it has %d x %d pixels, but the projections have %d x %d",
                                     frames.rows(), frames.columns() * frames.channels,
                                     views.rows(), views.columns()));
  }
  return exposures;
}

}  // namespace piazzi::internal
