// Divides a scene's points among ranks, each with its observations.
#pragma once

#include <vector>

#include "base/ranks.h"
#include "piazzi/base/span.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"

namespace piazzi::internal {

// Consecutive points for each rank, of about equal load. Each rank brings the point indices of some
// of the observations.
std::vector<Range> DividePoints(const Ranks& ranks, int64_t points, Span<const int32_t> indices);

// Makes a partition of a rank's even part of a file's observations and points. Before, point
// indices are those of the file.
void MakePartition(const Ranks& ranks, BalScene& scene);

// Shows the first rank all the observations, piece by piece, with the order and the point indices
// of the whole scene. The pieces have no cameras or points.
void GatherObservations(const Ranks& ranks, const BalScene& partition,
                        FunctionRef<void(const BalScene& piece)> visit);

}  // namespace piazzi::internal
