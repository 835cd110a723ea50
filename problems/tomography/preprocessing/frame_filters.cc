#include "problems/tomography/preprocessing/frame_filters.h"

#include <algorithm>

#include "math/pixel_corrections.h"
#include "problems/tomography/operators/fourier.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/preprocessing/lines.h"

namespace piazzi::internal {

bool FillGaps(float air, Frame& frame) {
  std::vector<bool> filled(frame.rows);
  for (int m = 0; m < frame.rows; ++m) {
    const int64_t first = int64_t{m} * frame.columns;
    filled[m] =
        BridgeLine(frame.columns, &frame.weights[first], &frame.values[first]) < frame.columns;
  }
  const auto count = std::count(filled.begin(), filled.end(), true);
  if (count == 0) frame.values.assign(frame.values.size(), air);
  for (int n = 0; n < frame.columns && count < frame.rows; ++n) {
    Bridge(&frame.values[n], frame.rows, frame.columns, [&](int m) -> bool { return filled[m]; });
  }
  return filled.front() && filled.back();
}

void RemoveOutliers(float step, bool transmissions, Frame& frame) {
  const auto differ = [=, ratio = std::exp(step)](float a, float b) {
    return transmissions ? std::max(a, b) > ratio * std::min(a, b) : std::abs(a - b) > step;
  };
  const std::vector<float> values = frame.values;
  std::vector<float> near(9);
  for (int64_t i = 0; i < static_cast<int64_t>(values.size()); ++i) {
    for (int k = 0; k < 9; ++k) {
      const int64_t row = std::clamp<int64_t>(i / frame.columns + k / 3 - 1, 0, frame.rows - 1);
      near[k] = values[row * frame.columns +
                       std::clamp<int64_t>(i % frame.columns + k % 3 - 1, 0, frame.columns - 1)];
    }
    const float median = Median(near);
    if (!differ(values[i], median)) continue;
    frame.values[i] = median;
    frame.weights[i] = 0;
  }
}

int PhaseReach(double area) { return static_cast<int>(std::min(8 * std::sqrt(area) + 1, 1e6)); }

void RetrievePhase(double across, double down, Frame& frame) {
  const auto padded = [](int size, double area) {
    return size == 1 ? 1 : Fourier::FastLength(size + 2 * std::min(PhaseReach(area), size));
  };
  const auto mirrored = [](int index, int size, int length) {
    return std::clamp(index < size                  ? index
                      : index < (size + length) / 2 ? 2 * size - 1 - index
                                                    : length - 1 - index,
                      0, size - 1);
  };
  const auto square = [](int index, int length) {
    return std::pow(2 * tomography::kPi * std::min(index, length - index) / length, 2);
  };
  const int width = padded(frame.columns, across), height = padded(frame.rows, down);
  Fourier along_rows(width), along_columns(height);
  std::vector<Fourier::Line> lines(frame.rows, Fourier::Line(width));
  for (int m = 0; m < frame.rows; ++m) {
    for (int n = 0; n < width; ++n)
      lines[m][n] = frame.values[int64_t{m} * frame.columns + mirrored(n, frame.columns, width)];
    along_rows.Forward(lines[m]);
  }
  Fourier::Line column(height);
  for (int n = 0; n < width; ++n) {
    for (int m = 0; m < height; ++m) column[m] = lines[mirrored(m, frame.rows, height)][n];
    along_columns.Forward(column);
    for (int m = 0; m < height; ++m) {
      column[m] /= static_cast<float>((1 + across * square(n, width) + down * square(m, height)) *
                                      width * height);
    }
    along_columns.Backward(column);
    for (int m = 0; m < frame.rows; ++m) lines[m][n] = column[m];
  }
  for (int m = 0; m < frame.rows; ++m) {
    along_rows.Backward(lines[m]);
    for (int n = 0; n < frame.columns; ++n)
      frame.values[int64_t{m} * frame.columns + n] = lines[m][n].real();
  }
}

}  // namespace piazzi::internal
