// ImageJ's description: lines of "key=value".
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "problems/image_files/frames.h"
#include "problems/image_files/header_text.h"
#include "problems/image_files/tiff_description.h"

namespace piazzi::internal {
namespace {

// In the one order that ImageJ has.
constexpr std::pair<char, const char*> kAxes[] = {
    {'T', "frames"}, {'Z', "slices"}, {'C', "channels"}};
constexpr const char* kOrigins[] = {"xorigin", "yorigin", "zorigin"};  // In pixels, from the first.

}  // namespace

TiffDescription ReadImageJ(const std::string& path, const std::string& text,
                           std::array<double, 2> resolution) {
  std::map<std::string, std::string> fields;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    fields.insert(std::pair<std::string, std::string>(absl::StrSplit(line, '=')));
  }
  const auto number = [&](const char* key, double otherwise) {
    double value = 0;
    return absl::SimpleAtod(fields[key], &value) && std::isfinite(value) ? value : otherwise;
  };
  const auto count = [&](const char* key) {
    return static_cast<int64_t>(std::clamp(number(key, 1), 1.0, 1e18));
  };
  TiffDescription description;
  description.images = count("images");
  for (const auto& [letter, key] : kAxes) {
    description.axes += letter;
    description.sizes.push_back(count(key));
  }

  const auto unit = [&](const char* key) {
    const std::string& name = fields[fields[key].empty() ? "unit" : key];
    return name == "pixel" ? 1 : Millimetres(name);
  };
  Placement placement{{unit("unit") / resolution[0], unit("yunit") / resolution[1],
                       unit("zunit") * std::abs(number("spacing", 1))},
                      {},
                      fields["unit"] != "pixel"};
  for (int k = 0; k < 3; ++k) placement.origin[k] -= number(kOrigins[k], 0) * placement.spacing[k];
  if (std::isnormal(placement.spacing[0] * placement.spacing[1] * placement.spacing[2])) {
    description.placement = placement;
  }

  // Signed 16-bit images are stored with such a function too.
  constexpr int kStraightLine = 0, kNone = 20;
  const double function = number("cf", kNone);
  if (function == kStraightLine) {
    description.slope = number("c1", 1);
    description.intercept = number("c0", 0);
  } else if (function != kNone) {
    FailInFile(path, absl::StrFormat("ImageJ's calibration function, cf=%g, is no straight line; "
                                     "convert the image to 32 bits there",
                                     function));
  }
  return description;
}

std::string WriteImageJ(const TiffDescription& description) {
  // A count of images would promise that their samples follow one another without a gap.
  std::string text = "ImageJ=\n";
  size_t axis = 0;
  for (const auto& [letter, key] : kAxes) {
    if (axis == description.axes.size() || description.axes[axis] != letter) continue;
    absl::StrAppendFormat(&text, "%s=%d\n", key, description.sizes[axis++]);
  }
  if (axis < description.axes.size()) return {};
  if (axis > 1) text += "hyperstack=true\n";
  if (description.slope != 1 || description.intercept != 0) {
    absl::StrAppendFormat(&text, "cf=0\nc0=%.12g\nc1=%.12g\n", description.intercept,
                          description.slope);
  }
  if (!description.placement) return text;
  const Placement& placement = *description.placement;
  absl::StrAppendFormat(&text, "unit=%s\nspacing=%.12g\n",
                        placement.in_millimetres ? "mm" : "pixel", placement.spacing[2]);
  for (int k = 0; k < 3; ++k) {
    if (placement.origin[k] == 0) continue;
    absl::StrAppendFormat(&text, "%s=%.12g\n", kOrigins[k],
                          -placement.origin[k] / placement.spacing[k]);
  }
  return text;
}

}  // namespace piazzi::internal
