#pragma once

#include "piazzi/math/dual.h"

namespace piazzi::testing {

// Data: a time and a measurement.
struct DecaySample {
  static constexpr int kResiduals = 1, kData = 2;

  template <typename S, typename T>
  PIAZZI_HD void operator()(const S* data, const T* x, T* residual) const {
    residual[0] = x[0] * exp(-x[1] * data[0]) - data[1];
  }
};

}  // namespace piazzi::testing
