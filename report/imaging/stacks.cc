#include "report/imaging/stacks.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

namespace piazzi::report {

Window Window::Of(Span<const float> values) {
  constexpr int64_t kSamples = 100003;  // A prime, so as not to keep step with the rows.
  const int64_t count = std::min(kSamples, values.size());
  std::vector<float> sample;
  for (int64_t k = 0; k < count; ++k) {
    const float value = values[k * values.size() / count];
    if (std::isfinite(value)) sample.push_back(value);
  }
  if (sample.empty()) return {};
  std::sort(sample.begin(), sample.end());
  const size_t spared = sample.size() / 1000;
  const Window window{sample[spared], sample[sample.size() - 1 - spared]};
  return window.low < window.high ? window : Window{sample.front(), sample.back()};
}

std::string Window::Describe() const {
  return absl::StrFormat("Black is %.3g, and white %.3g.", low, high);
}

void AddPicture(const Plane& plane, int bin, const Window& window, Stack& stack) {
  stack.width = (plane.width + bin - 1) / bin;
  stack.height = (plane.height + bin - 1) / bin;
  stack.channels = plane.channels;
  const auto mean = [&](const float* samples, int top, int left) {
    const int bottom = std::min(top + bin, plane.height), right = std::min(left + bin, plane.width);
    float sum = 0;
    for (int row = top; row < bottom; ++row) {
      for (int column = left; column < right; ++column) {
        sum += samples[row * plane.row_step + column * plane.column_step];
      }
    }
    return sum / static_cast<float>((bottom - top) * (right - left));
  };
  for (int top = 0; top < plane.height; top += bin) {
    for (int left = 0; left < plane.width; left += bin) {
      for (int channel = 0; channel < plane.channels; ++channel) {
        const float value = mean(plane.first + channel * plane.channel_step, top, left);
        const float share = (value - window.low) / (window.high - window.low);
        stack.samples.push_back(share > 0 ? std::lround(255 * std::min(share, 1.0F)) : 0);
      }
    }
  }
}

}  // namespace piazzi::report
