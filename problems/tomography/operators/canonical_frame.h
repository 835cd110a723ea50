// The projector wants the detector's columns along one axis of the volume, and that axis
// contiguous. In the *canonical frame* this axis is z, and rows count upwards. There volumes are
// arrays [y][x][z], and projections [view][column][row]. All the methods work in that frame.
#pragma once

#include <array>

#include "kernels/imaging/imaging_kernels.h"
#include "piazzi/problems/tomography/geometry.h"

namespace piazzi::internal {

// The relabelling of axes that makes a geometry canonical.
class CanonicalFrame {
 public:
  explicit CanonicalFrame(const tomography::Geometry& geometry);

  tomography::Geometry ToCanonical(const tomography::Geometry& geometry) const;
  tomography::Geometry FromCanonical(const tomography::Geometry& canonical) const;

  // Each takes the user's description of the array.
  Permutation VolumeToCanonical(const tomography::Grid& grid) const;
  Permutation ProjectionsToCanonical(const tomography::Geometry& geometry, int views) const;
  Permutation VolumeFromCanonical(const tomography::Grid& grid) const;
  Permutation ProjectionsFromCanonical(const tomography::Geometry& geometry, int views) const;

  // Whether canonical slices and rows are the user's, so that both can be taken a few at a time.
  bool keeps_slices() const { return axes_[2] == 2 && !transposed_; }
  // The user's rows that hold these canonical ones, and the permutation from a block of just those.
  Range StoredRows(const tomography::Geometry& geometry, Range rows) const;
  Permutation RowsToCanonical(const tomography::Geometry& geometry, int views, Range rows) const;

 private:
  std::array<int, 3> axes_ = {0, 1, 2};  // The user's axis behind each canonical one.
  bool transposed_ = false;              // Canonical rows are the user's columns.
  bool flipped_ = false;                 // Canonical rows count the other way.
};

// Makes a permutation to canonical projections give only these rows.
inline Permutation OnlyRows(Permutation permutation, Range rows) {
  permutation.offset += rows.begin * permutation.stride[2];
  permutation.shape.size[2] = static_cast<int>(rows.size());
  return permutation;
}

inline Shape VolumeShape(const tomography::Grid& canonical) {
  return {{canonical.size[1], canonical.size[0], canonical.size[2]}};
}
inline Shape ProjectionShape(const tomography::Geometry& canonical) {
  return {{static_cast<int>(canonical.views.size()), canonical.columns, canonical.rows}};
}

}  // namespace piazzi::internal
