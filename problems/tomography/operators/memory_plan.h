// How a reconstruction fits into the memory of its device. It is decided before anything is
// allocated.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/imaging/spectral_kernels.h"

namespace piazzi::internal {

struct MemoryNeed {
  int64_t array_bytes = 0;  // Of the method's own volumes and projections.
  int update_views = 0;     // The most that ScanOperator::Update is given; 0 if it is not used.
  bool resident = false;    // The arrays cannot leave the device.
};

struct ScanSizes {
  int lines = 0, views = 0;  // A line is all the voxels at one y.
  int64_t line_bytes = 0, view_bytes = 0, scratch_bytes_per_view = 0;
  std::optional<GriddingPass> gridding = {};  // If the Fourier projector is to serve.
  bool must_grid = false;
};

struct MemoryPlan {
  // The method's arrays stay off the device, and pass through it in slabs and batches of views.
  bool streamed = false;
  int slab_lines = 0, batch_views = 0;
  int64_t scratch_bytes = 0;  // For the direct projector.
  std::optional<GriddingPass> gridding;
};

// Throws, with the bytes needed, if not even one line and one view fit.
MemoryPlan PlanMemory(const ScanSizes& sizes, const MemoryNeed& need, int64_t available, bool gpu);

}  // namespace piazzi::internal
