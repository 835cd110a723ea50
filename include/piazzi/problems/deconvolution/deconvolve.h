// Undoes a blur.
#pragma once

#include <atomic>
#include <functional>
#include <limits>

#include "piazzi/problems/deconvolution/blur.h"
#include "piazzi/solver/summary.h"

namespace piazzi::imaging {

// How the blur is undone.
enum class Method {
  // Minimises (|blur(x) - observed|^2 / 2 + weight penalty(grad x)) / noise^2. Where the noise
  // grows with the signal, each pixel counts by its own noise, and the first term becomes Poisson's
  // deviance. Pixels that are not finite are left out of it, and so are filled in.
  kLeastSquares,
  // From x = max(observed, 0), repeats x *= blur(observed / blur(x)), with the second blur
  // mirrored. The ratio is 0 at pixels that are not finite or not positive, and those stay 0.
  kRichardsonLucy,
};

// The regularisation of least squares.
enum class Penalty {
  kTotalVariation,  // The sum of sqrt(|grad x|^2 + knee^2) - knee, which keeps edges sharp.
  kTikhonov,        // The sum of |grad x|^2 / 2.
};

// The settings of Deconvolve.
struct DeconvolveOptions {
  Method method = Method::kLeastSquares;
  int max_iterations = 0;  // 0: 30, which Richardson-Lucy always uses up.
  // Otherwise a flat background under a point-spread function is taken off it, with its noise.
  bool keep_psf_background = false;

  // For Richardson-Lucy: RawTherapee's threshold T, in units of the square root of a pixel's
  // value. Differences below about T sqrt(value) are taken for noise, and are not sharpened.
  double damping = 0;

  // For least squares. The weight and the knee follow from the noise and the image's contrast.
  Penalty penalty = Penalty::kTotalVariation;
  double regularization = 1;  // Multiplies the weight.
  // Its standard deviation, at every pixel. 0: measured in the image, with its growth.
  double noise = 0;
  // Otherwise the result is never negative, unless the image is so by more than its noise.
  // Tikhonov's penalty with even noise is a linear filter, and has no bound in any case.
  bool allow_negative = false;
  bool precondition = true;  // By the DCT; else by nothing.

  // As in Options. Richardson-Lucy calls back only at its start and its end.
  double time_limit_seconds = std::numeric_limits<double>::infinity();
  std::function<Action(const Iteration&)> callback;
  const std::atomic<bool>* interrupt = nullptr;
};

// What Deconvolve reports beside the restored image.
struct Deconvolution {
  Summary summary;  // Richardson-Lucy's costs are |blur(x) - observed|^2 / 2.
  // Pixels that were not finite or, in Richardson-Lucy, not positive.
  int64_t unusable_pixels = 0;
  double noise = 0, weight = 0, knee = 0;  // What least squares used, at the image's mean value.
  double gain = 0;  // The rise of the noise's variance per unit of signal: 1 for photon counts.
  std::vector<float> psf;  // The point-spread function's values, without their background.
};

// Estimates the image that `spread` has blurred into `observed`. The two arrays must not overlap.
Result<Deconvolution> Deconvolve(const PointSpread& spread, const ImageSize& size,
                                 Span<const float> observed, Span<float> restored,
                                 const DeconvolveOptions& options = {},
                                 const Location& location = {}, Context context = Context());

// The sigma of the Gaussian that has blurred a photograph, by generalised cross-validation. It
// needs 16 x 16 pixels, and finds values from 0.3 to an eighth of the shorter side, or at most 32.
Result<double> EstimateSigma(const ImageSize& size, Span<const float> observed,
                             const Location& location = {}, Context context = Context());

}  // namespace piazzi::imaging
