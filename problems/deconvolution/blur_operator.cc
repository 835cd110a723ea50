#include "problems/deconvolution/blur_operator.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/imaging/fourier_kernels.h"
#include "kernels/imaging/imaging_kernels.h"
#include "problems/deconvolution/gaussian.h"

namespace piazzi::internal {
namespace {

using imaging::GaussianMethod;

template <typename... Arguments>
void Require(bool ok, const absl::FormatSpec<Arguments...>& format, const Arguments&... arguments) {
  if (!ok) throw Failure(InvalidInput(absl::StrFormat(format, arguments...)));
}

// What reaches further than a line is long is added to the nearer samples that read the same
// pixels.
std::vector<double> Folded(const std::vector<double>& samples, int length, imaging::Edge edge) {
  const int reach = static_cast<int>(samples.size() / 2), kept = std::min(reach, length);
  std::vector<double> folded(2 * kept + 1);
  for (int d = -reach; d <= reach; ++d) {
    const int nearer = edge == imaging::Edge::kReflect
                           ? static_cast<int>(std::remainder(d, 2 * length))
                           : std::clamp(d, -length, length);
    folded[kept + nearer] += samples[reach + d];
  }
  return folded;
}

double Sum(const std::vector<float>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void CheckGaussian(const imaging::PointSpread& spread) {
  const double sigma = spread.sigma;
  Require(sigma > 0, "sigma is %g, but must be above 0", sigma);
  if (spread.method == GaussianMethod::kRecursive) {
    Require(sigma >= kMinRecursiveSigma, "sigma is %g, but the recursive blur takes at least %g",
            sigma, kMinRecursiveSigma);
  }
  const bool direct = spread.method == GaussianMethod::kDirect;
  const double largest = direct ? kMaxDirectSigma : kMaxSigma;
  Require(sigma <= largest, "sigma is %g, but %s takes at most %g", sigma,
          direct ? "the direct blur" : "a blur", largest);
}

}  // namespace

void CheckImageSize(const imaging::ImageSize& size) {
  constexpr int kLongestSide = 1 << 24;
  Require(size.width > 0 && size.height > 0 && size.planes > 0,
          "the image has %d x %d pixels and %d planes, but needs at least one of each", size.width,
          size.height, size.planes);
  Require(size.width <= kLongestSide && size.height <= kLongestSide &&
              1.0 * size.width * size.height * size.planes < 0x1p48,
          "the image has %d x %d pixels and %d planes, which is too large", size.width, size.height,
          size.planes);
}

void CheckPointSpread(const imaging::PointSpread& spread, const imaging::ImageSize& size) {
  CheckImageSize(size);
  if (spread.values.empty() && spread.width == 0 && spread.height == 0)
    return CheckGaussian(spread);
  Require(spread.sigma == 0, "give either a sigma or a point-spread function, not both");
  Require(spread.width > 0 && spread.height > 0 &&
              int64_t{spread.width} * spread.height == static_cast<int64_t>(spread.values.size()),
          "the point-spread function is %d x %d, but has %d values", spread.width, spread.height,
          spread.values.size());
  Require(spread.width <= size.width && spread.height <= size.height,
          "the point-spread function (%d x %d) exceeds the image (%d x %d)", spread.width,
          spread.height, size.width, size.height);
  double magnitude = 0;
  for (const float value : spread.values) magnitude += std::abs(value);
  Require(std::isfinite(magnitude), "the point-spread function has values that are not finite");
  Require(std::abs(Sum(spread.values)) > 1e-6 * magnitude,
          "the point-spread function sums to zero");
}

bool BlursByFourier(const imaging::PointSpread& spread) {
  return !spread.values.empty() ||
         (spread.method == GaussianMethod::kAuto && spread.sigma > kMaxDirectSigma);
}

BlurOperator::BlurOperator(Backend& backend, const imaging::PointSpread& spread,
                           const imaging::ImageSize& size)
    : backend_(backend),
      kernels_(backend.kernels<BlurKernels>()),
      spread_(spread),
      size_(size),
      kind_(BlursByFourier(spread)                        ? Kind::kFourier
            : spread.method == GaussianMethod::kRecursive ? Kind::kRecursive
                                                          : Kind::kDirect),
      samples_(is_gaussian() ? SampleGaussian(spread.sigma) : std::vector<double>()) {
  if (kind_ == Kind::kDirect) {
    taps_ = MakeGaussianTaps(samples_);
  } else if (kind_ == Kind::kRecursive) {
    along_rows_ = MakeRecursiveGaussian(spread.sigma, size.width);
    along_columns_ = MakeRecursiveGaussian(spread.sigma, size.height);
    scratch_.Reserve(backend, kernels_.RecursiveScratch(size.width, size.height));
  } else if (is_gaussian()) {
    const std::vector<double> across = Folded(samples_, size.width, spread.edge),
                              down = Folded(samples_, size.height, spread.edge);
    imaging::PointSpread image;
    image.width = static_cast<int>(across.size());
    image.height = static_cast<int>(down.size());
    for (const double y : down) {
      for (const double x : across) image.values.push_back(static_cast<float>(x * y));
    }
    PrepareFourier(image);
  } else {
    PrepareFourier(spread);
  }
}

void BlurOperator::PrepareFourier(const imaging::PointSpread& image) {
  canvas_.reach_x = image.width / 2;
  canvas_.reach_y = image.height / 2;
  const int width = canvas_.width = FastFourierLength(size_.width + 2 * canvas_.reach_x);
  const int height = canvas_.height = FastFourierLength(size_.height + 2 * canvas_.reach_y);
  canvas_.values = canvas_values_.Reserve(backend_, canvas_.count());
  scratch_.Reserve(backend_, int64_t{height} * (width + 2));
  filter_.Reserve(backend_, scratch_.size());

  // The point goes to the canvas's origin.
  canvas_values_.Zero();
  const double scale = 1 / (Sum(image.values) * static_cast<double>(canvas_.count()));
  std::vector<float> rows(static_cast<size_t>(image.height) * width);
  for (int64_t y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      rows[y * width + (x - canvas_.reach_x + width) % width] =
          static_cast<float>(scale * image.values[y * image.width + x]);
    }
  }
  const int64_t above = int64_t{canvas_.reach_y} * width, bytes = sizeof(float);
  backend_.Upload(canvas_.values + canvas_.count() - above, rows.data(), above * bytes);
  backend_.Upload(canvas_.values, rows.data() + above,
                  (static_cast<int64_t>(rows.size()) - above) * bytes);
  backend_.kernels<FourierKernels>().Transform(width, height, canvas_.values, filter_.data());
}

void BlurOperator::Apply(BlurSide side, const float* source, const BlurFinish& finish) {
  const bool reflect = spread_.edge == imaging::Edge::kReflect;
  const bool symmetric = reflect && is_gaussian();
  BlurPass pass{size_.width,
                size_.height,
                {reflect, side == BlurSide::kTransposed && !symmetric},
                source,
                finish};
  for (int64_t plane = 0; plane < size_.planes; ++plane) {
    const int64_t first = plane * size_.width * size_.height;
    pass.source = source + first;
    pass.finish.target = finish.target + first;
    if (finish.other != nullptr) pass.finish.other = finish.other + first;
    if (kind_ == Kind::kDirect) {
      kernels_.Direct(pass, taps_);
    } else if (kind_ == Kind::kRecursive) {
      kernels_.Recursive(pass, along_rows_, along_columns_, scratch_.data());
    } else {
      kernels_.Extend(pass, canvas_);
      backend_.kernels<FourierKernels>().Convolve(canvas_.width, canvas_.height, filter_.data(),
                                                  side != BlurSide::kForward, canvas_.values,
                                                  scratch_.data());
      kernels_.Crop(pass, canvas_);
    }
  }
}

Array<float> BlurOperator::Power() const {
  if (!is_gaussian()) {
    const std::vector<float> power = PowerOfImage();
    return {backend_, power};
  }
  const auto along = [&](int length) {
    constexpr double kNegligible = 1e-9;  // Products of smaller ones would be subnormal.
    std::vector<float> power(length);
    for (int k = 0; k < length; ++k) {
      const double frequency = M_PI * k / length;
      const double factor = kind_ == Kind::kRecursive ? Response(along_rows_, frequency)
                                                      : Response(samples_, frequency);
      power[k] = std::abs(factor) < kNegligible ? 0 : static_cast<float>(factor * factor);
    }
    return Array<float>(backend_, power);
  };
  const Array<float> down = along(size_.height), across = along(size_.width);
  Array<float> power(backend_, down.size() * across.size());
  backend_.kernels<ImagingKernels>().ForEachElement(
      power.size(), OuterStep{down.data(), across.data(), size_.width, false, power.data()});
  return power;
}

// A cosine is made of the waves (u, v) and (-u, v). The mean of their powers is the sum of the
// squares of the function's four transforms by a cosine or a sine along each axis.
std::vector<float> BlurOperator::PowerOfImage() const {
  const int64_t width = size_.width;
  const double scale = 1 / Sum(spread_.values);
  const auto wave = [](int64_t k, int64_t n, int64_t length, int phase) {
    return std::cos(M_PI *
                    (static_cast<double>(k * n) / static_cast<double>(length) - phase / 2.0));
  };
  std::vector<float> by_row(2 * width * spread_.height);  // [row][phase][u]
  backend_.threads().For(2 * width, [&](int64_t i, int) {
    for (int x = 0; x < spread_.width; ++x) {
      const double factor = scale * wave(i % width, x, width, static_cast<int>(i / width));
      for (int64_t y = 0; y < spread_.height; ++y) {
        by_row[2 * width * y + i] +=
            static_cast<float>(factor * spread_.values[y * spread_.width + x]);
      }
    }
  });
  std::vector<float> power(width * size_.height);
  backend_.threads().For(size_.height, [&](int64_t v, int) {
    for (int phase = 0; phase < 2; ++phase) {
      std::vector<float> sums(2 * width);
      for (int64_t y = 0; y < spread_.height; ++y) {
        const auto factor = static_cast<float>(wave(v, y, size_.height, phase));
        for (int64_t i = 0; i < 2 * width; ++i) sums[i] += factor * by_row[2 * width * y + i];
      }
      for (int64_t u = 0; u < width; ++u) {
        power[v * width + u] += sums[u] * sums[u] + sums[width + u] * sums[width + u];
      }
    }
  });
  return power;
}

const char* BlurOperator::description() const {
  return kind_ == Kind::kDirect      ? "a direct Gaussian"
         : kind_ == Kind::kRecursive ? "a recursive Gaussian"
                                     : "convolution by FFT";
}

}  // namespace piazzi::internal
