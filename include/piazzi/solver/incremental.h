// Incremental smoothing: following the optimum of a problem that keeps changing.
#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/base/span.h"
#include "piazzi/base/status.h"
#include "piazzi/solver/problem.h"

namespace piazzi {

// How closely Update follows the optimum.
struct UpdateOptions {
  // The share by which the cost may exceed that of the optimum, roughly. It decides which
  // residuals are linearised again, and how far a correction is passed on to older variables.
  double tolerance = 1e-3;
  // The most Gauss-Newton steps in one update. Later updates take up what is left.
  int max_iterations = 8;
};

// What one Update did.
struct UpdateSummary {
  int iterations = 0;       // Gauss-Newton steps.
  bool converged = true;    // False if the limit on iterations came first.
  bool full_solve = false;  // Whether it had to call Solve.
  int64_t linearized = 0;   // Residuals that were linearised, summed over the steps.
  int64_t factored = 0;     // Variables that were eliminated again, summed over the steps.
  int64_t moved = 0;        // Variables whose values were written.
  // Variables that the residuals leave free in some direction, in which they stay where they are.
  // Where several can move together, such as a whole map without a prior, one of them is listed.
  std::vector<VariableId> undetermined;
};

// Moves the variables to the optimum of the problem as it now is, at a cost that follows what has
// changed since the last Update, and not the size of the problem.
//
// The problem keeps a Cholesky factor between updates, and notes every call that changes it,
// Marginalize included. If Gauss-Newton steps go uphill or cross a bound, or if there are
// constraints, the update is a full Solve. It runs on the calling thread. After an error the
// variables are as they were, and the problem can be mended and updated again.
Result<UpdateSummary> Update(Problem& problem, const UpdateOptions& options = {});

// The joint covariance of these variables' tangent vectors, row-major, from the factor that Update
// keeps. That of the newest variables takes microseconds. Constant variables have zeros, and an
// undetermined one is an error.
Result<std::vector<double>> IncrementalCovariance(Problem& problem,
                                                  Span<const VariableId> variables);

// The same for one variable.
inline Result<std::vector<double>> IncrementalCovariance(Problem& problem, VariableId variable) {
  return IncrementalCovariance(problem, {&variable, 1});
}

// Tells Update that the caller has written to a variable that residuals already read.
Status MarkChanged(Problem& problem, VariableId variable);
// Tells Update that the caller has written to a residual's data, or to what its functor refers to.
Status MarkChanged(Problem& problem, ResidualId residual);

}  // namespace piazzi
