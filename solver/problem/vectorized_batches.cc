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
    const VariableSet* array = data.FindArray(variables.first);
    if (array == nullptr) return Unknown("AddResiduals", variables.first);
    // The batch gathers its variables before anything else looks at the indices.
    const auto outside = [&](int32_t index) {
      return index < 0 || index >= array->handles.capacity();
    };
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
  ComputeVectorizedBatch(data, set, derivatives,
                         [&](int32_t variables, int32_t index) -> const double* {
                           return data.variable_sets[variables]->Values(index);
                         });
}

void ComputeVectorizedBatch(const ProblemData& data, int32_t set, bool derivatives,
                            FunctionRef<const double*(int32_t, int32_t)> values) {
  const ResidualSet& residuals = *data.residual_sets[set];
  const VectorizedBatch* batch = VectorizedBatch::Of(*residuals.kernel);
  if (batch == nullptr || residuals.count() == 0) return;
  batch->Forget();
  std::vector<int32_t> distinct, ranks(residuals.count());
  std::vector<double> gathered;
  for (int slot = 0; slot < batch->traits().slot_count; ++slot) {
    const int32_t variables = residuals.variable_sets[slot];
    const int64_t size = data.variable_sets[variables]->size;
    const int32_t* index = residuals.Indices(slot);
    distinct.assign(index, index + residuals.count());
    std::sort(distinct.begin(), distinct.end());
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    gathered.clear();
    for (const int32_t variable : distinct) {
      const double* own = values(variables, variable);
      gathered.insert(gathered.end(), own, own + size);
    }
    for (int32_t& rank : ranks) {
      rank = static_cast<int32_t>(std::lower_bound(distinct.begin(), distinct.end(), *index++) -
                                  distinct.begin());
    }
    batch->Load(slot, ranks.data(), gathered.data());
  }
  batch->Compute(derivatives);
}

}  // namespace piazzi::internal
