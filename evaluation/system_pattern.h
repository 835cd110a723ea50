// The block pattern of a program's normal equations, or of their Schur complement.
#pragma once

#include "evaluation/program.h"
#include "linear_solvers/cholesky/block_pattern.h"
#include "piazzi/base/internal/thread_pool.h"

namespace piazzi::internal {

// The program's indices must have been checked. A constant variable has only its diagonal block.
BlockPattern SparsePattern(ThreadPool& threads, const Program& program, bool eliminate);
// Every block of the lower triangle.
BlockPattern FullPattern(const Program& program, bool eliminate);

}  // namespace piazzi::internal
