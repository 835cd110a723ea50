// The reconstruction methods. Each takes a canonical scan, and gives a canonical volume.
#pragma once

#include "math/imaging_steps.h"
#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/tomography/distributed/slabs.h"
#include "problems/tomography/distributed/volume_checkpoint.h"
#include "problems/tomography/operators/workspace.h"
#include "solver/minimizer/minimizer.h"

namespace piazzi::internal {

inline bool Calibrates(const tomography::ReconstructOptions& options) {
  return options.calibration.centre || options.calibration.tilt || options.calibration.shifts;
}

inline constexpr int kDenoiseIterations = 30;  // After each sweep of SART-TV.

struct ReconstructionTask {
  CanonicalScan& scan;  // Calibration changes its geometry.
  const tomography::ReconstructOptions& options;
  Backends& backends;
  SolveClock& clock;
  Summary& summary;
  const Slabs& slabs;  // If they divide the scan, `scan` has this rank's rows and slices.
  VolumeCheckpoint& checkpoint;

  // Ends the set-up.
  IterationControl StartIterating() const {
    clock.EndSetUp();
    return {options, IterationLimit(options), clock, summary, slabs.ranks()};
  }
  // Gives a method's volume, which is at the start of `array`, to the back end of the scan.
  Array<float> Finish(const Workspace& workspace, Array<float> array) const;
  Bounds bounds() const {
    return {static_cast<float>(options.lower_bound), static_cast<float>(options.upper_bound)};
  }
};

// Has `use` see the canonical projections of these views.
using ViewLoader = FunctionRef<void(Range views, FunctionRef<void(ArrayView<const float>)> use)>;

Array<float> FilteredBackProjection(const ReconstructionTask& task);
// The same for some rows and slices of `whole`, whose projections are fetched in batches of views.
Array<float> FilteredBackProjection(const ReconstructionTask& task,
                                    const tomography::Geometry& whole, int64_t batch_views,
                                    ViewLoader load);
// It fetches the views that see the grid, all at once.
Array<float> HelicalBackProjection(const ReconstructionTask& task, ViewLoader load);
Array<float> Cgls(const ReconstructionTask& task);
// SIRT, SART, SART-TV and MLEM.
Array<float> OrderedSubsets(const ReconstructionTask& task);
Array<float> LeastSquares(const ReconstructionTask& task);

}  // namespace piazzi::internal
