#pragma once

#include <utility>
#include <vector>

#include "solver/linearization/subset.h"

namespace piazzi::internal {

// Puts the values of a problem's free variables back at its end, unless it is cancelled.
class ValueBackup {
 public:
  explicit ValueBackup(const ProblemData& data) {
    const VariableNumbers free = NumberVariables(data, true);
    for (const VariableId variable : free.variables()) {
      const VariableSet& set = *data.Find(variable);
      double* values = set.Values(variable.index);
      for (int k = 0; k < set.size; ++k) saved_.emplace_back(values + k, values[k]);
    }
  }
  ValueBackup(const ValueBackup&) = delete;
  ValueBackup& operator=(const ValueBackup&) = delete;
  ~ValueBackup() {
    for (const auto& [place, value] : saved_) *place = value;
  }

  void Cancel() { saved_.clear(); }

 private:
  std::vector<std::pair<double*, double>> saved_;
};

}  // namespace piazzi::internal
