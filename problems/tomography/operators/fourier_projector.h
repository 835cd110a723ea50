// The projector for parallel beams that math/gridding.h describes, on arrays of one back end.
#pragma once

#include <optional>

#include "base/array.h"
#include "kernels/imaging/spectral_kernels.h"
#include "problems/tomography/operators/projector.h"

namespace piazzi::internal {

// The sizes of the Fourier projector, if it is the one to take. That depends only on one slice's
// geometry, and not on the device. Throws if it is asked for and cannot serve.
std::optional<GriddingPass> PlanGridding(const tomography::Geometry& canonical, bool planar,
                                         tomography::ProjectorKind kind);

// The work for one slice, in the voxel updates of the direct projector.
double EquivalentUpdates(const GriddingPass& pass);

// It always takes all views.
class FourierProjector {
 public:
  FourierProjector(Backend& backend, const tomography::Geometry& canonical,
                   const GriddingPass& sizes);

  void Forward(const float* volume, float* projections);
  void Back(BackWeights weights, const float* projections, float* volume);

 private:
  const GriddingPass& PassFor(BackWeights weights);

  Backend& backend_;
  GriddingPass pass_;
  std::vector<GriddingView> views_;
  std::vector<float> lengths_;  // A voxel's area over each view's pixel width.
  double voxel_columns_ = 1;    // The width of a voxel's shadow.
  std::optional<BackWeights> weights_;
  Array<GriddingView> rays_;
  Array<float> response_, corrections_[2];
};

}  // namespace piazzi::internal
