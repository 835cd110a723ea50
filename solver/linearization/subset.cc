#include "solver/linearization/subset.h"

namespace piazzi::internal {

std::vector<ResidualList> SelectResiduals(const ProblemData& data,
                                          FunctionRef<bool(const ResidualSet&, int32_t)> wanted) {
  std::vector<ResidualList> lists;
  for (int32_t place = 0; place < static_cast<int32_t>(data.residual_sets.size()); ++place) {
    const ResidualSet* set = data.residual_sets[place].get();
    if (set == nullptr) continue;
    CheckIndices(data, place, {0, set->count()});
    ResidualList list{place, {}};
    for (int32_t position = 0; position < set->count(); ++position) {
      if (wanted(*set, position)) list.positions.push_back(position);
    }
    if (!list.positions.empty()) lists.push_back(std::move(list));
  }
  return lists;
}

VariableNumbers::VariableNumbers(const ProblemData& data) {
  for (const auto& set : data.variable_sets) {
    numbers_.emplace_back(set != nullptr ? set->handles.capacity() : 0, -1);
  }
}

void VariableNumbers::Add(VariableId variable) {
  int32_t& number = numbers_[variable.set][variable.index];
  if (number >= 0) return;
  number = static_cast<int32_t>(variables_.size());
  variables_.push_back(variable);
}

int32_t VariableNumbers::Find(VariableId variable) const {
  if (static_cast<size_t>(variable.set) >= numbers_.size() ||
      static_cast<size_t>(variable.index) >= numbers_[variable.set].size()) {
    return -1;
  }
  const int32_t number = At(variable.set, variable.index);
  return number >= 0 && variables_[number] == variable ? number : -1;
}

VariableNumbers NumberVariables(const ProblemData& data, bool with_columns) {
  VariableNumbers numbers(data);
  for (int32_t set = 0; set < static_cast<int32_t>(data.variable_sets.size()); ++set) {
    if (data.variable_sets[set] == nullptr) continue;
    for (int32_t index = 0; index < data.variable_sets[set]->handles.capacity(); ++index) {
      const VariableId variable = HandleOf(data, set, index);
      if (data.Find(variable) != nullptr && HasColumns(data, variable) == with_columns)
        numbers.Add(variable);
    }
  }
  return numbers;
}

}  // namespace piazzi::internal
