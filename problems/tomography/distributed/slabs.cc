#include "problems/tomography/distributed/slabs.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/collectives.h"
#include "kernels/imaging/imaging_kernels.h"
#include "problems/tomography/operators/aligned_detector.h"
#include "problems/tomography/operators/projector.h"
#include "problems/tomography/operators/support.h"

namespace piazzi::internal {

using tomography::Geometry;

Slabs::Slabs(const Ranks& ranks, Geometry whole, int halo)
    : ranks_(ranks), whole_(std::move(whole)), shaded_(ranks.size()), halo_(halo) {
  const int margin = std::max(WarpReach(whole_), ProjectorPlan(whole_).pass.planar ? 0 : 1);
  std::vector<int> views(whole_.views.size());
  std::iota(views.begin(), views.end(), 0);
  int64_t max_rows = 1;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    Geometry one{whole_.beam, whole_.columns, whole_.rows, {}, GridOf(rank), whole_.curved};
    for (const tomography::View& view : whole_.views) {
      one.views = {view};
      const Range rows = RowsBehindGrid(one, margin);
      shaded_[rank].push_back(rows.size() > 0 ? rows : Range());
    }
    const Range shaded = ShadedRows(rank, views);
    const Range taken = shaded.size() > 0 ? shaded : rows(rank);
    projector_rows_.push_back(taken);
    rows_stay_ = rows_stay_ && taken.begin == rows(rank).begin && taken.end == rows(rank).end;
    max_rows = std::max(max_rows, taken.size());
  }
  constexpr int64_t kBatchesPerArray = 4;
  const auto view_count = static_cast<int64_t>(views.size());
  batch_views_ = static_cast<int>(
      DivideUp(view_count * whole_.rows, kBatchesPerArray * max_rows * ranks.size()));
}

tomography::Grid Slabs::GridOf(int rank) const {
  tomography::Grid grid = whole_.grid;
  SelectSlices(grid, slices(rank));
  return grid;
}

Geometry Slabs::Own() const {
  Geometry own = whole_;
  own.grid = GridOf(ranks_.rank());
  SelectRows(own, rows(ranks_.rank()));
  return own;
}

Geometry Slabs::ForProjector(Geometry own) const {
  if (!divided()) return own;
  const int64_t first = rows(ranks_.rank()).begin;
  SelectRows(own, {projector_rows().begin - first, projector_rows().end - first});
  return own;
}

Box Slabs::volume() const {
  const auto& size = whole_.grid.size;
  return {{Range{0, size[1]}, Range{0, size[0]}, Range{0, size[2]}}};
}

Range Slabs::ShadedRows(int rank, Span<const int> views) const {
  Range rows{whole_.rows, 0};
  for (const int view : views) {
    const Range more = shaded_[rank][view];
    if (more.size() > 0) rows = {std::min(rows.begin, more.begin), std::max(rows.end, more.end)};
  }
  return rows.size() > 0 ? rows : Range();
}

void Slabs::AddNeeds(ScanSizes& sizes, MemoryNeed& need) const {
  if (!divided()) return;
  const int64_t own_rows = rows(ranks_.rank()).size(), thickness = slices(ranks_.rank()).size();
  const int64_t taken_rows = std::max(projector_rows().size(), own_rows);
  sizes.view_bytes = sizes.view_bytes / own_rows * taken_rows;
  sizes.scratch_bytes_per_view = DivideUp(sizes.scratch_bytes_per_view, own_rows) * taken_rows;
  // The projector's rows, and the messages that leave and arrive.
  if (!rows_stay_)
    need.array_bytes += 3 * sizes.view_bytes * std::max(batch_views_, need.update_views);
  // Two strips of three slices for each array of a stencil, or else a thickened copy to denoise.
  constexpr int64_t kStripSlices = 32;
  constexpr int64_t kDenoiseImages = 4 + ImagingKernels::kDenoiseScratchImages;
  const int64_t more_slices = halo_ > 1 ? 2 * thickness + 2 * kDenoiseImages * halo_ : kStripSlices;
  need.array_bytes += sizes.lines * sizes.line_bytes / thickness * more_slices;
}

void SelectSlices(tomography::Grid& grid, Range slices) {
  grid.centre[2] +=
      0.5 * static_cast<double>(slices.begin + slices.end - grid.size[2]) * grid.voxel[2];
  grid.size[2] = static_cast<int>(slices.size());
}

}  // namespace piazzi::internal
