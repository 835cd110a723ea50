// The helix kernels, for both back ends.
#pragma once

#include "kernels/imaging/helix_kernels.h"
#include "math/projector_weights.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// Linear interpolation among `count` entries, the outermost of which go on for ever.
struct Between {
  PIAZZI_INLINE Between(float place, int count) {
    const float within = Clamp(place, 0.0F, static_cast<float>(count - 1));
    low = static_cast<int>(within);
    high = low + 1 < count ? low + 1 : low;
    fraction = within - static_cast<float>(low);
  }
  PIAZZI_INLINE float Mix(float at_low, float at_high) const {
    return at_low + fraction * (at_high - at_low);
  }

  int low, high;
  float fraction;
};

PIAZZI_INLINE float SampleImage(const float* image, int rows, const Between& column,
                                const Between& row) {
  const float *left = image + int64_t{column.low} * rows,
              *right = image + int64_t{column.high} * rows;
  return column.Mix(row.Mix(left[row.low], left[row.high]),
                    row.Mix(right[row.low], right[row.high]));
}

// Adds one direction to a run of voxels above (x, y), from height z on.
template <int kRun>
PIAZZI_INLINE void AddDirection(const HelixPass& pass, int direction, float offset, float depth,
                                float z, const float* wedges, float (&totals)[kRun]) {
  constexpr float kTaper = 0.2F, kRim = 0.05F;  // Of the rows; and in rows.
  const float sine = offset * pass.inverse_radius, cosine = sqrtf(1 - sine * sine);
  const float lead = asinf(sine) / pass.turn, rows = static_cast<float>(pass.rows);
  const auto half_turn = static_cast<float>(pass.half_turn);
  float sums[kRun] = {}, weights[kRun] = {};
  for (int side = 0; side < 2; ++side) {
    const float sign = side == 0 ? 1.0F : -1.0F;
    const float zoom = pass.cone ? 1 / (cosine + sign * depth * pass.inverse_radius) : 1;
    const Between column(0.5F * static_cast<float>(pass.columns - 1) + sign * offset, pass.columns);
    // The whole turns in which the run's shadow may meet the rows.
    const int base = direction + side * pass.half_turn;
    const float start = static_cast<float>(base) + sign * lead;
    const float ends[] = {
        ((z - (rows - pass.middle_row) / zoom) / pass.rise - start) / (2 * half_turn),
        ((z + kRun * pass.step[2] + (pass.middle_row + 1) / zoom) / pass.rise - start) /
            (2 * half_turn)};
    const int turns = (pass.first_wedge + pass.wedges) / (2 * pass.half_turn) + 1;
    const int end = FloorWithin(fmaxf(ends[0], ends[1]) + 1, 0, turns);
    for (int k = FloorWithin(ceilf(fminf(ends[0], ends[1])), 0, turns); k < end; ++k) {
      const int wedge = base + 2 * k * pass.half_turn - pass.first_wedge;
      if (wedge < 0 || wedge >= pass.wedges) continue;
      const float* image = wedges + int64_t{wedge} * pass.columns * pass.rows;
      const float above = z - (start + 2 * half_turn * static_cast<float>(k)) * pass.rise;
      PIAZZI_UNROLL
      for (int r = 0; r < kRun; ++r) {
        const float row = pass.middle_row + (above + static_cast<float>(r) * pass.step[2]) * zoom;
        const float margin = (row < rows - 1 - row ? row : rows - 1 - row) + 0.5F + kRim;
        const float t = Saturate(margin / (kTaper * rows)), weight = t * t * (3 - 2 * t);
        sums[r] += weight * SampleImage(image, pass.rows, column, {row, pass.rows});
        weights[r] += weight;
      }
    }
  }
  PIAZZI_UNROLL
  for (int r = 0; r < kRun; ++r) totals[r] += sums[r] / (weights[r] + 1e-5F);
}

template <typename Loops>
class HelixLoops final : public HelixKernels {
 public:
  template <typename Where>
  explicit HelixLoops(Where& backend) : loops_(backend) {}

  void Rebin(const HelixPass& pass, const WedgeSource* sources, const float* projections,
             float* wedges) override {
    const int64_t pixels = int64_t{pass.columns} * pass.rows;
    const int64_t stride = int64_t{pass.scan_columns} * pass.scan_rows;
    const auto find = [=] PIAZZI_HD(int64_t i) {
      const WedgeSource source = sources[i % pixels];
      const int64_t wedge = pass.first_wedge + i / pixels;
      const double place = static_cast<double>(wedge) * pass.views_per_wedge - pass.first_view;
      const Between view(static_cast<float>(place + source.view), pass.views);
      const Between column(source.column, pass.scan_columns), row(source.row, pass.scan_rows);
      wedges[i] =
          source.weight *
          view.Mix(SampleImage(projections + view.low * stride, pass.scan_rows, column, row),
                   SampleImage(projections + view.high * stride, pass.scan_rows, column, row));
    };
    loops_.ForEach(pass.wedges * pixels, find, 16);
  }

  void Back(const HelixPass& pass, const float* directions, const float* wedges,
            float* volume) override {
    constexpr int kRun = 8;
    const int64_t runs = DivideUp(pass.size[2], kRun);
    const auto gather = [=] PIAZZI_HD(int64_t i) {
      const int64_t line = i / runs, row = line / pass.size[0];
      const auto first = static_cast<int>(i % runs * kRun);
      const float x = pass.first[0] + static_cast<float>(line % pass.size[0]) * pass.step[0];
      const float y = pass.first[1] + static_cast<float>(row) * pass.step[1];
      const float z = pass.first[2] + static_cast<float>(first) * pass.step[2];
      float totals[kRun] = {};
      for (int j = 0; j < pass.half_turn; ++j) {
        const float cosine = directions[int64_t{2} * j], sine = directions[2 * j + 1];
        AddDirection(pass, j, x * cosine + y * sine, y * cosine - x * sine, z, wedges, totals);
      }
      PIAZZI_UNROLL
      for (int r = 0; r < kRun; ++r) {
        if (first + r < pass.size[2]) volume[line * pass.size[2] + first + r] = totals[r];
      }
    };
    loops_.ForEach(runs * pass.size[0] * pass.size[1], gather, int64_t{100} * pass.half_turn);
  }

 private:
  Loops loops_;
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
