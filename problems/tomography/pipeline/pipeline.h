// The one way from a scan to a volume: read, correct, solve and write, whole or slab by slab.
#pragma once

#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/tomography/pipeline/scan_input.h"
#include "problems/tomography/pipeline/volume_output.h"

namespace piazzi::internal {

Status CheckOptions(const tomography::ReconstructOptions& options);

// The geometry has the input's pixels, and any grid. With `streams`, the context's memory limit
// also holds for what is read and what waits to be written. The result has no volume.
tomography::Reconstruction RunPipeline(ScanInput& input, const tomography::Geometry& geometry,
                                       bool centre_known,
                                       const tomography::ReconstructOptions& options,
                                       Context& context, const Ranks& ranks, bool streams,
                                       VolumeOutput& output);

}  // namespace piazzi::internal
