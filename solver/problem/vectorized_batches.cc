#include "solver/problem/vectorized_batches.h"

#include <algorithm>

namespace piazzi::internal {

Result<Residuals> AddVectorizedBatch(ProblemData& data, std::unique_ptr<VectorizedBatch> batch,
                                     const std::vector<ArraySlot>& slots) {
  if (slots.empty() || batch->traits().rows < 1) {
    return InvalidInput("a residual needs at least one row and at least one variable");
  }
  const int64_t count = slots[0].indices.size();
  auto set = std::make_unique<ResidualSet>();
  for (const auto& [variables, indices] : slots) {
    const VariableSet* array = data.FindWhole(variables.first);
    if (array == nullptr) return Unknown("AddResiduals", variables.first);
    // The batch gathers its variables before anything else looks at the indices.
    const auto outside = [&](int32_t index) { return index < 0 || index >= array->handles.live(); };
    if (indices.size() != count || std::any_of(indices.begin(), indices.end(), outside)) {
      return InvalidInput("each slot needs one index within its array for each residual");
    }
    set->variable_sets.push_back(variables.first.set);
    set->borrowed_indices.emplace_back(indices);
  }
  set->kernel = std::move(batch);
  return InsertBatch(data, std::move(set), count);
}

void ComputeVectorizedBatch(const ProblemData& data, int32_t set, bool derivatives) {
  const ResidualSet& residuals = *data.residual_sets[set];
  const VectorizedBatch* batch = VectorizedBatch::Of(*residuals.kernel);
  if (batch == nullptr || residuals.count() == 0) return;
  batch->Forget();
  for (int slot = 0; slot < batch->traits().slot_count; ++slot) {
    batch->Load(slot, residuals.Indices(slot),
                data.variable_sets[residuals.variable_sets[slot]]->values.data());
  }
  batch->Compute(derivatives);
}

}  // namespace piazzi::internal
