// The choice of a device for the imaging calls.
#pragma once

#include "piazzi/base/context.h"

namespace piazzi::imaging {

// Where a call works, and where its arrays are.
//
// Arrays on the GPU are used in place. If the Context was given a stream, Blur and Dct only queue
// their work on it; otherwise they wait for the result.
struct Location {
  // kAuto: where the arrays are, unless the work is long enough to repay opening the GPU.
  Device device = Device::kAuto;
  bool arrays_on_gpu = false;
};

}  // namespace piazzi::imaging
