// What filtered back-projection multiplies a view's pixels by, before it filters along the rows.
#pragma once

#include <cmath>

#include "piazzi/base/macros.h"

namespace piazzi::internal {

// The cosine between a pixel's ray and the line from the source to the axis.
struct RayCosines {
  float first[3], per_column[3], per_row[3];  // Of the ray.
  float inward[2];                            // A unit vector.

  PIAZZI_INLINE float At(int column, int row) const {
    float ray[3];
    PIAZZI_UNROLL
    for (int k = 0; k < 3; ++k) {
      ray[k] = first[k] + static_cast<float>(column) * per_column[k] +
               static_cast<float>(row) * per_row[k];
    }
    return fabsf(inward[0] * ray[0] + inward[1] * ray[1]) /
           sqrtf(ray[0] * ray[0] + ray[1] * ray[1] + ray[2] * ray[2]);
  }
};

struct RampView {
  RayCosines cosines;
  float scale;
  int profile;  // Which line of weights its columns have.
};

}  // namespace piazzi::internal
