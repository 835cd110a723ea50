#include "piazzi/solver/internal/influence.h"

#include <algorithm>
#include <vector>

#include "piazzi/evaluation/internal/batch_evaluator.h"
#include "piazzi/math/internal/small_cholesky.h"
#include "piazzi/solver/internal/information.h"

namespace piazzi::internal {
namespace {

// One residual and its row-major Jacobian by its free variables, weighted as a solve weights them.
struct Linearized {
  Linearized(Backend& host, const ProblemData& data, ResidualId id) {
    const ProgramBatch batch = BatchOf(data, id.set);
    const int32_t position = data.Find(id)->Position(id.index), zero = 0;
    const bool by_tangent = batch.functor->traits().tangent_sizes != nullptr;
    std::vector<SlotInput> slots;
    std::vector<std::vector<double>> plus_jacobians;
    for (const ProgramSlot& slot : batch.slots) {
      const VariableSet& set = *data.variable_sets[slot.group];
      const int32_t index = slot.index[position];
      const VariableId variable = HandleOf(data, slot.group, index);
      SlotInput& input = slots.emplace_back(
          SlotInput{set.size, set.tangent, HasColumns(data, variable), &zero, set.Values(index)});
      if (!input.free) continue;
      variables.push_back(variable);
      columns += set.tangent;
      if (by_tangent || set.ManifoldOf(index) == nullptr) continue;
      double* plus = plus_jacobians.emplace_back(set.size * set.tangent).data();
      set.ManifoldOf(index)->PlusJacobian(input.values, plus);
      input.plus_jacobians = plus;
    }
    residual.resize(batch.rows());
    jacobian.resize(residual.size() * columns);
    std::vector<SlotOutput> outputs;
    double* next = jacobian.data();
    for (const SlotInput& slot : slots) {
      outputs.push_back({next, 0, columns});
      next += slot.free ? slot.tangent : 0;
    }
    BatchInput input = InputOf(batch, slots);
    input.order = &position;
    std::vector<double> scratch(ResidualScratchSize(input));
    host.kernels<ResidualKernels>().Linearize(
        input, {0, 1}, {outputs.data(), false, residual.data()}, scratch.data());
  }

  std::vector<VariableId> variables;
  std::vector<double> residual, jacobian;
  int columns = 0;
};

}  // namespace

double Influence(Backend& host, const ProblemData& data, const Covariance& covariance,
                 ResidualId residual, double others_variance) {
  // Nothing else checks a residual that alone places a variable, and it would give 0 / 0.
  constexpr double kLeastRedundancy = 1e-4;
  Linearized at(host, data, residual);
  const int rows = static_cast<int>(at.residual.size()), columns = at.columns;
  const std::vector<double> joint = *covariance.Joint(at.variables);
  std::vector<double> redundancy(TriangleSize(rows));
  for (int a = 0; a < rows; ++a) {
    redundancy[InTriangle(a, a)] = 1 + kLeastRedundancy;
    for (int j = 0; j < columns; ++j) {
      double sum = 0;
      for (int i = 0; i < columns; ++i)
        sum += at.jacobian[a * columns + i] * joint[i * columns + j];
      for (int b = 0; b <= a; ++b)
        redundancy[InTriangle(a, b)] -= sum * at.jacobian[b * columns + j];
    }
  }
  // With R for that redundancy, the error is R^-1 r, and the others' part of its variance R^-1 - I.
  const auto entry_of = [&](int a, int b) {
    return redundancy[InTriangle(std::max(a, b), std::min(a, b))];
  };
  std::vector<double> variance(redundancy.size());
  for (int a = 0; a < rows; ++a) {
    for (int b = 0; b <= a; ++b) {
      double square = 0;
      for (int k = 0; k < rows; ++k) square += entry_of(a, k) * entry_of(k, b);
      variance[InTriangle(a, b)] =
          others_variance * entry_of(a, b) + (1 - others_variance) * square;
    }
  }
  InvertPackedFactor(rows, variance.data());
  Whiten(rows, variance.data(), at.residual.data());
  double influence = 0;
  for (const double entry : at.residual) influence += entry * entry;
  return influence;
}

}  // namespace piazzi::internal
