// Tomographic projection and its transpose. math/projector_weights.h defines the matrix.
#pragma once

#include <cstdint>

#include "math/detector_warp.h"
#include "math/projector_weights.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {

// Views that share a pass, with scratch memory for them. All three arrays are on the back end.
struct ViewBatch {
  const SlabView* views = nullptr;
  int count = 0;
  ColumnRays* rays = nullptr;  // `columns` for each view.
  float* staged = nullptr;     // StagedFloats() for each view.
};

// The spare columns leave room for the widest vector loads.
inline int64_t StagedFloats(const SlabPass& pass) {
  return int64_t{pass.columns + 32} * pass.staged_rows();
}

class ProjectorKernels : public Kernels {
 public:
  virtual void Forward(const SlabPass& pass, const ViewBatch& batch, const float* volume,
                       float* projections) = 0;
  virtual void Back(const SlabPass& pass, const ViewBatch& batch, const float* projections,
                    float* volume) = 0;

  // From `count` consecutive aligned images to their slots among the tilted ones, and the
  // transpose.
  virtual void Warp(const WarpShape& shape, const DetectorWarp* warps, int count, bool accumulate,
                    const float* aligned, float* tilted) = 0;
  virtual void Unwarp(const WarpShape& shape, const DetectorWarp* warps, int count,
                      const float* tilted, float* aligned) = 0;
};

ProjectorKernels* MakeHostKernels(Backend&, ProjectorKernels*);

}  // namespace piazzi::internal
