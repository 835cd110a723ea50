// Rotations that are stored as an axis whose length is the angle.
#pragma once

#include "piazzi/math/dual.h"

namespace piazzi {

// Rotates `point` by the angle |angle_axis| about that vector (Rodrigues' formula). Derivatives are
// exact at and near the zero rotation. `result` must not overlap the inputs.
template <typename T>
PIAZZI_INLINE void RotateByAngleAxis(const T* angle_axis, const T* point, T* result) {
  const T* w = angle_axis;
  const T square = w[0] * w[0] + w[1] * w[1] + w[2] * w[2];
  const T angle = sqrt(square);
  T sine, cosine;  // Of the half angle, which keeps 1 - cos(angle) free of cancellation.
  SinCos(0.5 * angle, &sine, &cosine);
  const auto tiny = square < 1e-8;
  const T ratio = Select(tiny, 0.5 - square * (1.0 / 48), sine / angle);
  const T a = 2.0 * ratio * Select(tiny, 1.0 - 0.125 * square, cosine);
  const T b = 2.0 * ratio * ratio;
  const T cross[3] = {w[1] * point[2] - w[2] * point[1], w[2] * point[0] - w[0] * point[2],
                      w[0] * point[1] - w[1] * point[0]};
  result[0] = point[0] + a * cross[0] + b * (w[1] * cross[2] - w[2] * cross[1]);
  result[1] = point[1] + a * cross[1] + b * (w[2] * cross[0] - w[0] * cross[2]);
  result[2] = point[2] + a * cross[2] + b * (w[0] * cross[1] - w[1] * cross[0]);
}

}  // namespace piazzi
