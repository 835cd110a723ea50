// High differences along both axes leave little of a blurred image but its noise, and their median
// ignores what edges leave.
#include "problems/deconvolution/noise.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "base/quantile.h"
#include "piazzi/base/internal/integer.h"

namespace piazzi::internal {
namespace {

// The magnitude of a difference whose taps have unit length, and the mean of the same pixels by the
// squares of those taps. So its variance is that of one pixel at this level.
struct Sample {
  float difference = 0, level = 0;
};

// Of a difference of order 2 reach, along a line that may be too short for any.
std::vector<double> Taps(int reach, int length) {
  if (length <= 2 * reach) return {1};
  return reach == 1 ? std::vector<double>{1, -2, 1} : std::vector<double>{1, -4, 6, -4, 1};
}

// From rows that are spread evenly over all planes. The other rows give those of their samples
// that are above `bright`.
std::vector<Sample> TakeSamples(Backend& backend, const imaging::ImageSize& size,
                                const float* image, int reach, double bright = HUGE_VAL) {
  constexpr int64_t kEnoughSamples = 1 << 18, kEnoughRows = 512;
  const std::vector<double> down = Taps(reach, size.height), across = Taps(reach, size.width);
  if (down.size() * across.size() == 1) return {};
  const double unit =
      1 / std::sqrt(std::inner_product(down.begin(), down.end(), down.begin(), 0.0) *
                    std::inner_product(across.begin(), across.end(), across.begin(), 0.0));
  const int64_t width = size.width, rows = size.count() / width;
  const int64_t row_step = std::max(DivideUp(size.count(), kEnoughSamples), rows / kEnoughRows);
  const auto lines = static_cast<int64_t>(down.size());
  std::vector<float> band(lines * width);
  std::vector<Sample> samples;
  samples.reserve(DivideUp(rows, row_step) * width);
  for (int64_t row = 0; row < rows; row += std::isinf(bright) ? row_step : 1) {
    const double threshold = row % row_step == 0 ? -HUGE_VAL : bright;
    const int64_t top = std::clamp<int64_t>(row % size.height - lines / 2, 0, size.height - lines);
    backend.Download(band.data(), image + (row - row % size.height + top) * width,
                     static_cast<int64_t>(band.size() * sizeof(float)));
    std::vector<double> differences(width), levels(width);
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t x = 0; x < width; ++x) {
        const double value = band[line * width + x];
        differences[x] += down[line] * value;
        levels[x] += down[line] * down[line] * value;
      }
    }
    for (size_t x = 0; x + across.size() <= differences.size(); ++x) {
      double difference = 0, level = 0;
      for (size_t k = 0; k < across.size(); ++k) {
        difference += across[k] * differences[x + k];
        level += across[k] * across[k] * levels[x + k];
      }
      difference = std::abs(difference) * unit;
      level *= unit * unit;
      if (difference <= FLT_MAX && level > threshold) {
        samples.push_back({static_cast<float>(difference), static_cast<float>(level)});
      }
    }
  }
  return samples;
}

// Samples of about one level.
struct Group {
  double level = 0, variance = 0, count = 0;
};

Group Summarize(std::vector<Sample>& samples) {
  if (samples.empty()) return {};
  const auto count = static_cast<double>(samples.size());
  const auto median = samples.begin() + static_cast<int64_t>(samples.size() / 2);
  std::nth_element(samples.begin(), median, samples.end(),
                   [](Sample a, Sample b) { return a.difference < b.difference; });
  double sum = 0;
  for (const Sample& sample : samples) sum += sample.level;
  return {sum / count, std::pow(median->difference / kMedianDeviations, 2), count};
}

// From dark to bright, in even steps of the root of the level, so that a few bright spots have
// groups of their own.
std::vector<Group> GroupByLevel(const std::vector<Sample>& samples) {
  constexpr int kBins = 32;
  constexpr size_t kMinSamples = 32;
  if (samples.empty()) return {};
  const auto [darkest, brightest] = std::minmax_element(
      samples.begin(), samples.end(), [](Sample a, Sample b) { return a.level < b.level; });
  const double first = darkest->level, range = brightest->level - first;
  if (range == 0) return {};
  std::vector<std::vector<Sample>> bins(kBins);
  for (const Sample& sample : samples) {
    const auto bin = static_cast<int>(kBins * std::sqrt((sample.level - first) / range));
    bins[std::min(bin, kBins - 1)].push_back(sample);
  }
  std::vector<Group> groups;
  for (int bin = kBins - 1; bin >= 0; --bin) {
    if (bins[bin].size() >= kMinSamples) {
      groups.insert(groups.begin(), Summarize(bins[bin]));
    } else if (bin > 0) {
      bins[bin - 1].insert(bins[bin - 1].end(), bins[bin].begin(), bins[bin].end());
    }
  }
  return groups;
}

// Of pairs of a value and its weight.
double WeightedMedian(std::vector<std::pair<double, double>> values) {
  std::sort(values.begin(), values.end());
  double rest = 0;
  for (const auto& [value, weight] : values) rest += weight / 2;
  for (const auto& [value, weight] : values) {
    if ((rest -= weight) <= 0) return value;
  }
  return 0;
}

// A line of Theil and Sen through the groups' variances, which clipped blacks and whites do not
// mislead.
std::optional<ShotNoise> FitGrowth(const std::vector<Group>& groups) {
  constexpr double kMinGrowth = 3;     // Of the variance, from the dark level to the brightest.
  constexpr double kDarkShare = 0.05;  // Of the samples, which lie below the dark level.
  constexpr double kMinPhotons = 0.3;  // A black pixel is not known better than one of so many.
  constexpr double kMaxPhotons = 1e7;  // In a pixel. A gain that implies more is no noise.
  constexpr double kMaxGrowth = 1e5;
  std::vector<std::pair<double, double>> slopes, offsets;
  double darker = 0;
  for (size_t i = 0; i < groups.size(); ++i) {
    darker += kDarkShare * groups[i].count;
    for (size_t j = 0; j < i; ++j) {
      const double distance = groups[i].level - groups[j].level;
      slopes.emplace_back((groups[i].variance - groups[j].variance) / distance, distance);
    }
  }
  const double gain = WeightedMedian(slopes);
  if (!(gain > 0) || kMaxPhotons * gain < groups.back().level - groups[0].level)
    return std::nullopt;
  const Group* dark = groups.data();
  while ((darker -= dark->count) > 0) ++dark;
  for (const Group& group : groups) {
    offsets.emplace_back(group.variance - gain * (group.level - dark->level), 1);
  }
  const double rise = gain * (groups.back().level - dark->level);
  if (rise <= (kMinGrowth - 1) * std::max(dark->variance, WeightedMedian(offsets))) {
    return std::nullopt;
  }
  return ShotNoise{gain, dark->level,
                   std::max({dark->variance, kMinPhotons * gain * gain, rise / kMaxGrowth})};
}

}  // namespace

ShotNoise MeasureNoise(Backend& backend, const imaging::ImageSize& size, const float* image,
                       const ImageStatistics& statistics) {
  // A few spots in a large image could lie between the rows.
  constexpr double kSpot = 15, kBright = 3;  // In units of the contrast, above the mean.
  const bool spots = statistics.largest > statistics.mean + kSpot * statistics.contrast;
  const double bright = spots ? statistics.mean + kBright * statistics.contrast : HUGE_VAL;
  // Fourth differences, since the second of a small bright spot would pass for its noise.
  if (const std::optional<ShotNoise> growing =
          FitGrowth(GroupByLevel(TakeSamples(backend, size, image, 2, bright)))) {
    return *growing;
  }
  // Clipped regions have no noise.
  std::vector<Sample> samples = TakeSamples(backend, size, image, 1);
  samples.erase(std::remove_if(samples.begin(), samples.end(),
                               [](Sample sample) { return sample.difference == 0; }),
                samples.end());
  return {0, 0, Summarize(samples).variance};
}

}  // namespace piazzi::internal
