// Undoes a blur.
#pragma once

#include <atomic>
#include <functional>
#include <limits>

#include "piazzi/problems/deconvolution/blur.h"
#include "piazzi/solver/summary.h"

namespace piazzi::imaging {

enum class Method {
  // Minimises (|blur(x) - observed|^2 / 2 + weight penalty(grad x)) / noise^2. Pixels that are not
  // finite are left out of the first term, and so are filled in.
  kLeastSquares,
  // From x = max(observed, 0), repeats x *= blur(observed / blur(x)), with the second blur
  // mirrored. The ratio is 0 at pixels that are not finite or not positive, and those stay 0.
  kRichardsonLucy,
};

enum class Penalty {
  kTotalVariation,  // The sum of sqrt(|grad x|^2 + knee^2) - knee, which keeps edges sharp.
  kTikhonov,        // The sum of |grad x|^2 / 2.
};

struct DeconvolveOptions {
  Method method = Method::kLeastSquares;
  int max_iterations = 0;  // 0: 30, which Richardson-Lucy always uses up.

  // For Richardson-Lucy: RawTherapee's threshold T, in units of the square root of a pixel's
  // value. Differences below about T sqrt(value) are taken for noise, and are not sharpened.
  double damping = 0;

  // For least squares. The weight and the knee follow from the noise and the image's contrast.
  Penalty penalty = Penalty::kTotalVariation;
  double regularization = 1;  // Multiplies the weight.
  double noise = 0;           // Its standard deviation; 0: measured in the image.
  bool precondition = true;   // By the DCT; else by nothing.

  // As in Options. Richardson-Lucy calls back only at its start and its end.
  double time_limit_seconds = std::numeric_limits<double>::infinity();
  std::function<Action(const Iteration&)> callback;
  const std::atomic<bool>* interrupt = nullptr;
};

struct Deconvolution {
  Summary summary;  // Richardson-Lucy's costs are |blur(x) - observed|^2 / 2.
  // Pixels that were not finite or, in Richardson-Lucy, not positive.
  int64_t unusable_pixels = 0;
  double noise = 0, weight = 0, knee = 0;  // What least squares used.
};

// The two arrays must not overlap.
Result<Deconvolution> Deconvolve(const PointSpread& spread, const ImageSize& size,
                                 Span<const float> observed, Span<float> restored,
                                 const DeconvolveOptions& options = {},
                                 const Location& location = {}, Context context = Context());

// The sigma of the Gaussian that has blurred a photograph, by generalised cross-validation. It
// needs 16 x 16 pixels, and finds values from 0.3 to an eighth of the shorter side, or at most 32.
Result<double> EstimateSigma(const ImageSize& size, Span<const float> observed,
                             const Location& location = {}, Context context = Context());

}  // namespace piazzi::imaging
