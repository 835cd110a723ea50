// Cameras that the library does not know, written as a user would write them. They can reach the
// BAL camera's costs, so they show what other block sizes cost on the same scenes.
#pragma once

#include "piazzi/problems/bundle_adjustment/bal_camera.h"

namespace benchmarks {

// One block of 10 values: the BAL camera, and the pixels' aspect less 1.
struct WideCamera {
  static constexpr int kResiduals = 2, kData = 2;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* pixel, const T* camera, const T* point,
                                T* residual) const {
    piazzi::BalReprojection{}(pixel, camera, point, residual);
    residual[1] += camera[9] * (residual[1] + pixel[1]);
  }
};

// Two blocks: a pose of 6 values, and a lens of 3.
struct SplitCamera {
  static constexpr int kResiduals = 2, kData = 2;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* pixel, const T* pose, const T* lens, const T* point,
                                T* residual) const {
    const T camera[] = {pose[0], pose[1], pose[2], pose[3], pose[4],
                        pose[5], lens[0], lens[1], lens[2]};
    piazzi::BalReprojection{}(pixel, camera, point, residual);
  }
};

}  // namespace benchmarks
