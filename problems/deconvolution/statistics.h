// What can be read off a blurred image about its contrast and its blur.
#pragma once

#include <vector>

#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/deconvolution/blur.h"

namespace piazzi::internal {

// Of the finite pixels. All are 0 if there is none.
struct ImageStatistics {
  double mean = 0, largest = 0;  // The second is in magnitude.
  // The standard deviation about each plane's own mean, in the planes that are not constant.
  double contrast = 0;
};

// The images are on the back end. The scratch has room for one.
ImageStatistics MeasureImage(Backend& backend, const imaging::ImageSize& size, const float* image,
                             float* scratch);
Result<double> CrossValidateSigma(Backend& backend, const imaging::ImageSize& size,
                                  const float* image);
// The weight of |grad x|^2 / 2 that halves the response at the frequency where the image's spectrum
// sinks into its noise, as Wiener's filter does. `blur_power` is that of BlurOperator, and the
// variance is the mean over the image.
double WienerWeight(Backend& backend, const imaging::ImageSize& size, const float* image,
                    const float* blur_power, double mean, double variance);

// The eigenvalue of minus the second difference, with reflected ends, for the cosine of index k.
double LaplacianEigenvalue(int k, int length);
// All of them, times a weight.
std::vector<float> LaplacianSpectrum(int length, float weight = 1);

}  // namespace piazzi::internal
