// The block pattern of normal equations, or of their Schur complement.
#pragma once

#include "linear_solvers/cholesky/block_pattern.h"

namespace piazzi::internal {

class Evaluator;

// Of the reduced system. A constant variable has only its diagonal block, and the residuals of a
// track that is longer than `max_track` are not linked to each other.
BlockPattern SparsePattern(const Evaluator& evaluator, int32_t max_track);
// Every block of the lower triangle.
BlockPattern FullPattern(const Evaluator& evaluator);

}  // namespace piazzi::internal
