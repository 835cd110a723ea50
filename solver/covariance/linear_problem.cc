#include "solver/covariance/linear_problem.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "evaluation/batch_evaluator.h"
#include "linear_solvers/cholesky/pattern_of_rows.h"
#include "solver/problem/vectorized_batches.h"

namespace piazzi::internal {
namespace {

// For each variable of a set, by its index.
std::vector<double> PlusJacobiansOf(const VariableSet& set) {
  if (set.manifold == nullptr && set.own_manifolds.empty()) return {};
  const int64_t size = int64_t{set.size} * set.tangent;
  std::vector<double> jacobians(set.handles.capacity() * size);
  for (int32_t index = 0; index < set.handles.capacity(); ++index) {
    if (set.handles.serial(index) == 0) continue;
    set.ManifoldOf(index)->PlusJacobian(set.Values(index), jacobians.data() + index * size);
  }
  return jacobians;
}

// target += left' right, where the target is a block of a pattern.
void AddProduct(const LinearProblem::Cell& left, const LinearProblem::Cell& right, int rows,
                double* target) {
  for (int i = 0; i < left.width; ++i, target += PaddedWidth(right.width)) {
    for (int j = 0; j < right.width; ++j) {
      double sum = 0;
      for (int r = 0; r < rows; ++r) {
        sum += left.values[r * left.width + i] * right.values[r * right.width + j];
      }
      target[j] += sum;
    }
  }
}

}  // namespace

LinearProblem::LinearProblem(const ProblemData& data)
    : data_(data), batches_(data.residual_sets.size()) {
  std::vector<std::vector<int32_t>> blocks(data.variable_sets.size());
  for (int32_t set = 0; set < static_cast<int32_t>(blocks.size()); ++set) {
    const VariableSet* variables = data.variable_sets[set].get();
    for (int32_t index = 0; variables != nullptr && index < variables->handles.capacity();
         ++index) {
      const VariableId variable = HandleOf(data, set, index);
      const bool free = data.Find(variable) != nullptr && HasColumns(data, variable);
      blocks[set].push_back(free ? static_cast<int32_t>(first_column_.size()) - 1 : -1);
      if (free) first_column_.push_back(order() + variables->tangent);
    }
  }
  for (int32_t set = 0; set < static_cast<int32_t>(batches_.size()); ++set) {
    if (data.residual_sets[set] == nullptr) continue;
    CheckIndices(data, set, {0, data.residual_sets[set]->count()});
    AddBatch(*data.residual_sets[set], blocks, batches_[set]);
  }
}

void LinearProblem::AddBatch(const ResidualSet& set,
                             const std::vector<std::vector<int32_t>>& blocks, Batch& batch) {
  const int rows = set.kernel->traits().rows;
  const int64_t count = set.count(), slots = static_cast<int64_t>(set.variable_sets.size());
  batch.first_residual = residual_count();
  batch.residuals.resize(count * rows);
  batch.cells.resize(count * slots);
  for (int64_t slot = 0; slot < slots; ++slot) {
    const int width = data_.variable_sets[set.variable_sets[slot]]->tangent;
    const double* values = batch.derivatives.emplace_back(count * rows * width).data();
    for (int64_t i = 0; i < count; ++i) {
      const int32_t block = blocks[set.variable_sets[slot]][set.Indices(slot)[i]];
      batch.cells[i * slots + slot] = {values + i * rows * width, first_column_[std::max(block, 0)],
                                       block, width};
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    residuals_.push_back(
        {batch.residuals.data() + i * rows, {batch.cells.data() + i * slots, slots}, rows, true});
  }
}

int64_t LinearProblem::Find(ResidualId residual) const {
  return batches_[residual.set].first_residual + data_.Find(residual)->Position(residual.index);
}

void LinearProblem::Linearize(Backend& host) {
  for (int32_t set = 0; set < static_cast<int32_t>(batches_.size()); ++set) {
    if (!batches_[set].residuals.empty()) LinearizeBatch(host, set);
  }
  const auto finite = [](const double* values, int count) {
    return std::all_of(values, values + count, [](double value) { return std::isfinite(value); });
  };
  for (Residual& residual : residuals_) {
    residual.finite = finite(residual.values, residual.rows);
    for (const Cell& cell : residual.cells) {
      residual.finite &= cell.block < 0 || finite(cell.values, residual.rows * cell.width);
    }
  }
}

void LinearProblem::LinearizeBatch(Backend& host, int32_t set) {
  ComputeVectorizedBatch(data_, set, true);
  const ProgramBatch batch = BatchOf(data_, set);
  const bool by_tangent = batch.kernel->traits().tangent_sizes != nullptr;
  std::vector<SlotInput> slots;
  std::vector<SlotOutput> outputs;
  std::vector<std::vector<double>> plus_jacobians;
  for (const ProgramSlot& slot : batch.slots) {
    const VariableSet& variables = *data_.variable_sets[slot.group];
    const std::vector<double>& plus = plus_jacobians.emplace_back(
        by_tangent ? std::vector<double>() : PlusJacobiansOf(variables));
    outputs.push_back({batches_[set].derivatives[slots.size()].data(),
                       batch.rows() * variables.tangent, variables.tangent});
    slots.push_back({variables.size, variables.tangent, true, slot.IndexOnHost(),
                     variables.values.data(),
                     variables.handles.bulk() ? nullptr : variables.pointers.data(),
                     plus.empty() ? nullptr : plus.data()});
  }
  BatchInput input = InputOf(batch, slots);
  input.settings.loss = {};
  input.settings.losses = nullptr;
  std::vector<double> scratch(ResidualScratchSize(input));
  host.kernels<EvaluationKernels>().Linearize(
      input, {0, batch.count}, {outputs.data(), false, batches_[set].residuals.data()},
      scratch.data());
}

BlockPattern LinearProblem::Pattern(const std::vector<bool>& used) const {
  std::vector<std::vector<int32_t>> before(first_column_.size() - 1);
  for (size_t i = 0; i < residuals_.size(); ++i) {
    if (!used[i]) continue;
    for (const Cell& a : residuals_[i].cells) {
      for (const Cell& b : residuals_[i].cells) {
        if (b.block >= 0 && b.block < a.block) before[a.block].push_back(b.block);
      }
    }
  }
  return PatternOfRows(before, [this](int32_t block) {
    return static_cast<int>(first_column_[block + 1] - first_column_[block]);
  });
}

std::vector<double> LinearProblem::NormalMatrix(const BlockPattern& pattern,
                                                const std::vector<bool>& used) const {
  std::vector<double> matrix(pattern.value_count());
  for (size_t i = 0; i < residuals_.size(); ++i) {
    if (!used[i]) continue;
    for (const Cell& a : residuals_[i].cells) {
      for (const Cell& b : residuals_[i].cells) {
        if (b.block < 0 || b.block > a.block) continue;
        AddProduct(a, b, residuals_[i].rows, &matrix[pattern.view().Find(a.block, b.block)]);
      }
    }
  }
  return matrix;
}

std::vector<double> LinearProblem::Diagonal() const {
  std::vector<double> diagonal(order());
  for (const Residual& residual : residuals_) {
    for (const Cell& cell : residual.cells) {
      if (!residual.finite || cell.block < 0) continue;
      const double* value = cell.values;
      for (int row = 0; row < residual.rows; ++row) {
        for (int j = 0; j < cell.width; ++j, ++value) diagonal[cell.column + j] += *value * *value;
      }
    }
  }
  std::replace(diagonal.begin(), diagonal.end(), 0.0, 1.0);
  return diagonal;
}

}  // namespace piazzi::internal
