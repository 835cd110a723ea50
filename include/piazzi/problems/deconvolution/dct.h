// Discrete cosine transforms along one axis of an array. For N inputs x, output k is
//
//   type 1:  (x[0] + (-1)^k x[N-1]) / 2 + the sum over 0 < n < N-1 of x[n] cos(pi n k / (N-1))
//   type 2:  the sum of x[n] cos(pi (n + 1/2) k / N)
//   type 3:  x[0] / 2 + the sum over n > 0 of x[n] cos(pi n (k + 1/2) / N)
//   type 4:  the sum of x[n] cos(pi (n + 1/2) (k + 1/2) / N)
//
// which is DALI's definition, and half of SciPy's.
#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/base/span.h"
#include "piazzi/problems/deconvolution/location.h"

namespace piazzi::imaging {

// Which transform to take, and along which axis.
struct DctOptions {
  int type = 2;
  int axis = -1;           // Negative axes count from the last.
  int64_t outputs = 0;     // How many k to keep; 0 means N. Beyond N the formula goes on.
  bool normalize = false;  // Makes the transform orthonormal, as SciPy's norm="ortho" does.
  double lifter = 0;       // If L is not 0, output k is multiplied by 1 + L/2 sin(pi (k + 1) / L).
};

// One array of a batch. The last axis is contiguous, and input and output must not overlap.
template <typename T>
struct DctSample {
  std::vector<int64_t> shape;  // Of the input.
  Span<const T> input;
  Span<T> output;
  DctOptions options;
};

// The shape of the output.
Result<std::vector<int64_t>> DctShape(const std::vector<int64_t>& shape, const DctOptions& options);

// Transforms a batch, whose samples may differ in shape and options. If one is wrong, nothing is
// written.
Status Dct(const std::vector<DctSample<float>>& batch, const Location& location = {},
           Context context = Context());
Status Dct(const std::vector<DctSample<double>>& batch, const Location& location = {},
           Context context = Context());

// Transforms one array.
inline Status Dct(const std::vector<int64_t>& shape, Span<const float> input, Span<float> output,
                  const DctOptions& options = {}, const Location& location = {},
                  const Context& context = Context()) {
  return Dct(std::vector<DctSample<float>>{{shape, input, output, options}}, location, context);
}
inline Status Dct(const std::vector<int64_t>& shape, Span<const double> input, Span<double> output,
                  const DctOptions& options = {}, const Location& location = {},
                  const Context& context = Context()) {
  return Dct(std::vector<DctSample<double>>{{shape, input, output, options}}, location, context);
}

}  // namespace piazzi::imaging
