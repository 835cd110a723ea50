#include "solver/constraints/manifold_bounds.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/guard.h"
#include "solver/problem/problem_data.h"

namespace piazzi::internal {
namespace {

class Identity final : public ResidualFunction {
 public:
  explicit Identity(int size) : size_(size) {}

  int residual_size() const override { return size_; }
  bool Evaluate(const double* const* variables, double* residuals,
                double** jacobians) const override {
    std::copy_n(variables[0], size_, residuals);
    for (int k = 0; jacobians != nullptr && jacobians[0] != nullptr && k < size_ * size_; ++k) {
      jacobians[0][k] = k % (size_ + 1) == 0 ? 1 : 0;
    }
    return true;
  }

 private:
  int size_;
};

}  // namespace

ManifoldBounds::~ManifoldBounds() { RemoveConstraints(); }

void ManifoldBounds::AddConstraints() {
  ProblemData& data = problem_.data();
  for (int32_t place = 0; place < static_cast<int32_t>(data.variable_sets.size()); ++place) {
    const VariableSet* set = data.variable_sets[place].get();
    if (set == nullptr || !set->HasManifold() || set->lower.empty()) continue;
    const auto identity = std::make_shared<Identity>(set->size);
    for (int32_t index = 0; index < set->handles.capacity(); ++index) {
      const VariableId variable = HandleOf(data, place, index);
      const double *lower = &set->lower[int64_t{index} * set->size],
                   *upper = &set->upper[int64_t{index} * set->size];
      const auto finite = [](double bound) { return std::isfinite(bound); };
      if (!HasColumns(data, variable) || (std::none_of(lower, lower + set->size, finite) &&
                                          std::none_of(upper, upper + set->size, finite))) {
        continue;
      }
      variables_.push_back(variable);
      const Limits limits{{lower, lower + set->size}, {upper, upper + set->size}};
      constraints_.emplace_back();
      constraints_.back() = problem_.AddConstraint(limits, identity, {&variable, 1});
      ThrowIfError(problem_.TakeError());
    }
  }
}

void ManifoldBounds::RemoveConstraints() noexcept {
  for (const ResidualId constraint : constraints_) {
    if (constraint.ok()) static_cast<void>(problem_.Remove(constraint));
  }
  constraints_.clear();
}

void ManifoldBounds::Clip() const {
  for (const VariableId variable : variables_) {
    const VariableSet& set = *problem_.data().Find(variable);
    double* values = set.Values(variable.index);
    for (int64_t k = 0, at = int64_t{variable.index} * set.size; k < set.size; ++k, ++at) {
      values[k] = std::clamp(values[k], set.lower[at], set.upper[at]);
    }
  }
}

}  // namespace piazzi::internal
