#include "problems/tomography/operators/canonical_frame.h"

#include <algorithm>
#include <utility>

#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// Low when one side of the detector follows the axis, and the rays turn about that axis.
double Misfit(const Geometry& geometry, int axis, bool transposed) {
  double lean = 0, minimum = 1, maximum = -1;
  for (const View& view : geometry.views) {
    lean = std::max(lean, 1 - std::abs(Unit(transposed ? view.column_step : view.row_step)[axis]));
    const double rise = Unit(RayThrough(geometry.beam, view, view.centre))[axis];
    minimum = std::min(minimum, rise);
    maximum = std::max(maximum, rise);
  }
  return lean + 0.1 * (maximum - minimum);
}

template <typename T>
void Relabel(const std::array<int, 3>& axes, std::array<T, 3>& values) {
  values = {values[axes[0]], values[axes[1]], values[axes[2]]};
}

void Relabel(const std::array<int, 3>& axes, Geometry& geometry) {
  Relabel(axes, geometry.grid.size);
  Relabel(axes, geometry.grid.voxel);
  Relabel(axes, geometry.grid.centre);
  for (View& view : geometry.views) {
    for (Point* point : {&view.source, &view.centre, &view.column_step, &view.row_step}) {
      Relabel(axes, *point);
    }
  }
}

void Transpose(Geometry& geometry) {
  std::swap(geometry.columns, geometry.rows);
  for (View& view : geometry.views) std::swap(view.column_step, view.row_step);
}

void Flip(Geometry& geometry) {
  for (View& view : geometry.views) view.row_step = -1 * view.row_step;
}

// Axis k of the result is axis order[k] of a source of this shape.
Permutation Reorder(const Shape& source, const std::array<int, 3>& order, int reversed = -1) {
  const int64_t strides[] = {source.Index(1, 0, 0), source.Index(0, 1, 0), 1};
  Permutation permutation;
  for (int k = 0; k < 3; ++k) {
    permutation.shape.size[k] = source.size[order[k]];
    permutation.stride[k] = k == reversed ? -strides[order[k]] : strides[order[k]];
    if (k == reversed) permutation.offset = strides[order[k]] * (source.size[order[k]] - 1);
  }
  return permutation;
}

std::array<int, 3> Inverse(const std::array<int, 3>& order) {
  std::array<int, 3> inverse = {};
  for (int k = 0; k < 3; ++k) inverse[order[k]] = k;
  return inverse;
}

}  // namespace

CanonicalFrame::CanonicalFrame(const Geometry& geometry) {
  constexpr double kTie = 1e-9;
  double best = Misfit(geometry, 2, false);
  for (int choice = 1; choice < 6 && geometry.beam != Beam::kFan && !geometry.curved; ++choice) {
    const int axis = 2 - choice / 2;
    const double misfit = Misfit(geometry, axis, choice % 2 != 0);
    if (misfit > best - kTie) continue;
    best = misfit;
    axes_ = {axis == 0 ? 1 : 0, axis == 2 ? 1 : 2, axis};
    transposed_ = choice % 2 != 0;
  }
  const View& view = geometry.views.front();
  flipped_ = (transposed_ ? view.column_step : view.row_step)[axes_[2]] < 0;
}

Geometry CanonicalFrame::ToCanonical(const Geometry& geometry) const {
  Geometry canonical = geometry;
  Relabel(axes_, canonical);
  if (transposed_) Transpose(canonical);
  if (flipped_) Flip(canonical);
  return canonical;
}

Geometry CanonicalFrame::FromCanonical(const Geometry& canonical) const {
  Geometry geometry = canonical;
  if (flipped_) Flip(geometry);
  if (transposed_) Transpose(geometry);
  Relabel(Inverse(axes_), geometry);
  return geometry;
}

Permutation CanonicalFrame::VolumeToCanonical(const Grid& grid) const {
  return Reorder({{grid.size[2], grid.size[1], grid.size[0]}},
                 {2 - axes_[1], 2 - axes_[0], 2 - axes_[2]});
}

Permutation CanonicalFrame::VolumeFromCanonical(const Grid& grid) const {
  return Reorder(VolumeToCanonical(grid).shape,
                 Inverse({2 - axes_[1], 2 - axes_[0], 2 - axes_[2]}));
}

Permutation CanonicalFrame::ProjectionsToCanonical(const Geometry& geometry, int views) const {
  return Reorder({{views, geometry.rows, geometry.columns}},
                 {0, transposed_ ? 1 : 2, transposed_ ? 2 : 1}, flipped_ ? 2 : -1);
}

Permutation CanonicalFrame::ProjectionsFromCanonical(const Geometry& geometry, int views) const {
  const int rows = transposed_ ? 2 : 1;
  return Reorder(ProjectionsToCanonical(geometry, views).shape, {0, 3 - rows, rows},
                 flipped_ ? rows : -1);
}

Range CanonicalFrame::StoredRows(const Geometry& geometry, Range rows) const {
  if (transposed_) return {0, geometry.rows};
  return flipped_ ? Range{geometry.rows - rows.end, geometry.rows - rows.begin} : rows;
}

Permutation CanonicalFrame::RowsToCanonical(const Geometry& geometry, int views, Range rows) const {
  if (transposed_) return OnlyRows(ProjectionsToCanonical(geometry, views), rows);
  return ProjectionsToCanonical(
      {geometry.beam, geometry.columns, static_cast<int>(rows.size()), {}, {}}, views);
}

}  // namespace piazzi::internal
