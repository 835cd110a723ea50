// Solves a VectorFunction as a block-sparse Problem. The blocks are found in the Jacobian's
// pattern, so a bundle adjustment that is given as one flat vector still has its points eliminated.
#pragma once

#include <cstdint>
#include <vector>

#include "evaluation/differences/vector_function.h"
#include "piazzi/base/internal/function_ref.h"
#include "piazzi/solver/solve.h"
#include "solver/planning/planner.h"

namespace piazzi::internal {

struct VectorSolution {
  Summary summary;
  std::vector<double> residuals, gradient;
  RowPattern pattern;
  std::vector<double> jacobian;  // Without the loss.
  double optimality = 0;
  int64_t evaluations = 0, linearizations = 0;
};

// Dense fits are often ill-conditioned, so they get QR, which does not square that.
Requests DenseRequests(const Options& options);

// The largest component of the gradient that no bound holds.
double Optimality(const VectorFunction& function, Span<const double> x,
                  Span<const double> gradient);

// `sparsity` has no values, and is empty for a dense Jacobian; the function's own Jacobians may go
// beyond it. `x` is within the bounds, and is up to date at each callback and at the end.
Result<VectorSolution> SolveVectorFunction(const VectorFunction& function,
                                           const MatrixView& sparsity, Span<double> x,
                                           Options options, Context& context);

// Lends `use` a Problem whose Jacobian is `matrix`, for an analysis of its null space. Variable i
// of its one array is column i.
void WithLinearProblem(int32_t rows, int32_t columns, const MatrixView& matrix,
                       FunctionRef<void(const Problem&)> use);

}  // namespace piazzi::internal
