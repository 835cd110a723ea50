// Runs the chosen method on a canonical scan, with the ranks and the checkpoint that it may have.
#pragma once

#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/tomography/operators/workspace.h"
#include "solver/minimizer/minimizer.h"

namespace piazzi::internal {

// Refuses what does not go with ranks or with a checkpoint, and ranks that disagree.
Status CheckLongRun(const Ranks& ranks, const tomography::Geometry& geometry, bool centre_known,
                    bool on_gpu, const tomography::ReconstructOptions& options);

// Gives the canonical voxels of `wanted`, a part of the scan's grid, which each rank chooses for
// itself. Calibration changes the scan's geometry, and ranks use up its projections.
Array<float> RunMethod(CanonicalScan& partition, const tomography::Grid& wanted,
                       const tomography::ReconstructOptions& options, const Ranks& ranks,
                       Backends& backends, SolveClock& clock, Summary& summary);

}  // namespace piazzi::internal
