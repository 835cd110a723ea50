// A sample that is wider than the field of view. The scan leaves its level open, so what lies
// outside is taken to be a cylinder on the axis, made of what fills most of the field.
#pragma once

#include <vector>

#include "base/ranks.h"
#include "problems/tomography/operators/scan_arrays.h"

namespace piazzi::internal {

// That cylinder's radius. It is 0 unless the sample covers the detector's sides in most views of a
// half turn or more.
double SampleRadius(const tomography::Geometry& geometry, ArrayView<const float> projections,
                    const Ranks& ranks);

// Continues each view for a filter, since a step would leave a bright rim. It has an equal number
// of entries before and after those of the columns, which are 1. Each is a share of the nearest
// column's value.
std::vector<float> Continuation(const tomography::Geometry& canonical, double sample_radius);
// Without a cylinder, views fade out over a quarter of their width.
std::vector<float> FadingContinuation(int columns);

// Takes the part of the cylinder that lies outside the grid from the projections.
// An iterative method would otherwise pile it into the grid.
// It returns the factor on the cylinder's density, which the other rows of a scan must be `given`.
double SubtractSurroundings(const Ranks& ranks, Backend& host, CanonicalScan& canonical,
                            std::optional<double> given = {});

}  // namespace piazzi::internal
