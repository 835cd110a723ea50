// The element-wise steps of deconvolution, for ImagingKernels.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "piazzi/base/macros.h"

namespace piazzi::internal {

// cleaned = scale observed where that is finite and above `floor`, and elsewhere `fill`, which are
// counted.
struct CleanStep {
  const float* observed;
  float* cleaned;
  float scale = 1, floor = -INFINITY, fill = 0;

  PIAZZI_INLINE double operator()(int64_t i) const {
    const bool usable = (observed[i] > floor) & (observed[i] <= FLT_MAX);
    const float scaled = scale * observed[i];
    cleaned[i] = usable ? scaled : fill;
    return usable ? 0.0F : 1.0F;
  }
};

// values -= scale observed where that is finite, and elsewhere values = 0.
struct ResidualStep {
  const float* observed;
  float* values;
  float scale = 1;

  PIAZZI_INLINE void operator()(int64_t i) const {
    const float difference = values[i] - scale * observed[i];
    values[i] = fabsf(observed[i]) <= FLT_MAX ? difference : 0;
  }
};

// Sums x - centre, or its square, where x is finite.
struct MomentStep {
  const float* x;
  double centre = 0;
  bool squared = false;

  PIAZZI_INLINE double operator()(int64_t i) const {
    const double offset = x[i] - centre, moment = offset * (squared ? offset : 1);
    return fabsf(x[i]) <= FLT_MAX ? moment : 0;
  }
};

// Makes a plane from a factor, or a term, for each row and for each column.
struct OuterStep {
  const float *down, *across;
  int width;
  bool adds;
  float* plane;

  PIAZZI_INLINE void operator()(int64_t i) const {
    const float a = down[i / width], b = across[i % width];
    plane[i] = adds ? a + b : a * b;
  }
};

// Divides cosine coefficients by the eigenvalues of blur' blur + diffusivity grad' grad + damping.
struct SpectralInverseStep {
  const float *blur_power, *laplacian;
  float diffusivity, damping;
  float* values;

  PIAZZI_INLINE void operator()(int64_t i) const {
    values[i] /= blur_power[i] + diffusivity * laplacian[i] + damping;
  }
};

}  // namespace piazzi::internal
