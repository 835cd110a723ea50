// Turns a canonical geometry into calls of the projector's kernels, on arrays of one back end.
#pragma once

#include <cstdint>
#include <vector>

#include "base/array.h"
#include "kernels/imaging/projector_kernels.h"
#include "piazzi/problems/tomography/geometry.h"

namespace piazzi::internal {

// The geometry as the kernels take it. Making one throws if the projector cannot serve it.
struct ProjectorPlan {
  explicit ProjectorPlan(const tomography::Geometry& canonical);

  int64_t ScratchBytesPerView() const;

  tomography::Grid grid;
  SlabPass pass;  // The fields that all passes share.
  std::vector<SlabView> views;
  std::vector<uint8_t> slab_axis;  // 0 or 1.
  WarpShape warp_shape;
  std::vector<DetectorWarp> warps;  // Empty unless a detector is tilted.
};

class Projector {
 public:
  // It takes as many views at a time as `scratch_bytes` allows, and at least one.
  Projector(Backend& backend, const tomography::Geometry& canonical, int64_t scratch_bytes);

  // `volume` holds the voxels whose y is in `part`, and `projections` holds `views`, in that order.
  void Forward(Span<const int> views, Range part, const float* volume, float* projections,
               bool accumulate);
  void Back(Span<const int> views, Range part, BackWeights weights, const float* projections,
            float* volume, bool accumulate);

 private:
  // Calls body(pass, batch) for batches of views that share their slab axis.
  void ForEachBatch(Span<const int> views, Range part,
                    FunctionRef<void(SlabPass pass, const ViewBatch& batch)> body);

  Backend& backend_;
  ProjectorKernels& kernels_;
  ProjectorPlan plan_;
  int64_t batch_views_;
  Array<SlabView> views_;
  Array<ColumnRays> rays_;
  Array<DetectorWarp> warps_;
  Array<float> staged_, aligned_images_;
};

}  // namespace piazzi::internal
