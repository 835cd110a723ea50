// The block pattern of a program's normal equations, or of their Schur complement.
#pragma once

#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/evaluation/internal/program.h"
#include "piazzi/linear_solvers/block_pattern.h"

namespace piazzi::internal {

// The program's indices must have been checked. A constant variable has only its diagonal block.
BlockPattern SparsePattern(ThreadPool& threads, const Program& program, bool eliminate);
// Every block of the lower triangle.
BlockPattern FullPattern(const Program& program, bool eliminate);

}  // namespace piazzi::internal
