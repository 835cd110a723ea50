// A tilted detector sees a projective warp of the image on an aligned one. The prediction is
// warped, by cubic interpolation, and never the data.
#pragma once

#include "math/projector_weights.h"

namespace piazzi::internal {

// Acts on (column, row), which are whole at pixel centres.
struct Homography {
  float matrix[3][3];

  PIAZZI_INLINE void Apply(float column, float row, float (&mapped)[2]) const {
    float point[3];
    PIAZZI_UNROLL
    for (int i = 0; i < 3; ++i) {
      point[i] = MultiplyAdd(matrix[i][0], column, MultiplyAdd(matrix[i][1], row, matrix[i][2]));
    }
    mapped[0] = point[0] / point[2];
    mapped[1] = point[1] / point[2];
  }
};

struct DetectorWarp {
  Homography to_aligned, to_tilted;
  int slot;  // The tilted image's place in the array of projections.
};

// Images are [column][row]. The aligned one is so large that every tap falls inside it.
struct WarpShape {
  int columns = 0, rows = 0, aligned_columns = 0, aligned_rows = 0;

  PIAZZI_INLINE int64_t pixels() const { return int64_t{columns} * rows; }
  PIAZZI_INLINE int64_t aligned_pixels() const { return int64_t{aligned_columns} * aligned_rows; }
};

// Catmull-Rom weights of the 4 x 4 aligned pixels about a tilted one.
struct WarpTaps {
  int first[2];
  float weight[2][4];

  PIAZZI_INLINE WarpTaps(const DetectorWarp& warp, int column, int row) {
    float point[2];
    warp.to_aligned.Apply(static_cast<float>(column), static_cast<float>(row), point);
    PIAZZI_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const float whole = floorf(point[axis]), t = point[axis] - whole, s = 1 - t;
      first[axis] = static_cast<int>(whole) - 1;
      weight[axis][0] = -0.5F * t * s * s;
      weight[axis][1] = 1 + t * t * (1.5F * t - 2.5F);
      weight[axis][2] = 1 + s * s * (1.5F * s - 2.5F);
      weight[axis][3] = -0.5F * s * t * t;
    }
  }

  PIAZZI_INLINE int64_t Offset(const WarpShape& shape, int column_tap) const {
    return int64_t{first[0] + column_tap} * shape.aligned_rows + first[1];
  }
  PIAZZI_INLINE float WeightOf(int axis, int index) const {
    const int tap = index - first[axis];
    float found = 0;
    PIAZZI_UNROLL
    for (int t = 0; t < 4; ++t) found = tap == t ? weight[axis][t] : found;
    return found;
  }
};

PIAZZI_INLINE float WarpPixel(const WarpShape& shape, const DetectorWarp& warp, int column, int row,
                              const float* aligned) {
  const WarpTaps taps(warp, column, row);
  float sum = 0;
  PIAZZI_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float* pixels = aligned + taps.Offset(shape, i);
    PIAZZI_UNROLL
    for (int k = 0; k < 4; ++k) sum += taps.weight[0][i] * taps.weight[1][k] * pixels[k];
  }
  return sum;
}

// The transpose as a gather, for one aligned pixel.
PIAZZI_INLINE float UnwarpPixel(const WarpShape& shape, const DetectorWarp& warp, int column,
                                int row, const float* tilted) {
  float minimum[2] = {INFINITY, INFINITY}, maximum[2] = {-INFINITY, -INFINITY};
  PIAZZI_UNROLL
  for (int corner = 0; corner < 4; ++corner) {
    float point[2];
    warp.to_tilted.Apply(static_cast<float>(column + (corner % 2 == 0 ? -2 : 2)),
                         static_cast<float>(row + (corner < 2 ? -2 : 2)), point);
    PIAZZI_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      minimum[axis] = fminf(minimum[axis], point[axis]);
      maximum[axis] = fmaxf(maximum[axis], point[axis]);
    }
  }
  // The weights vanish to second order at the edge of the square, so rounding there is harmless.
  const int end_column = FloorWithin(maximum[0] + 1, 0, shape.columns);
  const int end_row = FloorWithin(maximum[1] + 1, 0, shape.rows);
  float sum = 0;
  for (int n = FloorWithin(minimum[0] + 1, 0, shape.columns); n < end_column; ++n) {
    for (int m = FloorWithin(minimum[1] + 1, 0, shape.rows); m < end_row; ++m) {
      const WarpTaps taps(warp, n, m);
      sum += taps.WeightOf(0, column) * taps.WeightOf(1, row) * tilted[int64_t{n} * shape.rows + m];
    }
  }
  return sum;
}

}  // namespace piazzi::internal
