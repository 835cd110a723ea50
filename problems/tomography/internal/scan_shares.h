// A scan of which each rank has consecutive views, and the steps that look across all of them. The
// geometry is the whole scan's. For a process that is alone, each is the step of the same name.
#pragma once

#include <optional>

#include "piazzi/base/internal/fingerprint.h"
#include "piazzi/problems/tomography/internal/boxes.h"
#include "piazzi/problems/tomography/internal/centre.h"

namespace piazzi::internal {

// For each rank, the views that it has.
std::vector<Range> ViewsOfRanks(const Ranks& ranks, const tomography::Scan& share);
inline Range OwnViews(const Ranks& ranks, const tomography::Scan& share) {
  return ViewsOfRanks(ranks, share)[ranks.rank()];
}

void AddGeometry(const tomography::Geometry& geometry, Fingerprint& fingerprint);

std::optional<CentreEstimate> FindCentre(const Ranks& ranks, const tomography::Geometry& geometry,
                                         const tomography::Scan& share, ThreadPool& threads);
bool ShowsRings(const Ranks& ranks, const tomography::Scan& share);
void RemoveRings(const Ranks& ranks, int width, Backend& host, tomography::Scan& share);

}  // namespace piazzi::internal
