// The function of a batch of fits, from a trace. Each of its values is a residual.
#pragma once

#include <memory>

#include "evaluation/traced/tape.h"
#include "solver/batch/solve_fits.h"

namespace piazzi::internal {

std::unique_ptr<FitFunction> MakeTracedFit(std::shared_ptr<const Tape> tape);

}  // namespace piazzi::internal
