// The reconstruction methods. Each takes an upright scan, and gives an upright volume.
#pragma once

#include "math/imaging_steps.h"
#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/tomography/distributed/journal.h"
#include "problems/tomography/distributed/slabs.h"
#include "problems/tomography/operators/stored.h"
#include "solver/minimizer/minimizer.h"

namespace piazzi::internal {

inline bool Calibrates(const tomography::ReconstructOptions& options) {
  return options.calibration.centre || options.calibration.tilt || options.calibration.shifts;
}

inline constexpr int kDenoiseIterations = 30;  // After each sweep of SART-TV.

struct ReconstructionTask {
  StoredScan& scan;                               // Calibration changes its geometry.
  const tomography::ReconstructOptions& options;  // Its device is not kAuto.
  Context& context;
  SolveClock& clock;
  Summary& summary;
  const Slabs& slabs;  // If they divide the scan, `scan` has this rank's rows and slices.
  Journal& journal;

  // Ends the set-up.
  IterationControl StartIterating() const {
    clock.EndSetUp();
    return {options, IterationLimit(options), clock, summary, slabs.ranks()};
  }
  Bounds bounds() const {
    return {static_cast<float>(options.lower_bound), static_cast<float>(options.upper_bound)};
  }
};

Stored FilteredBackProjection(const ReconstructionTask& task);
Stored Cgls(const ReconstructionTask& task);
// SIRT, SART, SART-TV and MLEM.
Stored OrderedSubsets(const ReconstructionTask& task);
Stored LeastSquares(const ReconstructionTask& task);

}  // namespace piazzi::internal
