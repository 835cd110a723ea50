#pragma once

#include "piazzi/math/angle_axis.h"

// A rectified stereo pair sees a point at (left column, right column, row). A pose is an angle-axis
// rotation and a translation, from the world to the left camera.
struct Stereo {
  static constexpr int kResiduals = 3, kData = 3;

  double focal_length, baseline;

  template <typename S, typename T>
  PIAZZI_HD void operator()(const S* pixels, const T* pose, const T* point, T* residual) const {
    T p[3];
    piazzi::RotateByAngleAxis(pose, point, p);
    const T scale = focal_length / (p[2] + pose[5]);
    residual[0] = scale * (p[0] + pose[3]) - pixels[0];
    residual[1] = scale * (p[0] + pose[3] - baseline) - pixels[1];
    residual[2] = scale * (p[1] + pose[4]) - pixels[2];
  }
};
