// The calls of a Problem that robots need: single variables and residuals, updates, removal,
// marginalisation and constraints.
#pragma once

#include <map>
#include <vector>

#include "piazzi/solver/problem.h"
#include "python/bindings/convert.h"
#include "python/bindings/ready_residuals.h"

namespace piazzi::python {

// By their numbers. That of a single variable is negative, and it counts as an array of one.
using VariableArrays = std::map<int32_t, VariableArray>;

std::vector<VariableId> Select(const VariableArrays& arrays, nb::handle selections);
std::shared_ptr<const Manifold> ManifoldNamed(const std::string& name);

ReadyParameters ReadReadyParameters(nb::dict given);

// For batches that read a single variable, whose index is that in its pool. They last as long as
// this does.
class RepeatedIndices {
 public:
  Span<const int32_t> Of(int32_t index, size_t count) {
    std::vector<std::vector<int32_t>>& runs = runs_[index];
    if (runs.empty() || runs.back().size() < count) runs.emplace_back(count, index);
    return {runs.back().data(), static_cast<int64_t>(count)};
  }

 private:
  std::map<int32_t, std::vector<std::vector<int32_t>>> runs_;
};

// The parts of a bound problem, which outlives this.
struct OnlineProblem {
  Problem& problem;
  VariableArrays& variables;
  std::map<int32_t, Residuals>& residuals;
};

void BindOnline(nb::module_& module);

}  // namespace piazzi::python
