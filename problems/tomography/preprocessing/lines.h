// Small tools for lines of samples.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/quantile.h"

namespace piazzi::internal {

inline double Square(double value) { return value * value; }

// Takes the median of its neighbourhood from each entry. Lines that only rise or fall become 0.
inline void SubtractMedians(int reach, std::vector<float>& line) {
  const auto size = static_cast<int>(line.size());
  const std::vector<float> given = line;
  std::vector<float> window;  // The entries [begin, end), in rising order.
  for (int n = 0, begin = 0, end = 0; n < size; ++n) {
    const int half = std::min({reach, n, size - 1 - n});
    const auto place = [&](float value) {
      return std::count_if(window.begin(), window.end(), [=](float held) { return held < value; });
    };
    for (; end <= n + half; ++end) window.insert(window.begin() + place(given[end]), given[end]);
    // A NaN can disturb the order.
    for (; begin < n - half; ++begin)
      window.erase(std::min(window.begin() + place(given[begin]), window.end() - 1));
    line[n] -= window[half];
  }
}

// The standard deviation of white noise on a smooth line, from its fourth differences.
inline double Roughness(const float* line, int count) {
  std::vector<float> differences(std::max(count - 4, 0));
  for (int n = 0; n + 4 < count; ++n) {
    differences[n] =
        std::abs(line[n] - 4 * line[n + 1] + 6 * line[n + 2] - 4 * line[n + 3] + line[n + 4]);
  }
  return Median(differences) / (kMedianDeviations * std::sqrt(70.0));
}

// Each pass of (1, 2, 1) / 4 adds a variance of half a sample squared. The two ends stay.
inline void SmoothLine(int passes, int count, int64_t stride, float* line) {
  for (int pass = 0; pass < passes; ++pass) {
    float before = line[0];
    for (int k = 1; k + 1 < count; ++k) {
      float* here = line + k * stride;
      before = std::exchange(*here, (before + 2 * *here + here[stride]) / 4);
    }
  }
}

}  // namespace piazzi::internal
