// The steps of tomography that go through FFTs. Projections are [view][column][row], and volumes
// [y][x][z]. All arrays are on the back end.
#pragma once

#include <algorithm>

#include "math/gridding.h"
#include "math/ramp_weights.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

// The first of 4, 5, 6 or 7 times a power of two from `minimum` on. FFTs are fastest there.
inline int EasyFourierLength(int minimum) {
  int power = 4;
  while (7 * power < minimum) power *= 2;
  return std::max<int>(4, static_cast<int>(DivideUp(minimum, power))) * power;
}

// The filter of FBP. Each row is weighed, continued to both sides, and convolved.
struct RampPass {
  int views = 0, rows = 0, columns = 0;
  int fade = 0;                 // Columns added on each side of the input.
  int before = 0, outputs = 0;  // Columns of the result: those before the input's first, and all.
  int length = 0;               // Of the transforms.
  const RampView* weights = nullptr;
  const float* profiles = nullptr;
  const float* continuation = nullptr;  // The part of the nearest column's value that each has.
  const float* response = nullptr;

  int64_t GpuBytesPerView() const { return 16 * DivideUp(rows, 2) * length; }
};

// See math/gridding.h. Pairs are along x and y.
struct GriddingPass {
  static constexpr int kMaxSlicesAtOnce = 16;

  int views = 0, columns = 0, length = 0, slices = 0;
  int size[2] = {}, cells[2] = {};
  float sharpness = 0;
  int slices_at_once = 1;
  const GriddingView* rays = nullptr;
  const float* response = nullptr;   // For each frequency from 0 on.
  const float* corrections[2] = {};  // Undo the window, for each voxel along a side.

  // A bound on the memory that a call takes.
  int64_t ScratchBytes(bool gpu, int at_once) const {
    const int64_t samples = int64_t{views} * length, grid = int64_t{cells[0]} * cells[1];
    const int64_t tables = 48 * int64_t{views} + 8 * int64_t{length + size[0] + size[1]};
    if (gpu)
      return 16 * DivideUp(at_once, 2) * (samples + grid) + 32 * samples + grid + tables +
             (1 << 16);
    const int64_t copies = int64_t{size[0]} * size[1] + int64_t{views} * columns;
    return tables + 4 * (samples + int64_t{cells[1] + 128} * (size[0] + 48) +
                         (slices > 1 ? at_once * copies : 0));
  }
};

class SpectralKernels : public Kernels {
 public:
  virtual void Filter(const RampPass& pass, const float* projections, float* filtered) = 0;
  virtual void Forward(const GriddingPass& pass, const float* volume, float* projections) = 0;
  virtual void Back(const GriddingPass& pass, const float* projections, float* volume) = 0;
};

SpectralKernels* MakeHostKernels(Backend&, SpectralKernels*);

}  // namespace piazzi::internal
