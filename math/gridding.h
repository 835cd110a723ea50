// Parallel projection of a slice by the Fourier slice theorem and a non-uniform FFT.
//
// The centre of voxel (i, j), counted from the middle one, falls on column t + a i + b j of a view.
// That view's spectrum, over a period of `length` columns, is the slice's at (a, b) k / length,
// times a phase for t. The slice's spectrum is interpolated there from an oversampled grid, with
// the "exponential of a semicircle" for a window (Barnett, Magland and af Klinteberg, 2019).
#pragma once

#include <cmath>

#include "piazzi/base/macros.h"

namespace piazzi::internal {

inline constexpr int kGriddingTaps = 5;
// A sample at u reaches the cells from floor(u - kGriddingLead) on.
inline constexpr float kGriddingLead = 0.5F * kGriddingTaps - 1;

// At this distance, in cells.
PIAZZI_INLINE float GriddingWindow(float sharpness, float distance) {
  const float z = distance * (2.0F / kGriddingTaps), square = 1 - z * z;
  return square > 0 ? expf(sharpness * (sqrtf(square) - 1)) : 0;
}

struct GriddingView {
  double turns;     // Of the phase, from one frequency to the next.
  float rate[2];    // Cells of the grid along x and y, likewise.
  float gain;       // With 1 / length.
  int frequencies;  // From 0 on, that both the detector and the voxels can carry.
};

}  // namespace piazzi::internal
