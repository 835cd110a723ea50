// Plain FP64 statements of the blurs and of Richardson-Lucy, which share no code with the library.
#pragma once

#include <vector>

#include "piazzi/problems/deconvolution/blur.h"

namespace piazzi::testing {

using Pixels = std::vector<double>;

// Uniform in [least, least + 1).
std::vector<float> RandomPixels(int64_t count, unsigned seed, float least = 0);
// Not symmetric in any way.
imaging::PointSpread RandomSpread(int width, int height, imaging::Edge edge);

Pixels PlainBlur(const imaging::PointSpread& spread, const imaging::ImageSize& size, Pixels image);
Pixels PlainRichardsonLucy(const imaging::PointSpread& spread, const imaging::ImageSize& size,
                           const std::vector<float>& observed, int iterations, double damping);

// Infinite if any value is NaN.
double LargestDifference(const std::vector<float>& values, const Pixels& expected);

}  // namespace piazzi::testing
