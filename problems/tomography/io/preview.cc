#include "problems/tomography/io/preview.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "base/quantile.h"

namespace piazzi::internal {

namespace {

constexpr int kGap = 4, kWhite = 255;
constexpr int kPanels[3][2] = {{0, 1}, {0, 2}, {1, 2}};  // The axes across and down.

// NaN becomes black.
void ToGrey(Image& image) {
  constexpr double kClipped = 0.002;
  constexpr size_t kSamples = 1 << 18;
  std::vector<float> shown;
  for (size_t i = 0; i < image.values.size(); i += image.values.size() / kSamples | 1) {
    if (!std::isnan(image.values[i])) shown.push_back(image.values[i]);
  }
  const float black = Quantile(shown, kClipped), range = Quantile(shown, 1 - kClipped) - black;
  for (float& value : image.values)
    value = std::isnan(value) || range == 0 ? 0 : kWhite * (value - black) / range;
}

// In digits of 3 x 5 dots. Each octal digit of a glyph is one of its rows.
void DrawNumber(double number, int64_t dot, int64_t room, int64_t stride, float* corner) {
  constexpr int kDigits[] = {075557, 026227, 071747, 071717, 055711,
                             074717, 074757, 071111, 075757, 075717};
  const std::string text = absl::StrFormat("%.2f", number);
  for (int64_t x = 0; x < std::min(room, 4 * dot * static_cast<int64_t>(text.size())); ++x) {
    const char letter = text[x / (4 * dot)];
    const int glyph = letter == '.' ? 02 : letter == '-' ? 0700 : kDigits[letter - '0'];
    for (int64_t y = 0, column = x / dot % 4; y < 5 * dot && column < 3; ++y) {
      if ((glyph >> (14 - 3 * (y / dot) - column) & 1) != 0) corner[y * stride + x] = kWhite;
    }
  }
}

}  // namespace

CentralSlices::CentralSlices(const tomography::Grid& grid)
    : grid_(grid),
      pixel_(*std::min_element(grid.voxel.begin(), grid.voxel.end())),
      panels_(grid.size[2] == 1 ? 1 : 3) {
  constexpr double kLongestSide = 2048, kLongestOfThree = 1024;
  for (int k = 0; k < 3; ++k)
    pixel_ = std::max(
        pixel_, grid.size[k] * grid.voxel[k] / (panels_ == 1 ? kLongestSide : kLongestOfThree));
  int64_t width = -kGap, height = 0;
  for (int p = 0; p < panels_; ++p) {
    width += Pixels(kPanels[p][0]) + kGap;
    height = std::max(height, Pixels(kPanels[p][1]));
  }
  image_ = {{height, width}, 1, std::vector<float>(height * width, NAN), SampleType::kUint8, {}};
  for (int64_t p = 0, left = 0; p < panels_; left += Pixels(kPanels[p++][0]) + kGap) {
    for (int64_t m = 0; m < Pixels(kPanels[p][1]); ++m)
      std::fill_n(&image_.values[m * width + left], Pixels(kPanels[p][0]), 0.0F);
  }
}

int64_t CentralSlices::Pixels(int axis) const {
  return std::max<int64_t>(std::llround(grid_.size[axis] * grid_.voxel[axis] / pixel_), 1);
}

void CentralSlices::Add(int first_slice, Span<const float> values) {
  const auto& size = grid_.size;
  const int64_t slices = values.size() / size[0] / size[1];
  for (int64_t p = 0, left = 0; p < panels_; left += Pixels(kPanels[p++][0]) + kGap) {
    const auto [across, down] = kPanels[p];
    int64_t at[] = {size[0] / 2, size[1] / 2, size[2] / 2};
    for (int64_t m = 0, width = Pixels(across); m < Pixels(down); ++m) {
      at[down] = VoxelAt(down, m);
      if (at[2] < first_slice || at[2] >= first_slice + slices) continue;
      for (int64_t n = 0; n < width; ++n) {
        at[across] = (2 * n + 1) * size[across] / (2 * width);
        image_.values[m * image_.shape[1] + left + n] =
            values[((at[2] - first_slice) * size[1] + at[1]) * size[0] + at[0]];
      }
    }
  }
}

Image CentralSlices::Picture(const Ranks& ranks) {
  if (ranks.size() > 1) {
    std::vector<double> sums(image_.values.begin(), image_.values.end());
    ranks.Sum(sums.data(), static_cast<int64_t>(sums.size()));
    std::copy(sums.begin(), sums.end(), image_.values.begin());
  }
  ToGrey(image_);
  return std::move(image_);
}

Image LabelledSheet(const tomography::Grid& grid, const std::vector<float>& slices,
                    const std::vector<double>& labels) {
  const auto count = static_cast<int64_t>(labels.size());
  const auto across = static_cast<int64_t>(std::ceil(std::sqrt(count)));
  const int64_t columns = grid.size[0], rows = grid.size[1], dot = columns / 128 + 1;
  const int64_t width = across * (columns + kGap) - kGap, each = rows + 7 * dot;
  Image sheet{{DivideUp(count, across) * each, width}, 1, {}, SampleType::kUint8, {}};
  sheet.values.assign(sheet.shape[0] * width, NAN);
  const auto corner = [&](int64_t k) {
    return &sheet.values[k / across * each * width + k % across * (columns + kGap)];
  };
  for (int64_t line = 0; line < count * rows; ++line) {
    std::copy_n(&slices[line * columns], columns,
                corner(line / rows) + (7 * dot + line % rows) * width);
  }
  ToGrey(sheet);
  for (int64_t k = 0; k < count; ++k)
    DrawNumber(labels[k], dot, columns, width, corner(k) + dot * width);
  return sheet;
}

}  // namespace piazzi::internal
