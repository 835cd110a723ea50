#pragma once

#include "piazzi/solver/internal/minimizer.h"
#include "piazzi/solver/internal/sparse_model.h"

namespace piazzi::internal {

// Minimize, with the ranks and the checkpoint that a solve may have.
Status MinimizeSparse(SparseModel& model, const Options& options, const SolveClock& clock,
                      Summary& summary);

}  // namespace piazzi::internal
