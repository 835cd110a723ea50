// The element-wise steps of deconvolution, for ImagingKernels.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "math/imaging_steps.h"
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

// Noise whose variance grows with the signal, as that of counted photons does.
struct ShotNoise {
  double gain = 0;                           // The variance's slope above the dark level.
  double dark_level = 0, dark_variance = 0;  // Below that level the variance is constant.

  PIAZZI_INLINE double Variance(double level) const {
    return dark_variance + gain * (level > dark_level ? level - dark_level : 0);
  }
};

// Sums the integral of (t - b) / variance(t) from b = scale observed to b + residual. That is
// Wedderburn's quasi-likelihood (1974), and for photon counts half of Poisson's deviance. If
// `weights` is set, it gets 1 / variance(b + residual), and 0 where nothing was observed.
struct ShotMisfitStep {
  ShotNoise noise;
  const float *observed, *residual;
  float scale;
  float* weights = nullptr;

  PIAZZI_INLINE double operator()(int64_t i) const {
    const bool seen = fabsf(observed[i]) <= FLT_MAX;
    const double b = seen ? scale * observed[i] : 0, model = b + residual[i];
    const double variance = noise.Variance(model), at_b = noise.Variance(b);
    if (weights != nullptr) weights[i] = seen ? static_cast<float>(1 / variance) : 0;
    const double dark = noise.dark_level, depth = b < dark ? dark - b : 0;
    const double reach = (model < dark ? model : dark) - b, start = b < dark ? 0 : dark - b;
    const double growth = variance / at_b - 1, logarithm = ::log1p(growth);
    return (reach * reach - start * start) / (2 * noise.dark_variance) +
           (at_b / noise.gain * (growth - logarithm) + depth * logarithm) / noise.gain;
  }
};

// Turns levels into the standard deviations of their noise.
struct LocalNoiseStep {
  ShotNoise noise;
  float* values;

  PIAZZI_INLINE void operator()(int64_t i) const {
    values[i] = sqrtf(static_cast<float>(noise.Variance(values[i])));
  }
};

// PenaltyStep, with each pixel's gradient in units of that pixel's noise.
struct LocalPenaltyStep {
  PenaltyStep even;
  const float* noise;

  PIAZZI_INLINE double operator()(int64_t i, const Neighbours& near) const {
    PenaltyStep local = even;
    local.penalty.strength /= noise[i] * (even.penalty.knee == 0 ? noise[i] : 1);
    local.penalty.knee *= noise[i];
    return local(i, near);
  }
};

}  // namespace piazzi::internal
