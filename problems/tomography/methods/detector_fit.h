// The unknowns of self-calibration, and their columns G of the Jacobian. G is never stored.
#pragma once

#include <vector>

#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/tomography/operators/workspace.h"

namespace piazzi::internal {

// A canonical scan through a blur of about 1.4 pixels, which leaves out pixels of weight 0.
CanonicalScan Blurred(const CanonicalScan& scan, Backend& host);

// All arrays are on the workspace's back end. `images` are the projections at which G is taken.
class DetectorFit {
 public:
  // What a detector of a few rows cannot show is left out: its tilt, and shifts along the axis.
  DetectorFit(const tomography::Geometry& canonical, const tomography::Calibration& calibration);

  int size() const { return size_; }
  int64_t BytesNeeded() const;

  // projections += G step.
  void Multiply(Workspace& workspace, const float* images, const float* step, float* projections);
  // result = G' projections, or with `squares` the diagonal of G' diag(projections) G.
  void MultiplyTransposed(Workspace& workspace, const float* images, const float* projections,
                          bool squares, float* result);
  tomography::Geometry Moved(Workspace& workspace, tomography::Geometry geometry,
                             const float* step);

 private:
  std::vector<float> Amounts(Workspace& workspace, const float* step) const;

  DetectorMotion motion_;
  std::vector<int> unknowns_;  // Behind each motion of each view; -1 where it is fixed.
  int size_ = 0;
};

}  // namespace piazzi::internal
