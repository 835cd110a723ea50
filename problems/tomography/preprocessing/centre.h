// Finds where the axis meets the detector, from rays that run along one line in opposite
// directions.
#pragma once

#include <optional>

#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/problems/tomography/reconstruct.h"

namespace piazzi::internal {

struct CentreEstimate {
  double column = 0;    // Of the canonical detector.
  double mismatch = 0;  // 0 if opposed rays agree, and about 1 if they are unrelated.
};

// Nothing if the scan has no opposed rays, or if they agree about no column. A half turn that stops
// up to 10 degrees short is extrapolated.
std::optional<CentreEstimate> FindCentre(const tomography::Geometry& geometry,
                                         const float* projections, ThreadPool& threads);

// Whether the arc is long enough for that.
bool MayShowAxis(const tomography::Geometry& geometry);

// The rows that it looks at: those near the plane of the orbit.
Range CentralRows(const tomography::Geometry& canonical);

// Slides every detector along its rows, so that the axis meets it at this column.
void SetCentreColumn(tomography::Geometry& geometry, double column);

}  // namespace piazzi::internal
