// What can be read off a blurred image about its noise and its blur.
#pragma once

#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/deconvolution/blur.h"

namespace piazzi::internal {

// Of the finite pixels. All are 0 if there is none.
struct ImageStatistics {
  double mean = 0, largest = 0;  // The second is in magnitude.
  double contrast = 0;           // The standard deviation about each plane's own mean.
  double noise = 0;              // The standard deviation of white noise.
};

// The images are on the back end. The scratch has room for one.
ImageStatistics MeasureImage(Backend& backend, const imaging::ImageSize& size, const float* image,
                             float* scratch);
Result<double> CrossValidateSigma(Backend& backend, const imaging::ImageSize& size,
                                  const float* image);

// The eigenvalue of minus the second difference, with reflected ends, for the cosine of index k.
double LaplacianEigenvalue(int k, int length);

}  // namespace piazzi::internal
