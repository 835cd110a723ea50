// The information J'J that some of a problem's residuals give on some of its variables, at the
// caller's values, outside any solve.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/internal/function_ref.h"
#include "piazzi/linear_solvers/block_pattern.h"
#include "piazzi/solver/internal/problem_data.h"

namespace piazzi::internal {

// Directions whose curvature is below this share of the diagonal's are lost in rounding.
inline constexpr double kRankTolerance = 1e-13;

// Ascending positions in one residual set.
struct ResidualList {
  int32_t set = 0;
  std::vector<int32_t> positions;
};

// The residuals for which wanted(set, position) holds. It throws if any residual has a bad index.
std::vector<ResidualList> SelectResiduals(const ProblemData& data,
                                          FunctionRef<bool(const ResidualSet&, int32_t)> wanted);
// Numbers some of a problem's variables. It keeps no reference to the problem.
class VariableNumbers {
 public:
  explicit VariableNumbers(const ProblemData& data);

  // Does nothing to a variable that has its number.
  void Add(VariableId variable);
  const std::vector<VariableId>& variables() const { return variables_; }
  // -1 if it has none.
  int32_t At(int32_t set, int32_t index) const { return numbers_[set][index]; }
  // The same, for a handle that may be stale or foreign.
  int32_t Find(VariableId variable) const;

 private:
  std::vector<std::vector<int32_t>> numbers_;
  std::vector<VariableId> variables_;
};

// By the variables' tangent vectors, with each residual weighted as a solve would weight it.
struct Information {
  BlockPattern pattern;
  std::vector<double> matrix, gradient;
};

// Each numbered variable is a block, and the others count as constant. It throws if a residual or a
// derivative is not finite.
Information GatherInformation(Backend& host, const ProblemData& data,
                              const std::vector<ResidualList>& residuals,
                              const VariableNumbers& blocks);

}  // namespace piazzi::internal
