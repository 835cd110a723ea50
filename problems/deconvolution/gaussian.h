// The coefficients of the two Gaussian filters, and what they do to a cosine.
#pragma once

#include <vector>

#include "math/recursive_gaussian.h"

namespace piazzi::internal {

inline constexpr double kMaxDirectSigma = GaussianTaps::kLargestRadius / 4.0;
// Beyond these the fitted formulas of Young and van Vliet no longer give a Gaussian. The second
// also bounds the canvas of the FFT.
inline constexpr double kMinRecursiveSigma = 0.5, kMaxSigma = 200;

// Out to 4 sigma on both sides, with a sum of 1.
std::vector<double> SampleGaussian(double sigma);
GaussianTaps MakeGaussianTaps(const std::vector<double>& samples);
RecursiveGaussian MakeRecursiveGaussian(double sigma, int length);

// The factor on a cosine of this many radians a pixel.
double Response(const std::vector<double>& samples, double frequency);
double Response(const RecursiveGaussian& filter, double frequency);

}  // namespace piazzi::internal
