#include "problems/tomography/distributed/scan_partition.h"

#include "base/collectives.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/support.h"

namespace piazzi::internal {

using tomography::Geometry;
using tomography::Scan;

namespace {

// Every rank gets all views of one row, which stands for these. `own` is [view][column].
Scan Sinogram(const Ranks& ranks, Geometry geometry, const std::vector<float>& own, Range rows) {
  const int64_t middle = (rows.begin + rows.end) / 2;
  SelectRows(geometry, {middle, middle + 1});
  return {std::move(geometry), AllGather<float>(ranks, own)};
}

}  // namespace

void AddGeometry(const Geometry& geometry, Fingerprint& fingerprint) {
  const tomography::Grid& grid = geometry.grid;
  fingerprint.Add(geometry.beam, geometry.columns, geometry.rows).AddArray(grid.size.data(), 3);
  fingerprint.AddArray(grid.voxel.data(), 3).AddArray(grid.centre.data(), 3);
  if (geometry.curved) fingerprint.Add(geometry.curved);
  for (const tomography::View& view : geometry.views) {
    for (const auto* point : {&view.source, &view.centre, &view.column_step, &view.row_step}) {
      fingerprint.AddArray(point->data(), 3);
    }
  }
}

std::optional<CentreEstimate> FindCentre(const Ranks& ranks, const Geometry& geometry,
                                         ArrayView<const float> partition) {
  ThreadPool& threads = partition.backend()->threads();
  if (ranks.size() == 1 && !partition.on_gpu())
    return FindCentre(geometry, partition.data(), threads);
  const CanonicalFrame frame(geometry);
  const Geometry canonical = frame.ToCanonical(geometry);
  const auto views = static_cast<int>(partition.size() / geometry.pixels_per_view());
  const Range rows = CentralRows(canonical);
  const Scan plane = Sinogram(
      ranks, canonical,
      SumLines(partition, OnlyRows(frame.ProjectionsToCanonical(geometry, views), rows)), rows);
  return FindCentre(plane.geometry, plane.projections.data(), threads);
}

}  // namespace piazzi::internal
