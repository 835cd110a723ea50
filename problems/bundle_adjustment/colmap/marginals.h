// The covariances of an adjusted model.
#pragma once

#include <vector>

#include "problems/bundle_adjustment/colmap/lens_groups.h"

namespace piazzi::internal::colmap {

// A model as a problem, of which it borrows the arrays.
struct ModelProblem {
  Problem problem;
  GeometryVariables geometry;
  std::vector<VariableArray> lenses;  // For each group.
};

// The problem is at its minimum, and gains residuals.
ColmapCovariances EstimateMarginals(const ColmapModel& model, const Links& links,
                                    const Geometry& geometry, const Constants& constants,
                                    const std::vector<LensGroup>& groups, ModelProblem& built,
                                    Context& context);

}  // namespace piazzi::internal::colmap
