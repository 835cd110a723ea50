// The library's residuals, by the names that residuals.py gives them.
#pragma once

#include <string>
#include <vector>

#include "piazzi/solver/problem.h"
#include "solver/problem/vectorized_batches.h"

namespace piazzi::python {

// What a functor may be made from.
struct ReadyParameters {
  double fx = 1, fy = 1, cx = 0, cy = 0, baseline = 1, sigma = 1;
  double lever[3] = {};
  bool refine_focal_length = true, refine_distortion = true, refine_principal_point = false;
  bool data_on_gpu = false;
};

// Throws a Failure if the problem refuses the batch.
Residuals AddReadyResiduals(Problem& problem, const std::string& name,
                            const ReadyParameters& parameters, Span<const double> data,
                            const std::vector<internal::ArraySlot>& slots);

// The same for one residual, which goes into a pool.
ResidualId AddReadyResidual(Problem& problem, const std::string& name,
                            const ReadyParameters& parameters, Span<const double> data,
                            const std::vector<VariableId>& variables);

}  // namespace piazzi::python
