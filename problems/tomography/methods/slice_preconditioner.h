// Preconditions a reconstruction by the DCT of each slice.
//
// Over half a turn or more, A' A is about a convolution that falls with 1 / frequency, and the
// smoothness term is the Laplacian. The DCT makes both diagonal. Weights and bounds vary from voxel
// to voxel, so a diagonal scaling on both sides takes those in (Fessler and Booth, 1999).
#pragma once

#include "problems/tomography/operators/workspace.h"

namespace piazzi::internal {

class SlicePreconditioner {
 public:
  // With total variation it pays only on wide slices, whose data term spans the most frequencies.
  static bool Suits(const tomography::Geometry& canonical, const GradientPenalty& penalty);
  static int64_t BytesNeeded(const Shape& shape);

  // `slices` counts those of all ranks.
  SlicePreconditioner(Workspace& workspace, const Shape& shape, const GradientPenalty& penalty,
                      int slices);

  // The mean share of the data in the diagonal, and the damping relative to that diagonal.
  void Balance(double data_share, double damping);
  // Filters the voxels in place.
  void Apply(float* values, float* scratch);

 private:
  Workspace& workspace_;
  // Of the penalty, what is left to the diagonal because its diffusivity varies.
  double flat_share_;
  Array<float> along_y_, along_x_;
  RampInverseStep step_;
  double mean_ramp_ = 0, mean_laplacian_ = 0;
};

}  // namespace piazzi::internal
