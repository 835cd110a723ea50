// Removing variables from a problem without losing what their residuals say about the others.
#pragma once

#include <vector>

#include "piazzi/base/span.h"
#include "piazzi/base/status.h"
#include "piazzi/solver/problem.h"

namespace piazzi {

// The residual R Minus(x, x0) + e, where x0 holds the values that its variables had when it was
// made. R, e and x0 never change, and R has full row rank.
struct MarginalPrior {
  ResidualId residual;  // Not ok() if there was nothing to keep.
  std::vector<VariableId> variables;
};

// Replaces the variables, and the residuals that read them, by one prior on the other variables of
// those residuals. It linearises at the present values, with the weights that losses give there.
// Constant variables count as exactly known, and bounds are ignored.
//
// Members of AddVariables arrays and of AddResiduals batches cannot be removed singly: they are
// made constant and switched off instead. After an error the problem is as it was.
Result<MarginalPrior> Marginalize(Problem& problem, Span<const VariableId> variables);

// The same for one variable.
inline Result<MarginalPrior> Marginalize(Problem& problem, VariableId variable) {
  return Marginalize(problem, {&variable, 1});
}

}  // namespace piazzi
