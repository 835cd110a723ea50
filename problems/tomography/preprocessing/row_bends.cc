#include "problems/tomography/preprocessing/row_bends.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "problems/tomography/preprocessing/lines.h"

namespace piazzi::internal {

std::vector<float> Bends(const std::vector<float>& line) {
  std::vector<float> bends(line.size());
  for (size_t n = 1; n + 1 < line.size(); ++n) bends[n] = line[n - 1] - 2 * line[n] + line[n + 1];
  return bends;
}

RowBends::RowBends(const std::vector<Line>& blocks)
    : count(static_cast<int>(blocks.size())),
      columns(static_cast<int>(blocks[0].size())),
      lasting(columns),
      variance(columns) {
  constexpr double kNegligible = 2e-4;  // Of the darkest shadow.
  Line values(count);
  for (const Line& block : blocks) {
    all.push_back(Bends(block));
    for (const float value : block) floor = std::max(floor, kNegligible * std::abs(value));
  }
  moving = all;
  for (int n = 0; n < columns; ++n) {
    for (int b = 0; b < count; ++b) values[b] = all[b][n];
    const float median = Median(values);
    for (Line& block : moving) block[n] -= median;
  }
  Line change(columns), noises;
  for (int b = 1; b < count; b += count / 4) {
    for (int n = 0; n < columns; ++n) change[n] = blocks[b][n] - blocks[b - 1][n];
    noises.push_back(static_cast<float>(Roughness(change.data(), columns) / std::sqrt(2.0)));
  }
  noise = std::max<double>({Median(noises), floor / 10, 1e-12});

  // A block counts for little where an edge is passing.
  const auto minimum = static_cast<float>(kBendVariance * noise * noise);
  for (int b = 0; b < count; ++b) {
    for (int n = 0; n < columns; ++n) change[n] = moving[b][n] * moving[b][n];
    SmoothLine(3, columns, 1, change.data());
    for (int n = 0; n < columns; ++n) {
      lasting[n] += all[b][n] / (change[n] + minimum);
      variance[n] += 1 / (change[n] + minimum);
    }
  }
  for (int n = 0; n < columns; ++n) {
    variance[n] = 1 / variance[n];
    lasting[n] *= variance[n];
  }
  change = Bends(lasting);
  for (float& value : change) value = std::abs(value);
  gain_error = Median(change) / (kMedianDeviations * std::sqrt(70.0));
}

bool RowBends::MirrorHasEdge(double axis, double column, double bend) const {
  const double mirror = 2 * axis - column, reach = std::abs(column - axis) / 3 + 1;
  if (mirror < 0 || mirror > columns - 1) return true;
  const auto first = static_cast<int>(std::max(mirror - reach, 0.0));
  const auto end = static_cast<int>(std::min<double>(mirror + reach + 1, columns));
  Line peaks;
  for (const Line& block : moving) {
    const auto [low, high] = std::minmax_element(block.begin() + first, block.begin() + end);
    peaks.push_back(std::max(-*low, *high));
  }
  return Quantile(peaks, 0.7) > bend + 3 * std::sqrt(kBendVariance) * noise;
}

Pulse::Pulse(int width) : bends(width + 2 * kLead) {
  std::fill_n(bends.begin() + kLead, width, 1.0F);
  bends = Bends(bends);
  energy = std::inner_product(bends.begin(), bends.end(), bends.begin(), 0.0F);
}

std::pair<float, float> Pulse::Fit(const std::vector<float>& line, int column) const {
  float dot = 0, sum = 0, square = 0;
  for (size_t k = 0; k < bends.size(); ++k) {
    const float value = line[column - kLead + k];
    dot += value * bends[k];
    sum += value;
    square += value * value;
  }
  const float explained = dot * dot / energy;
  return {explained, square - sum * sum / static_cast<float>(bends.size()) - explained};
}

}  // namespace piazzi::internal
