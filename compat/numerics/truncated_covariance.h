// The covariance by a truncated singular value decomposition of J. Unlike EstimateCovariance it
// depends on the variables' units, as the Ceres API demands.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "piazzi/solver/covariance.h"
#include "solver/linearization/normal_equations.h"

namespace piazzi::internal {

struct Truncation {
  // A direction is weak if its singular value, over the largest, is below the root of this.
  double min_reciprocal_condition = 0;
  // So many of the weakest directions are dropped, and it is an error if a weak one is left. If it
  // is negative, all weak ones are dropped.
  int64_t dropped = 0;
};

class TruncatedCovariance {
 public:
  // Throws a Failure.
  TruncatedCovariance(const Problem& problem, const Truncation& truncation, Context& context);

  // As Covariance::Cross, for variables that are not constant.
  std::vector<double> Cross(Span<const VariableId> rows, Span<const VariableId> columns) const;

 private:
  bool TrySparse(const Problem& problem, const NormalEquations& equations,
                 const Truncation& truncation, Context& context);

  Context context_;
  VariableNumbers blocks_;
  std::vector<int64_t> first_row_;
  // One or the other: the sparse covariance serves if only the null space is to be dropped.
  std::optional<Covariance> sparse_;
  std::vector<double> root_;  // Row-major, with a column for each direction that is kept.
  int64_t rank_ = 0;
};

}  // namespace piazzi::internal
