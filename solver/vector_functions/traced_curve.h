// Solves a VectorFunction whose rows are all one traced expression, such as a curve at many points.
// It is then a single batch of residuals, which needs no pattern and no calls of the function.
#pragma once

#include "evaluation/traced/tape.h"
#include "solver/vector_functions/vector_problem.h"

namespace piazzi::internal {

// The tape has one value, and `data` has its other inputs for each row. Of `function`, only the
// number of rows, the bounds and the ready loss count. The solution's Jacobian is dense.
VectorSolution SolveTracedCurve(const VectorFunction& function, const Tape& tape,
                                Span<const double> data, Span<double> x, const Options& options,
                                Context& context);

}  // namespace piazzi::internal
