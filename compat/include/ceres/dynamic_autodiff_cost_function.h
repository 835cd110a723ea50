#pragma once

#include <glog/logging.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "ceres/dynamic_cost_function.h"
#include "ceres/internal/autodiff.h"
#include "ceres/internal/ownership.h"

namespace ceres {

// Differentiates `template <typename T> bool operator()(T const* const* blocks, T* residuals)
// const`, by Stride values in each call.
template <typename CostFunctor, int Stride = 4>
class DynamicAutoDiffCostFunction : public DynamicCostFunction {
 public:
  explicit DynamicAutoDiffCostFunction(CostFunctor* functor, Ownership ownership = TAKE_OWNERSHIP)
      : functor_(functor, {ownership}) {}
  explicit DynamicAutoDiffCostFunction(std::unique_ptr<CostFunctor> functor)
      : DynamicAutoDiffCostFunction(functor.release()) {}
  // Makes the functor from these arguments.
  template <typename... Arguments, internal::IfMakes<CostFunctor, Arguments...> = 0>
  explicit DynamicAutoDiffCostFunction(Arguments&&... arguments)
      : DynamicAutoDiffCostFunction(new CostFunctor(std::forward<Arguments>(arguments)...)) {}

  bool Evaluate(double const* const* parameters, double* residuals,
                double** jacobians) const override {
    const std::vector<int32_t>& sizes = parameter_block_sizes();
    const int value_count = std::accumulate(sizes.begin(), sizes.end(), 0);
    if (jacobians == nullptr || std::all_of(jacobians, jacobians + sizes.size(),
                                            [](double* block) { return block == nullptr; })) {
      return (*functor_)(parameters, residuals);
    }

    internal::Scratch<JetT, DYNAMIC> jets(value_count + num_residuals());
    std::vector<const JetT*> blocks(sizes.size());
    std::vector<Column> columns;
    columns.reserve(value_count);
    JetT* next = jets.data();
    for (size_t block = 0; block < sizes.size(); ++block) {
      blocks[block] = next;
      for (int k = 0; k < sizes[block]; ++k, ++next) {
        next->a = parameters[block][k];
        if (jacobians[block] != nullptr)
          columns.push_back({next, jacobians[block] + k, sizes[block]});
      }
    }
    for (size_t first = 0; first < columns.size(); first += Stride) {
      const auto count = static_cast<int>(std::min<size_t>(Stride, columns.size() - first));
      if (!Differentiate(blocks.data(), &columns[first], count, next)) return false;
    }
    for (int row = 0; row < num_residuals(); ++row) residuals[row] = next[row].a;
    return true;
  }

  const CostFunctor& functor() const { return *functor_; }

 private:
  using JetT = Jet<double, Stride>;

  // A value whose derivatives are wanted, and where they go.
  struct Column {
    JetT* variable;
    double* top;
    int row_stride;
  };

  bool Differentiate(const JetT* const* blocks, const Column* columns, int count,
                     JetT* outputs) const {
    std::fill_n(outputs, num_residuals(), JetT(std::numeric_limits<double>::quiet_NaN()));
    for (int k = 0; k < count; ++k) columns[k].variable->v[k] = 1;
    if (!(*functor_)(blocks, outputs)) return false;
    for (int k = 0; k < count; ++k) {
      columns[k].variable->v[k] = 0;
      for (int row = 0; row < num_residuals(); ++row) {
        columns[k].top[row * columns[k].row_stride] = outputs[row].v[k];
      }
    }
    return true;
  }

  internal::MaybeOwned<CostFunctor> functor_;
};

}  // namespace ceres
