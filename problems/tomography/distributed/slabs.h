// How ranks divide a canonical scan. Each owns some slices of the volume, its slab, and some rows
// of every view. No voxel or pixel has two owners, so a method runs on its own parts as if they
// were all, and only its sums, its stencils and the projector reach across.
#pragma once

#include <vector>

#include "base/ranks.h"
#include "piazzi/problems/tomography/geometry.h"
#include "problems/tomography/distributed/boxes.h"
#include "problems/tomography/operators/memory_plan.h"

namespace piazzi::internal {

class Slabs {
 public:
  // A process that is alone.
  Slabs() = default;
  // There are no more ranks than slices or rows. `halo` is the most slices that any step needs from
  // beyond the slab.
  Slabs(const Ranks& ranks, tomography::Geometry whole, int halo);

  const Ranks& ranks() const { return ranks_; }
  bool divided() const { return ranks_.distributed(); }

  // These three take the geometry of this rank's parts, and give it back if the rank is alone.
  const tomography::Geometry& Whole(const tomography::Geometry& own) const {
    return divided() ? whole_ : own;
  }
  Range OwnRows(const tomography::Geometry& own) const {
    return divided() ? rows(ranks_.rank()) : Range{0, own.rows};
  }
  // With the rows that this rank's projector works on.
  tomography::Geometry ForProjector(tomography::Geometry own) const;

  // The rest is for a divided scan.

  tomography::Geometry Own() const;
  Range slices(int rank) const { return Range{0, whole_.grid.size[2]}.Part(rank, ranks_.size()); }
  Range rows(int rank) const { return Range{0, whole_.rows}.Part(rank, ranks_.size()); }
  Box volume() const;
  Range projector_rows() const { return projector_rows_[ranks_.rank()]; }
  // The rows that a rank's slab shades in any of these views.
  Range ShadedRows(int rank, Span<const int> views) const;
  // The projector's rows are the rank's own, as with a parallel beam, so none has to travel.
  bool rows_stay() const { return rows_stay_; }
  // Rows travel for so many views at a time, which bounds their buffers.
  int batch_views() const { return batch_views_; }

  // Adds what dividing takes to the sizes of the rank's own parts.
  void AddNeeds(ScanSizes& sizes, MemoryNeed& need) const;

 private:
  tomography::Grid GridOf(int rank) const;

  Ranks ranks_;
  tomography::Geometry whole_;
  std::vector<Range> projector_rows_;
  std::vector<std::vector<Range>> shaded_;  // For each rank and view.
  bool rows_stay_ = true;
  int batch_views_ = 0, halo_ = 0;
};

// Keeps these slices of a grid.
void SelectSlices(tomography::Grid& grid, Range slices);

}  // namespace piazzi::internal
