// The entries of the tomographic projection matrix: slab-wise, separable and distance-driven (after
// De Man and Basu, 2004).
//
// The volume is a row of slabs across the rays. A slab is a row of cells, and a cell is a stack of
// voxels along z, to which the detector's columns are parallel. In slab j, column n covers the
// cells [left, right], and its row m covers the heights [Edge(m), Edge(m + 1)]. The entry for voxel
// k of cell i is
//
//   Length(m) Overlap(left, right, i) Overlap(Edge(m), Edge(m + 1), k) / ((right - left) pitch).
//
// Both directions take every edge from its integer indices through the same multiply-add, so they
// see the same matrix however the edges round. Coordinates count voxels from the volume's corner.
#pragma once

#include <cmath>
#include <cstdint>

#include "piazzi/base/macros.h"

namespace piazzi::internal {

// Fused wherever the processor can, so that the compiler has no choice to make.
PIAZZI_INLINE float MultiplyAdd(float a, float b, float c) {
#if defined(__CUDA_ARCH__) || defined(__FP_FAST_FMAF)
  return fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

template <typename T>
PIAZZI_INLINE T Clamp(T x, T minimum, T maximum) {
  const T raised = x > minimum ? x : minimum;
  return raised < maximum ? raised : maximum;
}

PIAZZI_INLINE float Saturate(float x) {
#ifdef __CUDA_ARCH__
  return __saturatef(x);
#else
  return Clamp(x, 0.0F, 1.0F);
#endif
}

// The length that [low, high] shares with [cell, cell + 1].
PIAZZI_INLINE float Overlap(float low, float high, float cell) {
  return Saturate(high - cell) - Saturate(low - cell);
}

// The floor of x, kept within [minimum, maximum].
PIAZZI_INLINE int FloorWithin(float x, int minimum, int maximum) {
  return static_cast<int>(
      floorf(Clamp(x, static_cast<float>(minimum), static_cast<float>(maximum))));
}

// An inverse map only proposes pixels. It starts this many early, which covers its rounding.
inline constexpr float kSearchMargin = 1.0F / 128;

// The most unit cells that an interval of this width touches, margins included.
PIAZZI_INLINE int TapsFor(float width) { return static_cast<int>(width + 2 * kSearchMargin) + 2; }

// For |x| <= 1, by its continued fraction. T is float, or a vector of them.
template <typename T>
PIAZZI_INLINE T ArcTangent(T x) {
  constexpr int kTerms = 9;
  T over = T{} + (2 * kTerms + 1), under = T{} + 1;
  PIAZZI_UNROLL
  for (int k = kTerms; k > 0; --k) {
    const T next = static_cast<float>(2 * k - 1) * over + static_cast<float>(k * k) * x * x * under;
    under = over;
    over = next;
  }
  return x * under / over;
}

enum class BackWeights {
  kTranspose,  // The entries above.
  // The mean of the pixels in a voxel's shadow, times the square of its magnification over the
  // detector's: what filtered back-projection needs.
  kFiltered,
};

// What a set of views has in common: the detector, and the part of the volume that is in memory,
// cut into slabs along one axis. Projections are [view][column][row].
struct SlabPass {
  int columns = 0, rows = 0;
  int height = 0;                    // Voxels in a cell; they are contiguous.
  int first_slab = 0, end_slab = 0;  // Indices are those of the whole volume.
  int first_cell = 0, end_cell = 0;
  int64_t slab_stride = 0, cell_stride = 0;
  bool diverges_across = false, diverges_up = false;  // Fans have the first, and cones both.
  bool planar = false;                                // Row m sees slice m, and nothing else.
  float tallest = 0;                                  // The largest pitch.
  int padding = 0;  // At least the taps of any footprint, in either direction, and at least 4.
  BackWeights weights = BackWeights::kTranspose;
  bool accumulate = false;  // Add to the output.

  PIAZZI_INLINE int64_t Offset(int slab, int cell) const {
    return (slab - first_slab) * slab_stride + (cell - first_cell) * cell_stride;
  }
  // A fan's matrix holds the magnification once, and a cone's twice.
  PIAZZI_INLINE bool squares_width() const {
    return weights == BackWeights::kFiltered && diverges_across && !diverges_up;
  }
  // Back-projection first copies each column between two runs of `padding` zeros.
  PIAZZI_INLINE int staged_rows() const { return rows + 2 * padding; }
};

// One view, in coordinates (across the cells, along the slabs, z). Its columns are numbered in the
// order of the cells, which `reversed` says is not the detector's.
struct SlabView {
  double source[3];  // Of a parallel beam, the direction of its rays.
  double corner[3];  // Where edge 0 of the columns meets edge 0 of the rows.
  double column_step[2], row_step;
  double voxel[3];                     // In the user's unit of length.
  float numerator[3], denominator[3];  // Of ColumnAt(): the factors of cell, slab and 1.
  int slot;                            // Its place in the array of projections.
  bool reversed;
  // Of a curved detector: the angle between columns, and half their number. The first two
  // coordinates of its `corner` are then those of its middle.
  float arc, middle;

  // The column coordinate at which a cell begins, less the margin.
  PIAZZI_INLINE float ColumnAt(float cell, float slab) const {
    const float flat = (numerator[0] * cell + numerator[1] * slab + numerator[2]) /
                       (denominator[0] * cell + denominator[1] * slab + denominator[2]);
    return arc == 0 ? flat : middle + ArcTangent(Clamp(flat * arc, -1.0F, 1.0F)) / arc;
  }
  PIAZZI_INLINE int64_t PixelOffset(const SlabPass& pass, int column) const {
    return (int64_t{slot} * pass.columns + (reversed ? pass.columns - 1 - column : column)) *
           pass.rows;
  }
};

// A coordinate that is linear in the slab's index.
struct SlabLine {
  float start, slope;
  PIAZZI_INLINE float At(float slab) const { return MultiplyAdd(slab, slope, start); }
};

// The shadow of a detector column on the mid-plane of a slab.
struct Footprint {
  float left, right, base, pitch;

  PIAZZI_INLINE float Edge(float row) const { return MultiplyAdd(row, pitch, base); }
  PIAZZI_INLINE float Gain(bool squares_width = false) const {
    const float width = right - left, area = width * pitch * (squares_width ? width : 1.0F);
#ifdef __CUDA_ARCH__
    return __fdividef(1, area);
#else
    return 1 / area;
#endif
  }
};

// The rays of one detector column.
struct alignas(16) ColumnRays {
  SlabLine left, right, base, pitch;
  float flat_square, rise, rise_step;  // The parts of Length().
  float filtered_weight;
  int first_slab, end_slab;  // No other slab of the pass is hit.

  PIAZZI_INLINE Footprint At(int slab) const {
    const auto j = static_cast<float>(slab);
    return {left.At(j), right.At(j), base.At(j), pitch.At(j)};
  }
  // Of a row's ray within one slab.
  PIAZZI_INLINE float Length(int row) const {
    const float up = MultiplyAdd(static_cast<float>(row), rise_step, rise);
    return sqrtf(MultiplyAdd(up, up, flat_square));
  }
  PIAZZI_INLINE float PixelWeight(BackWeights weights, int row) const {
    return weights == BackWeights::kTranspose ? Length(row) : filtered_weight;
  }
};

// The horizontal part of the ray that ends at a column coordinate.
struct FlatRay {
  double across, along;  // Where it ends.
  double run;            // Its extent along the slabs.
  double slope;

  PIAZZI_INLINE FlatRay(const SlabPass& pass, const SlabView& view, double column)
      : across(EndOf(view, column, 0)),
        along(EndOf(view, column, 1)),
        run(pass.diverges_across ? along - view.source[1] : view.source[1]),
        slope((pass.diverges_across ? across - view.source[0] : view.source[0]) / run) {}

  static PIAZZI_INLINE double EndOf(const SlabView& view, double column, int axis) {
    if (view.arc == 0) return view.corner[axis] + column * view.column_step[axis];
    const double angle = (column - view.middle) * view.arc;
    return view.source[axis] + ::cos(angle) * (view.corner[axis] - view.source[axis]) +
           ::sin(angle) / view.arc * view.column_step[axis];
  }
  PIAZZI_INLINE double AcrossAt(double y) const { return across + (y - along) * slope; }
  // The line that is `at_end` where the ray ends, and changes by `change` from slab to slab.
  PIAZZI_INLINE SlabLine Line(double at_end, double change) const {
    return {static_cast<float>(at_end + (0.5 - along) * change), static_cast<float>(change)};
  }
  PIAZZI_INLINE SlabLine Line() const { return Line(across, slope); }
  PIAZZI_INLINE double FlatSquare(const SlabView& view) const {
    return slope * slope * view.voxel[0] * view.voxel[0] + view.voxel[1] * view.voxel[1];
  }
};

// Narrows [first, end) to the slabs where `sign` (line - bound) may be positive.
PIAZZI_INLINE void ClipSlabs(SlabLine line, int bound, float sign, int& first, int& end) {
  const float start = sign * (line.start - static_cast<float>(bound)) + 1;
  const float slope = sign * line.slope;
  if (slope > 0) {
    first = FloorWithin(-start / slope, first, end);
  } else if (slope < 0) {
    end = FloorWithin(-start / slope + 1, first, end);
  } else if (start < 0) {
    end = first;
  }
}

PIAZZI_INLINE ColumnRays RaysOf(const SlabPass& pass, const SlabView& view, int column) {
  const FlatRay left(pass, view, column), right(pass, view, column + 1.0);
  const FlatRay middle(pass, view, column + 0.5);
  double climb = 0, spread = 0;  // From slab to slab: of edge 0, and of the pitch.
  if (pass.diverges_up) {
    climb = (view.corner[2] - view.source[2]) / middle.run;
    spread = view.row_step / middle.run;
  } else if (!pass.diverges_across) {
    climb = view.source[2] / middle.run;
  }
  const double width = right.AcrossAt(middle.along) - left.AcrossAt(middle.along);
  ColumnRays rays;
  rays.left = left.Line();
  rays.right = right.Line();
  rays.base = middle.Line(view.corner[2], climb);
  rays.pitch = middle.Line(view.row_step, spread);
  rays.flat_square = static_cast<float>(middle.FlatSquare(view));
  rays.rise = static_cast<float>((climb + 0.5 * spread) * view.voxel[2]);
  rays.rise_step = static_cast<float>(spread * view.voxel[2]);
  rays.filtered_weight =
      static_cast<float>(width * view.row_step * (pass.squares_width() ? width : 1));
  rays.first_slab = pass.first_slab;
  rays.end_slab = pass.end_slab;
  ClipSlabs(rays.right, pass.first_cell, 1, rays.first_slab, rays.end_slab);
  ClipSlabs(rays.left, pass.end_cell, -1, rays.first_slab, rays.end_slab);
  return rays;
}

// The two gathers, one output at a time. They serve shapes that do not fill a GPU's warps, and the
// tests hold every faster kernel against them.

PIAZZI_INLINE float ProjectPixel(const SlabPass& pass, const ColumnRays& rays, int row,
                                 const float* volume) {
  float sum = 0;
  for (int slab = rays.first_slab; slab < rays.end_slab; ++slab) {
    const Footprint shadow = rays.At(slab);
    const float low = shadow.Edge(static_cast<float>(row));
    const float high = shadow.Edge(static_cast<float>(row + 1));
    const int end_cell = FloorWithin(shadow.right + 1, pass.first_cell, pass.end_cell);
    const int end_voxel = FloorWithin(ceilf(high), 0, pass.height);
    for (int i = FloorWithin(shadow.left, pass.first_cell, pass.end_cell); i < end_cell; ++i) {
      const float share = Overlap(shadow.left, shadow.right, static_cast<float>(i)) * shadow.Gain();
      for (int k = FloorWithin(low, 0, pass.height); k < end_voxel; ++k) {
        sum += share * Overlap(low, high, static_cast<float>(k)) * volume[pass.Offset(slab, i) + k];
      }
    }
  }
  return sum * rays.Length(row);
}

// `rays` are those of the view's columns.
PIAZZI_INLINE float BackProjectVoxel(const SlabPass& pass, const SlabView& view,
                                     const ColumnRays* rays, int slab, int cell, int voxel,
                                     const float* projections) {
  const auto i = static_cast<float>(cell), k = static_cast<float>(voxel);
  float sum = 0;
  for (int n = FloorWithin(view.ColumnAt(i, static_cast<float>(slab)), 0, pass.columns);
       n < pass.columns; ++n) {
    const Footprint shadow = rays[n].At(slab);
    if (shadow.left >= i + 1) break;
    const float share = Overlap(shadow.left, shadow.right, i) * shadow.Gain(pass.squares_width());
    for (int m = FloorWithin((k - shadow.base) / shadow.pitch - kSearchMargin, 0, pass.rows);
         m < pass.rows; ++m) {
      const float low = shadow.Edge(static_cast<float>(m));
      if (low >= k + 1) break;
      sum += share * Overlap(low, shadow.Edge(static_cast<float>(m + 1)), k) *
             rays[n].PixelWeight(pass.weights, m) * projections[view.PixelOffset(pass, n) + m];
    }
  }
  return sum;
}

}  // namespace piazzi::internal
