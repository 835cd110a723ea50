#include "piazzi/solver/internal/whole_batches.h"

#include <algorithm>

namespace piazzi::internal {

Result<Residuals> AddWholeBatch(ProblemData& data, std::unique_ptr<WholeBatch> batch,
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
    set->borrowed_indices.push_back(indices.data());
  }
  data.cache.reset();
  set->functor = std::move(batch);
  set->handles.MakeBulk(static_cast<int32_t>(count));
  const uint64_t serial = set->handles.serial(0);
  return Residuals{{{ProblemData::Insert(data.residual_sets, std::move(set)), 0, serial}}, count};
}

void ComputeWholeBatches(const ProblemData& data, bool derivatives) {
  std::vector<const WholeBatch*> batches;
  for (const auto& set : data.residual_sets) {
    const WholeBatch* batch = set != nullptr ? WholeBatch::Of(*set->functor) : nullptr;
    if (batch == nullptr || set->count() == 0) continue;
    batch->Forget();
    for (int slot = 0; slot < batch->traits().slot_count; ++slot) {
      batch->Load(slot, set->Indices(slot), data.variable_sets[set->variable_sets[slot]]->values);
    }
    batches.push_back(batch);
  }
  for (const WholeBatch* batch : batches) batch->Compute(derivatives);
}

}  // namespace piazzi::internal
