// Which rows of a canonical scan, and which voxels, a reconstruction of its grid has to involve.
#pragma once

#include "base/ranks.h"
#include "kernels/imaging/imaging_kernels.h"
#include "piazzi/base/internal/integer.h"
#include "problems/tomography/operators/scan_arrays.h"

namespace piazzi::internal {

// The rows that the grid shades in any view, and `margin` more on each side.
Range RowsBehindGrid(const tomography::Geometry& canonical, int margin = 0);

// Keeps these rows of every view. They may reach beyond the present ones.
void SelectRows(tomography::Geometry& geometry, Range rows);

// Zeroes the voxels of a canonical volume that are further than `radius` from the axis.
void KeepWithin(double radius, const tomography::Grid& grid, ImagingKernels& kernels,
                float* volume);

// The scan's grid, grown by whole voxels until it holds all that casts a shadow. Otherwise an
// iterative method would pile what lies outside onto the grid's rim. A shadow that runs off the
// detector is followed to the sample's radius, but from 1.25 to `max_reach` times as far. Arcs
// too short to locate anything in depth add nothing. If a checkpoint has `saved_voxels`, and a grid
// for a shorter reach has as many, as that of release 0.1.0 may, then that one is taken.
tomography::Grid GridAroundObject(const CanonicalScan& canonical, double max_reach,
                                  const Ranks& ranks, int64_t saved_voxels = 0);

}  // namespace piazzi::internal
