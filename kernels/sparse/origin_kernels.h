// What it takes to notice that a scene lies far from its origin, and to move that.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/array.h"

namespace piazzi::internal {

// Points, if `size` is 3. Otherwise cameras, which begin with the angle-axis rotation and the
// translation from the world to their frame.
struct OriginShift {
  int size = 0;
  int64_t count = 0;
  double origin[3] = {};
};

class OriginKernels : public Kernels {
 public:
  // Row k of `sampled` is row k * count / samples of `rows`.
  virtual void Sample(int64_t count, int size, const double* rows, int64_t samples,
                      double* sampled) = 0;
  // Expresses the blocks about the new origin.
  virtual void ToLocal(const OriginShift& shift, const double* world, double* local) = 0;
  // The reverse, for the blocks that are no longer at their `start`. The others are not written.
  virtual void ToWorld(const OriginShift& shift, const double* start, const double* local,
                       double* world) = 0;
};

OriginKernels* MakeHostKernels(Backend&, OriginKernels*);

// At most `most` evenly spaced rows of an array that has a back end, in host memory.
inline std::vector<double> SampleRows(const ArrayView<const double>& rows, int size, int64_t most) {
  const int64_t count = rows.size() / size, samples = std::min(count, most);
  Array<double> sampled(*rows.backend(), samples * size);
  if (samples > 0) {
    rows.backend()->kernels<OriginKernels>().Sample(count, size, rows.data(), samples,
                                                    sampled.data());
  }
  return sampled.ToVector();
}

}  // namespace piazzi::internal
