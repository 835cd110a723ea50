#include "tests/problems/deconvolution/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace piazzi::testing {
namespace {

using imaging::Edge;

int Inside(int i, int length, Edge edge) {
  if (edge == Edge::kReplicate) return std::clamp(i, 0, length - 1);
  while (i < 0 || i >= length) i = i < 0 ? -1 - i : 2 * length - 1 - i;
  return i;
}

Pixels SampledGaussian(const Pixels& line, double sigma, Edge edge) {
  const int length = static_cast<int>(line.size()),
            reach = static_cast<int>(std::lround(4 * sigma));
  Pixels result(length);
  double total = 0;
  for (int d = -reach; d <= reach; ++d) {
    const double weight = std::exp(-d * d / (2 * sigma * sigma));
    total += weight;
    for (int i = 0; i < length; ++i) result[i] += weight * line[Inside(i + d, length, edge)];
  }
  for (double& value : result) value /= total;
  return result;
}

// On a line that is extended until the filter has forgotten where it began.
Pixels YoungVanVliet(const Pixels& line, double sigma, Edge edge) {
  const double q =
      sigma < 2.5 ? 3.97156 - 4.14554 * std::sqrt(1 - 0.26891 * sigma) : 0.98711 * sigma - 0.96330;
  const double c = 1.57825 + 2.44413 * q + 1.4281 * q * q + 0.422205 * q * q * q;
  const double a1 = (2.44413 * q + 2.85619 * q * q + 1.26661 * q * q * q) / c;
  const double a2 = -(1.4281 * q * q + 1.26661 * q * q * q) / c, a3 = 0.422205 * q * q * q / c;
  const int length = static_cast<int>(line.size()), margin = static_cast<int>(25 * sigma) + 20;
  Pixels w;
  for (int i = -margin; i < length + margin; ++i) w.push_back(line[Inside(i, length, edge)]);
  for (int direction = 0; direction < 2; ++direction) {
    for (size_t n = 3; n < w.size(); ++n) {
      w[n] = (1 - a1 - a2 - a3) * w[n] + a1 * w[n - 1] + a2 * w[n - 2] + a3 * w[n - 3];
    }
    std::reverse(w.begin(), w.end());
  }
  return {w.begin() + margin, w.end() - margin};
}

// `sign` is 1 to convolve and -1 to correlate.
Pixels Convolve(const imaging::PointSpread& spread, const imaging::ImageSize& size,
                const Pixels& image, int sign) {
  const double total = std::accumulate(spread.values.begin(), spread.values.end(), 0.0);
  Pixels result(image.size());
  for (int i = 0; i < size.count(); ++i) {
    const int x = i % size.width, y = i / size.width % size.height, plane = i - y * size.width - x;
    for (int k = 0; k < spread.width * spread.height; ++k) {
      const int row =
          Inside(y + sign * (spread.height / 2 - k / spread.width), size.height, spread.edge);
      const int column =
          Inside(x + sign * (spread.width / 2 - k % spread.width), size.width, spread.edge);
      result[i] += spread.values[k] / total * image[plane + row * size.width + column];
    }
  }
  return result;
}

}  // namespace

std::vector<float> RandomPixels(int64_t count, unsigned seed, float least) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = least + static_cast<float>(random() >> 8) * 0x1p-24F;
  return values;
}

imaging::PointSpread RandomSpread(int width, int height, Edge edge) {
  return {0, {}, width, height, RandomPixels(int64_t{width} * height, 5, 0.1F), edge};
}

Pixels PlainBlur(const imaging::PointSpread& spread, const imaging::ImageSize& size, Pixels image) {
  if (!spread.values.empty()) return Convolve(spread, size, image, 1);
  const auto filter = [&](int first, int length, int step) {
    Pixels line(length);
    for (int i = 0; i < length; ++i) line[i] = image[first + i * step];
    line = (spread.method == imaging::GaussianMethod::kRecursive ? YoungVanVliet : SampledGaussian)(
        line, spread.sigma, spread.edge);
    for (int i = 0; i < length; ++i) image[first + i * step] = line[i];
  };
  for (int plane = 0; plane < size.count(); plane += size.width * size.height) {
    for (int y = 0; y < size.height; ++y) filter(plane + y * size.width, size.width, 1);
    for (int x = 0; x < size.width; ++x) filter(plane + x, size.height, size.width);
  }
  return image;
}

Pixels PlainRichardsonLucy(const imaging::PointSpread& spread, const imaging::ImageSize& size,
                           const std::vector<float>& observed, int iterations, double damping) {
  const auto usable = [&](size_t i) { return std::isfinite(observed[i]) && observed[i] > 0; };
  Pixels x(observed.size());
  for (size_t i = 0; i < x.size(); ++i) x[i] = usable(i) ? observed[i] : 0;
  for (int iteration = 0; iteration < iterations; ++iteration) {
    Pixels ratio = PlainBlur(spread, size, x);
    for (size_t i = 0; i < x.size(); ++i) {
      const double model = ratio[i], seen = observed[i];
      const double deviance = model - seen - seen * std::log(model / seen);
      const double u = damping == 0 ? 1 : std::min(1.0, 2 / (damping * damping) * deviance);
      ratio[i] =
          usable(i) && model > 0 ? 1 + std::pow(u, 4) * (5 - 4 * u) * (seen - model) / model : 0;
    }
    ratio =
        spread.values.empty() ? PlainBlur(spread, size, ratio) : Convolve(spread, size, ratio, -1);
    for (size_t i = 0; i < x.size(); ++i) x[i] *= ratio[i];
  }
  return x;
}

double LargestDifference(const std::vector<float>& values, const Pixels& expected) {
  double largest = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double difference = std::abs(values[i] - expected[i]);
    largest = std::isnan(difference) ? HUGE_VAL : std::max(largest, difference);
  }
  return largest;
}

}  // namespace piazzi::testing
