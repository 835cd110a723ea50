// Position priors that are latitudes, longitudes and altitudes.
#pragma once

#include <optional>
#include <vector>

#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "problems/bundle_adjustment/colmap/similarity.h"

namespace piazzi::internal::colmap {

// Whether the targets could be degrees: most are in range, and within about a degree of each other.
bool CouldBeDegrees(const std::vector<Match>& matches);

// What the targets are, judged by which reading gives them the shape of the centres. Never kAuto.
PriorCoordinates GuessCoordinates(const std::vector<Match>& matches);

// Turns degrees into metres east, north and up, and returns the latitude, longitude and altitude of
// the origin. That is the first position which is no stray. Throws if one is out of range.
std::array<double, 3> ToEastNorthUp(std::vector<PositionPrior>& priors, PriorCoordinates order);

}  // namespace piazzi::internal::colmap
