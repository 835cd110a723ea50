// The arithmetic that imaging methods apply to each element of their arrays. A step is called with
// an element's index, and what it returns, if anything, is summed.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "math/projector_weights.h"
#include "piazzi/math/loss.h"

namespace piazzi::internal {

struct Bounds {
  float lower = -INFINITY, upper = INFINITY;

  PIAZZI_INLINE float Apply(float x) const { return Clamp(x, lower, upper); }
};

// y += a d x.
struct AddProductStep {
  float a;
  const float *d, *x;
  float* y;
  PIAZZI_INLINE void operator()(int64_t i) const { y[i] += a * d[i] * x[i]; }
};

// y = d x.
struct ProductStep {
  const float *d, *x;
  float* y;
  PIAZZI_INLINE void operator()(int64_t i) const { y[i] = d[i] * x[i]; }
};

// The sum of w x^2.
struct WeightedSquareStep {
  const float *w, *x;
  PIAZZI_INLINE double operator()(int64_t i) const { return double{w[i]} * x[i] * x[i]; }
};

// Turns predicted projections into what SART or MLEM projects back. Rays that graze the volume, and
// would blow their residuals up, are left out. Sums the squared residuals.
struct CorrectionStep {
  const float *measured, *lengths;
  float* predicted;
  float min_length, min_prediction;
  bool multiplicative;

  PIAZZI_INLINE double operator()(int64_t i) const {
    const float prediction = predicted[i], residual = measured[i] - prediction;
    if (multiplicative) {
      const bool usable = lengths[i] > min_length && prediction > min_prediction;
      predicted[i] = usable ? (measured[i] > 0 ? measured[i] : 0) / prediction : 1;
    } else {
      predicted[i] = lengths[i] > min_length ? residual / lengths[i] : 0;
    }
    return double{residual} * residual;
  }
};

// How SART or MLEM applies the mean correction of the rays through a voxel.
struct UpdateRule {
  float relaxation = 1;
  float min_coverage = 0;
  bool multiplicative = false;
  Bounds bounds;
};

struct UpdateStep {
  UpdateRule rule;
  const float *corrections, *coverage;
  float* x;

  PIAZZI_INLINE void operator()(int64_t i) const {
    const bool seen = coverage[i] > rule.min_coverage;
    const float mean = corrections[i] / (seen ? coverage[i] : 1);
    const float next = rule.multiplicative ? x[i] * mean : x[i] + rule.relaxation * mean;
    x[i] = seen ? rule.bounds.Apply(next) : x[i];
  }
};

// Sums rho(w r^2) / 2. If `curvature` is set it gets w rho', and `slope` gets that times r.
struct MisfitStep {
  const float *predicted, *measured, *weights;
  Loss loss;
  float *curvature = nullptr, *slope = nullptr;

  PIAZZI_INLINE double operator()(int64_t i) const {
    const double residual = double{predicted[i]} - measured[i];
    Dual<double, 1> rho(weights[i] * residual * residual, 0);
    if (loss.kind != LossKind::kSquared) rho = loss(rho);
    if (curvature != nullptr) {
      curvature[i] = static_cast<float>(weights[i] * rho.partial[0]);
      slope[i] = static_cast<float>(curvature[i] * residual);
    }
    return rho.value / 2;
  }
};

// The variables, among the first `count`, that lie on a bound which descent would not leave.
struct ActiveSet {
  Bounds bounds;
  int64_t count;
  const float *x, *gradient;

  PIAZZI_INLINE bool Has(int64_t i) const {
    return (i < count) & (((x[i] <= bounds.lower) & (gradient[i] > 0)) |
                          ((x[i] >= bounds.upper) & (gradient[i] < 0)));
  }
};

// y = x, and 0 in the active set.
struct FreeStep {
  ActiveSet active;
  const float* x;
  float* y;

  PIAZZI_INLINE void operator()(int64_t i) const {
    const float value = x[i];
    y[i] = active.Has(i) ? 0 : value;
  }
};

// The same over factor diagonal, or over the root of that.
struct JacobiStep {
  FreeStep free;
  const float* diagonal;
  float factor;
  bool root;

  PIAZZI_INLINE void operator()(int64_t i) const {
    const float kept = (free.active.Has(i) | !(diagonal[i] > 0)) ? 0.0F : 1.0F;
    const float inverse = kept / (factor * diagonal[i] + FLT_MIN);
    free.y[i] = (root ? sqrtf(inverse) : inverse) * free.x[i];
  }
};

// candidate = x - step, with the first `count` within the bounds. Then step = candidate - x.
struct ProjectStep {
  Bounds bounds;
  int64_t count;
  const float* x;
  float *step, *candidate;

  PIAZZI_INLINE void operator()(int64_t i) const {
    const float from = x[i], wanted = from - step[i];
    const float to = i < count ? bounds.Apply(wanted) : wanted;
    candidate[i] = to;
    step[i] = to - from;
  }
};

// y = x, within the bounds.
struct ClampStep {
  Bounds bounds;
  const float* x;
  float* y;
  PIAZZI_INLINE void operator()(int64_t i) const { y[i] = bounds.Apply(x[i]); }
};

// The steps below see a three-dimensional array, and also get these distances to an element's
// neighbours along each axis. Where there is none the distance is 0, and so is every difference.
struct Neighbours {
  int64_t behind[3], ahead[3];

  PIAZZI_INLINE float Behind(int axis, const float* x, int64_t i) const {
    return x[i - behind[axis]] * (behind[axis] != 0 ? 1.0F : 0.0F);
  }
  // A central difference, or a one-sided one at an end.
  PIAZZI_INLINE float Slope(int axis, const float* x, int64_t i) const {
    return (x[i + ahead[axis]] - x[i - behind[axis]]) *
           (ahead[axis] != 0 && behind[axis] != 0 ? 0.5F : 1.0F);
  }
};

struct Shape {
  int size[3] = {};  // The last axis is contiguous.

  PIAZZI_INLINE int64_t count() const { return int64_t{size[0]} * size[1] * size[2]; }
  PIAZZI_INLINE int64_t Index(int a, int b, int c) const {
    return (int64_t{a} * size[1] + b) * size[2] + c;
  }
  PIAZZI_INLINE Neighbours Around(int a, int b, int c) const {
    const int64_t line = size[2], plane = line * size[1];
    return {{a > 0 ? plane : 0, b > 0 ? line : 0, c > 0 ? 1 : 0},
            {a + 1 < size[0] ? plane : 0, b + 1 < size[1] ? line : 0, c + 1 < size[2] ? 1 : 0}};
  }
};

// Zeroes what lies outside a cylinder along the last axis. On the first two, element k is
// first + k step from the cylinder's axis, in radii.
struct SupportStep {
  Shape shape;
  float first[2], step[2];
  float* x;

  PIAZZI_INLINE void operator()(int64_t i) const {
    const int64_t line = i / shape.size[2], plane = line / shape.size[1];
    const float a = first[0] + static_cast<float>(plane) * step[0];
    const float b = first[1] + static_cast<float>(line - plane * shape.size[1]) * step[1];
    if (a * a + b * b > 1) x[i] = 0;
  }
};

// Divides the cosine coefficients of each slice of a volume [y][x][z] by about the eigenvalues of
// data A' A + smoothness grad' grad + damping.
struct RampInverseStep {
  Shape shape;
  const float *along_y = nullptr, *along_x = nullptr;  // The Laplacian's eigenvalues.
  float across_slices = 0;                             // Their mean along z.
  float min_frequency = 0, data = 0, smoothness = 0, damping = 0;
  float* values = nullptr;

  PIAZZI_INLINE float Ramp(float laplacian) const { return 1 / (sqrtf(laplacian) + min_frequency); }

  PIAZZI_INLINE void operator()(int64_t i) const {
    const auto line = static_cast<int>(i / shape.size[2]);
    const float laplacian = along_y[line / shape.size[1]] + along_x[line % shape.size[1]];
    values[i] /= data * Ramp(laplacian) + smoothness * (laplacian + across_slices) + damping;
  }
};

// A penalty on s, the squared gradient at each element: strength (sqrt(s + knee^2) - knee), a
// smoothed total variation, or with no knee Tikhonov's strength s / 2.
struct GradientPenalty {
  float strength = 0, knee = 0;
  float axis_weight[3] = {1, 1, 1};  // Of the squared differences.

  PIAZZI_INLINE float Square(const float* x, int64_t i, const Neighbours& near) const {
    float square = 0;
    PIAZZI_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const float difference = x[i + near.ahead[axis]] - x[i];
      square += axis_weight[axis] * difference * difference;
    }
    return square;
  }
};

// Sums the penalty. If `diffusivity` is set, it gets twice the derivative with respect to s.
struct PenaltyStep {
  GradientPenalty penalty;
  const float* x;
  float* diffusivity = nullptr;

  PIAZZI_INLINE double operator()(int64_t i, const Neighbours& near) const {
    const float square = penalty.Square(x, i, near);
    const bool smooth = penalty.knee == 0;
    const float length = smooth ? 1 : sqrtf(square + penalty.knee * penalty.knee);
    if (diffusivity != nullptr) diffusivity[i] = penalty.strength / length;
    return penalty.strength * square / (smooth ? 2 : length + penalty.knee);
  }
};

// y += the penalty's Gauss-Newton matrix times x. At the linearisation point that is its gradient.
struct DiffusionStep {
  GradientPenalty penalty;
  const float *diffusivity, *x;
  float* y;

  PIAZZI_INLINE void operator()(int64_t i, const Neighbours& near) const {
    float sum = 0;
    PIAZZI_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t before = i - near.behind[axis];
      sum += penalty.axis_weight[axis] * (diffusivity[i] * (x[i] - x[i + near.ahead[axis]]) +
                                          diffusivity[before] * (x[i] - x[before]));
    }
    y[i] += sum;
  }
};

// Sums x' times that product.
struct RoughnessStep {
  GradientPenalty penalty;
  const float *diffusivity, *x;

  PIAZZI_INLINE double operator()(int64_t i, const Neighbours& near) const {
    return diffusivity[i] * penalty.Square(x, i, near);
  }
};

// y += that matrix's diagonal.
struct DiffusionDiagonalStep {
  GradientPenalty penalty;
  const float* diffusivity;
  float* y;

  PIAZZI_INLINE void operator()(int64_t i, const Neighbours& near) const {
    float sum = 0;
    PIAZZI_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      sum += penalty.axis_weight[axis] * (diffusivity[i] * (near.ahead[axis] != 0 ? 1.0F : 0.0F) +
                                          near.Behind(axis, diffusivity, i));
    }
    y[i] += sum;
  }
};

}  // namespace piazzi::internal
