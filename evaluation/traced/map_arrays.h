#pragma once

#include <cstdint>

#include "piazzi/base/macros.h"

namespace piazzi::internal {

// The arrays of a function that is applied to `count` items. Item i reads row indices[k][i] of
// input k, or row i if those are null, and writes row i of each output.
struct MapArrays {
  static constexpr int kMaxArrays = 48;

  int64_t count = 0;
  const double* inputs[kMaxArrays] = {};
  const int32_t* indices[kMaxArrays] = {};
  double* outputs[kMaxArrays] = {};

  PIAZZI_INLINE const double* Row(int input, int64_t item, int width) const {
    return inputs[input] + (indices[input] != nullptr ? indices[input][item] : item) * width;
  }
};

}  // namespace piazzi::internal
