#include "problems/deconvolution/statistics.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/array.h"
#include "kernels/imaging/imaging_kernels.h"
#include "kernels/vector/vector_kernels.h"
#include "problems/deconvolution/run_dct.h"

namespace piazzi::internal {
namespace {

// Pixels that are not finite count as `fill`.
Array<float> Cosines(Backend& backend, const imaging::ImageSize& size, const float* image,
                     double fill) {
  Array<float> cosines(backend, size.count()), scratch(backend, size.count());
  backend.kernels<ImagingKernels>().ForEachElement(
      size.count(), CleanStep{image, cosines.data(), 1, -INFINITY, static_cast<float>(fill)});
  RunPlaneDct(backend, 2, size, cosines.data(), scratch.data(), cosines.data());
  return cosines;
}

// The cosines of about one frequency.
struct Ring {
  double count = 0, power = 0;
  double frequency_square = 0, penalty = 0;  // Means.
};

std::vector<Ring> SortIntoRings(const imaging::ImageSize& size, const std::vector<float>& cosines) {
  // The power of photographs falls with about the 2.5th power of the frequency.
  constexpr double kLaplacianPower = 1.25;
  constexpr double kRings = 256;  // Evenly spaced in the root of the frequency.
  std::vector<Ring> rings(kRings * 1.2 + 1);
  std::vector<double> across(size.width);
  for (int u = 0; u < size.width; ++u) across[u] = LaplacianEigenvalue(u, size.width);
  for (int64_t row = 0; row < int64_t{size.planes} * size.height; ++row) {
    const auto v = static_cast<int>(row % size.height);
    const double down = LaplacianEigenvalue(v, size.height), y = 1.0 * v / size.height;
    for (int u = v == 0 ? 1 : 0; u < size.width; ++u) {
      const double x = 1.0 * u / size.width, square = x * x + y * y;
      const double cosine = cosines[row * size.width + u];
      Ring& ring = rings[static_cast<int>(kRings * std::sqrt(std::sqrt(square)))];
      ring.count += 1;
      ring.power += cosine * cosine;
      ring.frequency_square += M_PI * M_PI * square;
      ring.penalty += down + across[u];
    }
  }
  rings.erase(std::remove_if(rings.begin(), rings.end(), [](Ring ring) { return ring.count == 0; }),
              rings.end());
  for (Ring& ring : rings) {
    ring.frequency_square /= ring.count;
    ring.penalty = std::pow(ring.penalty / ring.count, kLaplacianPower);
  }
  return rings;
}

struct Minimum {
  double at = 0, value = HUGE_VAL;
};

// By ever finer grids in the logarithm, since the function has plateaus and local minima.
template <typename Function>
Minimum SearchLogarithmically(double minimum, double maximum, const Function& function) {
  constexpr int kRounds = 3, kIntervals = 24;
  Minimum best{minimum};
  for (int round = 0; round < kRounds; ++round) {
    const double ratio = std::pow(maximum / minimum, 1.0 / kIntervals);
    for (int i = 0; i <= kIntervals; ++i) {
      const double at = std::min(minimum * std::pow(ratio, i), maximum), value = function(at);
      if (value < best.value) best = {at, value};
    }
    minimum = std::max(minimum, best.at / ratio);
    maximum = std::min(maximum, best.at * ratio);
  }
  return best;
}

// Generalised cross-validation (Golub, Heath and Wahba, 1979): the squared residual of the
// penalised fit over the square of its degrees of freedom, at the best weight of the penalty.
double Score(const std::vector<Ring>& rings, double sigma) {
  std::vector<double> signal;
  signal.reserve(rings.size());
  for (const Ring& ring : rings) {
    signal.push_back(std::exp(-sigma * sigma * ring.frequency_square) / ring.penalty);
  }
  const auto score = [&](double weight) {
    double residual = 0, freedom = 0;
    for (size_t i = 0; i < rings.size(); ++i) {
      const double left = weight / (signal[i] + weight);
      residual += left * left * rings[i].power;
      freedom += left * rings[i].count;
    }
    return residual / (freedom * freedom);
  };
  return SearchLogarithmically(1e-12, 1e4, score).value;
}

}  // namespace

double LaplacianEigenvalue(int k, int length) {
  return std::pow(2 * std::sin(M_PI * k / (2.0 * length)), 2);
}

ImageStatistics MeasureImage(Backend& backend, const imaging::ImageSize& size, const float* image,
                             float* scratch) {
  auto& steps = backend.kernels<ImagingKernels>();
  ImageStatistics statistics;
  const int64_t pixels = size.count() / size.planes;
  double total = 0, varying = 0, variance = 0;
  for (int64_t first = 0; first < size.count(); first += pixels) {
    const float* plane = image + first;
    const double count = static_cast<double>(pixels) -
                         steps.ForEachElement(pixels, CleanStep{plane, scratch + first});
    const double sum = steps.ForEachElement(pixels, MomentStep{plane});
    const double squares =
        steps.ForEachElement(pixels, MomentStep{plane, sum / std::max(count, 1.0), true});
    variance += squares;
    varying += squares > 0 ? count : 0;
    total += count;
    statistics.mean += sum;
  }
  statistics.mean /= std::max(total, 1.0);
  statistics.contrast = std::sqrt(variance / std::max(varying, 1.0));
  statistics.largest = backend.kernels<VectorKernels<float>>().MaxAbs(size.count(), scratch);
  return statistics;
}

double WienerWeight(Backend& backend, const imaging::ImageSize& size, const float* image,
                    const float* blur_power, double mean, double variance) {
  constexpr int kRings = 40, kEnoughRows = 256, kMinCosines = 32;
  struct Sums {
    double count = 0, image = 0, blur = 0, laplacian = 0;
  };
  const Array<float> cosines = Cosines(backend, size, image, mean);
  std::vector<Sums> rings(kRings + 1);  // The last is the corner beyond the highest frequency.
  std::vector<float> row(size.width), blur(size.width);
  std::vector<double> across(size.width);
  for (int u = 0; u < size.width; ++u) across[u] = LaplacianEigenvalue(u, size.width);
  const auto bytes = static_cast<int64_t>(row.size() * sizeof(float));
  const int64_t rows = size.count() / size.width;
  for (int64_t k = 0, samples = std::min<int64_t>(rows, kEnoughRows); k < samples; ++k) {
    // Evenly over the frequencies, and over the planes in turn.
    const auto v = static_cast<int>(k * size.height / samples);
    backend.Download(row.data(), &cosines.data()[(k % size.planes * size.height + v) * size.width],
                     bytes);
    backend.Download(blur.data(), blur_power + int64_t{v} * size.width, bytes);
    const double down = LaplacianEigenvalue(v, size.height), y = 1.0 * v / size.height;
    for (int u = 0; u < size.width; ++u) {
      const double x = 1.0 * u / size.width;
      Sums& ring = rings[std::min(static_cast<int>(kRings * std::sqrt(x * x + y * y)), kRings)];
      ring = {ring.count + 1, ring.image + double{row[u]} * row[u], ring.blur + blur[u],
              ring.laplacian + down + across[u]};
    }
  }
  if (rings.back().count > 0)
    variance = std::max(variance, rings.back().image / rings.back().count);
  for (const Sums& ring : rings) {
    if (ring.count >= kMinCosines && ring.image < 2 * variance * ring.count) {
      return ring.blur / ring.laplacian;
    }
  }
  return 0;
}

Result<double> CrossValidateSigma(Backend& backend, const imaging::ImageSize& size,
                                  const float* image) {
  constexpr int kMinSide = 16;
  const int side = std::min(size.width, size.height);
  if (side < kMinSide) {
    return InvalidInput(absl::StrFormat("estimating sigma needs %d x %d pixels, not %d x %d",
                                        kMinSide, kMinSide, size.width, size.height));
  }
  const ImageStatistics statistics =
      MeasureImage(backend, size, image, Array<float>(backend, size.count()).data());
  if (statistics.contrast <= 1e-6 * statistics.largest) {
    return InvalidInput("the image is flat, so it does not show its blur");
  }
  const std::vector<Ring> rings =
      SortIntoRings(size, Cosines(backend, size, image, statistics.mean).ToVector());
  const auto score = [&](double sigma) { return Score(rings, sigma); };
  return SearchLogarithmically(0.3, std::min(side / 8.0, 32.0), score).at;
}

std::vector<float> LaplacianSpectrum(int length, float weight) {
  std::vector<float> values(length);
  for (int k = 0; k < length; ++k) {
    values[k] = weight * static_cast<float>(LaplacianEigenvalue(k, length));
  }
  return values;
}

}  // namespace piazzi::internal
