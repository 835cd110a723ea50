// The calls of Problem that evaluate residuals at the caller's values, outside any solve.
#include <utility>
#include <vector>

#include "base/guard.h"
#include "evaluation/batch_evaluator.h"
#include "piazzi/solver/problem.h"
#include "solver/problem/problem_data.h"
#include "solver/problem/vectorized_batches.h"

namespace piazzi {
namespace internal {
namespace {

// They keep no state, so several threads may evaluate one problem at once.
EvaluationKernels& SharedKernels() {
  static Context context({/*threads=*/1});
  static EvaluationKernels& kernels = context.host().kernels<EvaluationKernels>();
  return kernels;
}

// Returns the cost of a range of a set, and gives use(piece, residuals) its residuals piece by
// piece.
template <typename Use>
double EvaluateSet(const ProblemData& data, int32_t set, Range range, const Use& use) {
  constexpr int64_t kPiece = 1024;
  CheckIndices(data, set, range);
  ComputeVectorizedBatch(data, set, false);
  const ProgramBatch batch = BatchOf(data, set);
  std::vector<SlotInput> slots;
  for (const ProgramSlot& slot : batch.slots) {
    const VariableSet& variables = *data.variable_sets[slot.group];
    slots.push_back({variables.size, variables.tangent, false, slot.IndexOnHost(),
                     variables.values.data(),
                     variables.handles.bulk() ? nullptr : variables.pointers.data()});
  }
  BatchInput input = InputOf(batch, slots);
  std::vector<double> weights;  // Constraints show their plain values, and cost nothing.
  if (std::exchange(input.limits, nullptr) != nullptr) {
    weights = batch.settings->weights;
    weights.resize(batch.count, 1);
    for (auto i = static_cast<int32_t>(range.begin); i < range.end; ++i) {
      if (IsConstraint(*data.residual_sets[set], i)) weights[i] = 0;
    }
    input.settings.weights = weights.data();
  }
  std::vector<double> scratch(ResidualScratchSize(input));
  std::vector<double> residuals(std::min(kPiece, range.size()) * input.rows);
  double cost = 0;
  for (int64_t first = range.begin; first < range.end; first += kPiece) {
    const Range piece{first, std::min(first + kPiece, range.end)};
    cost += SharedKernels().Residuals(input, piece, residuals.data(), scratch.data());
    use(piece, residuals);
  }
  return cost;
}

}  // namespace

std::vector<double> ResidualsOf(const ProblemData& data, int32_t set) {
  const int rows = data.residual_sets[set]->kernel->traits().rows;
  std::vector<double> all;
  EvaluateSet(data, set, {0, data.residual_sets[set]->count()},
              [&](Range piece, const std::vector<double>& values) {
                all.insert(all.end(), values.begin(), values.begin() + piece.size() * rows);
              });
  return all;
}

}  // namespace internal

using internal::Range;

Result<ResidualValue> Problem::Evaluate(ResidualId residual) const {
  return internal::Guard([&]() -> Result<ResidualValue> {
    const internal::ResidualSet* set = data_->Find(residual);
    if (set == nullptr) return Unknown("Evaluate", residual);
    const int32_t position = set->Position(residual.index);
    ResidualValue value;
    value.cost = internal::EvaluateSet(
        *data_, residual.set, {position, position + 1},
        [&](Range, const std::vector<double>& rows) { value.residual = rows; });
    return value;
  });
}

Result<std::vector<double>> Problem::SquaredNorms(const Residuals& residuals) const {
  return internal::Guard([&]() -> Result<std::vector<double>> {
    const internal::ResidualSet* set = data_->FindWhole(residuals.first);
    if (set == nullptr) return Unknown("SquaredNorms", residuals.first);
    const int rows = set->kernel->traits().rows;
    std::vector<double> norms(set->count());
    internal::EvaluateSet(*data_, residuals.first.set, {0, set->count()},
                          [&](Range piece, const std::vector<double>& values) {
                            for (int64_t k = 0; k < piece.size() * rows; ++k) {
                              norms[piece.begin + k / rows] += values[k] * values[k];
                            }
                          });
    return norms;
  });
}

Result<double> Problem::Cost() const {
  return internal::Guard([&]() -> Result<double> {
    PIAZZI_RETURN_IF_ERROR(data_->error);
    double cost = 0;
    for (size_t set = 0; set < data_->residual_sets.size(); ++set) {
      if (data_->residual_sets[set] == nullptr) continue;
      cost += internal::EvaluateSet(*data_, static_cast<int32_t>(set),
                                    {0, data_->residual_sets[set]->count()},
                                    [](Range, const std::vector<double>&) {});
    }
    return cost;
  });
}

}  // namespace piazzi
