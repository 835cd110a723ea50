// The Gauss-Newton equations of a problem at its present values, for any right-hand side.
#pragma once

#include <map>

#include "solver/sparse_solve.h"

namespace piazzi::internal {

// They are solved as a step's are: a little damped, and by CG only roughly. That suits a
// preconditioner for the whole Hessian. The problem cannot be changed while this lives.
class GaussNewtonSolver {
 public:
  // Throws Failure, as Solve() does.
  GaussNewtonSolver(Problem& problem, const Options& options, Context& context);

  // Replaces b by x in J'J x = b. For each set with free variables there is an array, which may lie
  // anywhere, with the tangent of every variable. It is 0 for those that cannot move.
  void Solve(const std::map<int32_t, ArrayView<double>>& vectors);

 private:
  Options options_;
  SolveClock clock_;
  Summary summary_;
  IterationControl control_;
  SparseSolve solve_;
  SparseModel& model_;
  Array<double> columns_;
  bool solved_before_ = false;
};

}  // namespace piazzi::internal
