// Finds the refined intrinsics that the observations do not determine.
#pragma once

#include <string>
#include <vector>

#include "problems/bundle_adjustment/colmap/errors.h"
#include "problems/bundle_adjustment/colmap/priors/priors.h"

namespace piazzi::internal::colmap {

// The geometry and the errors are those of the adjusted model.
std::vector<OpenIntrinsic> FindOpenIntrinsics(const ColmapModel& model, const Links& links,
                                              const Geometry& geometry, const ViewErrors& errors,
                                              const Priors& priors, const Constants& constants,
                                              const ColmapOptions& options);

// For a warning. There is at least one.
std::string Describe(const std::vector<OpenIntrinsic>& intrinsics);

}  // namespace piazzi::internal::colmap
