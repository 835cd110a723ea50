#pragma once

#include <vector>

#include "math/detector_warp.h"
#include "piazzi/problems/tomography/geometry.h"

namespace piazzi::internal {

// A tilted detector is interpolated from an aligned one, which spreads a shadow by so many rows.
int WarpReach(const tomography::Geometry& geometry);

// Replaces tilted detectors by larger ones whose columns are exactly along z, and gives the warps
// between the two. If none is tilted, it changes nothing. As a tilt goes to 0, so does its warp.
tomography::Geometry AlignDetectors(const tomography::Geometry& geometry, WarpShape& shape,
                                    std::vector<DetectorWarp>& warps);

}  // namespace piazzi::internal
