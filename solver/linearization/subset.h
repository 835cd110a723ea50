// Some of a problem's residuals, and some of its variables.
#pragma once

#include <cstdint>
#include <vector>

#include "piazzi/base/internal/function_ref.h"
#include "solver/problem/problem_data.h"

namespace piazzi::internal {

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

// Numbers the variables that a solve may move, or else the constant ones.
VariableNumbers NumberVariables(const ProblemData& data, bool with_columns);

}  // namespace piazzi::internal
