// How a volume is cut into slabs that are solved one after another.
#pragma once

#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/tomography/operators/workspace.h"

namespace piazzi::internal {

struct SlabPlan {
  int slices = 0;           // The most in a slab, or 0 if the volume is solved whole.
  int halo = 0;             // Slices that are solved on each side, and dropped.
  int64_t batch_views = 0;  // FBP reads so many at a time.
  bool on_device = true;    // A slab's scan has room there.
};

// The memory that the plan fills, under this limit or without one.
int64_t WorkingBytes(const Backend& device, int64_t limit);

// `canonical` has the rows behind its grid. It does not look at the number of threads.
SlabPlan PlanSlabs(const tomography::Geometry& canonical, bool helical,
                   const tomography::ReconstructOptions& options, bool gpu, int64_t working_bytes,
                   bool must_divide);

// About what a method takes for all of this geometry, with the scan as it is read.
int64_t BytesToSolve(const tomography::Geometry& canonical, tomography::Method method);

}  // namespace piazzi::internal
