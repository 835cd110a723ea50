// The normal equations of some of a problem's residuals in some of its variables, at the caller's
// values, outside any solve.
#pragma once

#include <cstdint>
#include <vector>

#include "base/array.h"
#include "linear_solvers/cholesky/block_pattern.h"
#include "solver/linearization/subset.h"

namespace piazzi::internal {

// Each numbered variable is a block, and the others count as constant.
BlockPattern SubsetPattern(ThreadPool& threads, const ProblemData& data,
                           const std::vector<ResidualList>& residuals,
                           const VariableNumbers& blocks);

// The sums of a SubsetJacobian, which is never stored whole. The arguments outlive its calls.
class NormalEquations {
 public:
  // J'J, laid out by the pattern, and with DoubleDouble also J'r.
  template <typename T>
  struct Sums {
    Array<T> matrix, gradient;
  };

  NormalEquations(Backend& host, const ProblemData& data, std::vector<ResidualList> residuals,
                  const VariableNumbers& blocks);

  const BlockPattern& pattern() const { return pattern_; }
  // The most residuals that read one variable.
  int64_t max_terms() const;
  // With J's columns scaled to unit length, a unit direction v is null if |J v|^2 is below
  // `wanted`, or if the errors of the derivatives can explain it.
  double RankTolerance(double wanted) const;

  // T is double or DoubleDouble. It throws if a residual or a derivative is not finite.
  template <typename T>
  Sums<T> Sum() const;

 private:
  Backend& host_;
  const ProblemData& data_;
  std::vector<ResidualList> residuals_;
  const VariableNumbers& blocks_;
  BlockPattern pattern_;
};

}  // namespace piazzi::internal
