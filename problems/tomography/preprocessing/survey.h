// A first look at a sample of a scan's rows, for what all its slabs have in common.
#pragma once

#include "problems/tomography/preprocessing/corrections.h"

namespace piazzi::internal {

struct Survey {
  // [view][column]: the mean of the sampled rows or, in a cone, of some in the plane of the orbit.
  std::vector<float> sinogram;
  bool has_all_rows = false;
};

// Levels the air in `corrector` if the source asks for that, and warns of values that look wrong.
// The sample depends only on the scan's size, unless it is to be `all_rows`.
Survey SurveyScan(const ScanSource& source, const tomography::Geometry& geometry, bool all_rows,
                  Backend& host, Corrector& corrector, std::vector<std::string>& warnings);

// Why pixels may be of no use.
inline const char* CausesOfLoss(const Corrector& corrector) {
  return corrector.intensities() ? "dark, saturated, dead or masked" : "not finite, or masked";
}

}  // namespace piazzi::internal
