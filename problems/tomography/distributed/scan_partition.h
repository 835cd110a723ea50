// A scan of which each rank has consecutive views, and the steps that look across all of them. The
// geometry is the whole scan's. For a process that is alone, each is the step of the same name.
#pragma once

#include <optional>

#include "base/fingerprint.h"
#include "problems/tomography/distributed/boxes.h"
#include "problems/tomography/operators/scan_arrays.h"
#include "problems/tomography/preprocessing/centre.h"

namespace piazzi::internal {

// For each rank, the views that it has of any kind of scan.
template <typename Partition>
std::vector<Range> ViewsOfRanks(const Ranks& ranks, const Partition& partition) {
  return ranks.Stack(static_cast<int64_t>(partition.projections.size()) /
                     partition.geometry.pixels_per_view());
}
template <typename Partition>
Range OwnViews(const Ranks& ranks, const Partition& partition) {
  return ViewsOfRanks(ranks, partition)[ranks.rank()];
}

void AddGeometry(const tomography::Geometry& geometry, Fingerprint& fingerprint);

std::optional<CentreEstimate> FindCentre(const Ranks& ranks, const tomography::Geometry& geometry,
                                         ArrayView<const float> partition);

}  // namespace piazzi::internal
