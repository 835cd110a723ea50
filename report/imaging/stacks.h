// Turns FP32 samples into the 8-bit pictures of a Stack.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "piazzi/base/span.h"
#include "report/page.h"

namespace piazzi::report {

// The values that become black and white.
struct Window {
  float low = 0, high = 1;

  // Leaves out the few most extreme values, and those that are not finite.
  static Window Of(Span<const float> values);
  std::string Describe() const;
};

// A picture within an array.
struct Plane {
  const float* first = nullptr;
  int width = 0, height = 0, channels = 1;
  int64_t column_step = 1, row_step = 0, channel_step = 0;
};

// Averages squares of `bin` samples. It sets the stack's size, which all its planes must share.
void AddPicture(const Plane& plane, int bin, const Window& window, Stack& stack);

}  // namespace piazzi::report
