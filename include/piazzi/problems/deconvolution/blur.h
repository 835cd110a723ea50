// Blur of FP32 images by a Gaussian or by any other point-spread function.
#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/base/span.h"
#include "piazzi/problems/deconvolution/location.h"

namespace piazzi::imaging {

// Images are arrays [plane][row][column]. Planes, such as colours, do not mix.
struct ImageSize {
  int width = 0, height = 0, planes = 1;

  // How many values an image of this size holds.
  int64_t count() const { return int64_t{width} * height * planes; }
};

// How the image goes on beyond its edges.
enum class Edge {
  kReplicate,  // a a | a b c
  kReflect,    // b a | a b c
};

// How a Gaussian blur is computed.
enum class GaussianMethod {
  kAuto,       // Direct up to sigma 32, and the same samples by FFT up to 200.
  kDirect,     // Samples of the Gaussian out to round(4 sigma) pixels. For sigma up to 32.
  kRecursive,  // Young and van Vliet's approximation. For sigma from 0.5 to 200.
};

// A blur, given by what it makes of a single point.
struct PointSpread {
  // Either a Gaussian, with its standard deviation in pixels,
  double sigma = 0;
  GaussianMethod method = GaussianMethod::kAuto;
  // or the image of a point, [row][column], which is scaled to a sum of 1 and applied by FFT. The
  // point is in row height / 2 and column width / 2, both rounded down.
  int width = 0, height = 0;
  std::vector<float> values;

  Edge edge = Edge::kReflect;
};

// Makes a Gaussian blur whose standard deviation is `sigma` pixels.
inline PointSpread Gaussian(double sigma, Edge edge = PointSpread().edge,
                            GaussianMethod method = GaussianMethod::kAuto) {
  return {sigma, method, 0, 0, {}, edge};
}

// Blurs an image. The two arrays must not overlap. Values that are not finite spread, with the FFT
// or the recursive filter over their whole plane.
Status Blur(const PointSpread& spread, const ImageSize& size, Span<const float> image,
            Span<float> blurred, const Location& location = {}, Context context = Context());
// Applies the exact transpose of Blur, on the same terms.
Status BlurTransposed(const PointSpread& spread, const ImageSize& size, Span<const float> image,
                      Span<float> blurred, const Location& location = {},
                      Context context = Context());

}  // namespace piazzi::imaging
