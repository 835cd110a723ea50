// What the two ways through the pipeline have in common.
#pragma once

#include "problems/tomography/methods/methods.h"
#include "problems/tomography/pipeline/scan_input.h"
#include "problems/tomography/pipeline/slab_plan.h"
#include "problems/tomography/pipeline/volume_output.h"

namespace piazzi::internal {

struct ReconstructionJob {
  ScanInput& input;
  VolumeOutput& output;
  const tomography::Geometry& given;
  const CanonicalFrame& frame;
  const tomography::ReconstructOptions& options;
  const Ranks& ranks;
  Backends& backends;
  SolveClock& clock;
  Summary& summary;
  int64_t working_bytes;
  Range rows;                      // The canonical ones behind the grid.
  tomography::Geometry canonical;  // With only those. Calibration changes it.
  bool helical;

  bool filters() const { return options.method == tomography::Method::kFbp; }
  // In a tight grid the lower bound leaves no room for pores beyond the field, and least squares
  // lowers the level within to make up. The others gather mass in the field if the grid is wide.
  double max_reach() const {
    return options.method == tomography::Method::kLeastSquares ? 2 : 1.25;
  }
  // That of wide_sample.h, from the input's sinogram if it has one.
  std::optional<double> SurveyedRadius() const;
};

// All ranks solve the volume together.
void SolveWhole(ReconstructionJob& job);
// Each rank solves consecutive slabs by itself.
void SolveSlabs(ReconstructionJob& job, SlabPlan plan);

}  // namespace piazzi::internal
