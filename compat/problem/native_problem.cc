#include "compat/problem/native_problem.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/guard.h"
#include "compat/problem/access.h"
#include "compat/problem/cost_batch.h"
#include "piazzi/math/internal/small_cholesky.h"
#include "solver/problem/problem_data.h"

namespace ceres::internal {

NativeProblem::NativeProblem(const ProblemStore& store, const Rules& rules)
    : store_(store), rules_(rules), places_(store.slot_count()) {
  problem_.data().ordering = store.ordering();
  FindNeighbours();
  AddVariables();
  if (counts_.bounds) AddBounds();
  AddResiduals();
}

void NativeProblem::FindNeighbours() {
  const auto meet = [](int32_t& neighbour, int32_t slot) {
    if (neighbour != slot) neighbour = neighbour == kUnused ? slot : kNone;
  };
  for (const ResidualBlock* residual : store_.residuals()) {
    const int32_t *first = residual->slots.data(), *last = first + residual->slots.size() - 1;
    for (const int32_t* slot = first; slot <= last; ++slot) {
      meet(places_[*slot].before, slot == first ? kNone : slot[-1]);
      meet(places_[*slot].after, slot == last ? kNone : slot[1]);
    }
  }
}

// A block whose manifold only holds coordinates becomes a flat one, whose bounds hold them. Its
// other bounds then get the solver's full treatment.
bool NativeProblem::IsBoxed(const ParameterBlock& block) const {
  return rules_.bounds && block.HasBounds() && !block.IsConstant() &&
         (block.manifold == nullptr || Access::MovingCoordinates(*block.manifold) != nullptr);
}

bool NativeProblem::Joins(int32_t slot, int32_t next) const {
  if (slot < 0 || next < 0 || places_[slot].after != next || places_[next].before != slot)
    return false;
  const ParameterBlock &first = store_.block(slot), &second = store_.block(next);
  return first.IsConstant() == second.IsConstant() && !first.HasBounds() && !second.HasBounds();
}

void NativeProblem::AddVariables() {
  BlockChain chain;
  for (const int32_t slot : store_.slots_in_order()) {
    if (places_[slot].before == kUnused || Joins(places_[slot].before, slot)) continue;
    // A long run is cut into variables that can still be eliminated.
    for (int32_t next = slot; next != kNone;) {
      const int32_t head = next;
      chain.clear();
      int tangent = 0;
      do {
        tangent += chain.emplace_back(&store_.block(next))->tangent;
        next = Joins(next, places_[next].after) ? places_[next].after : kNone;
      } while (next != kNone &&
               tangent + store_.block(next).tangent <= piazzi::internal::kLargestEliminated);
      AddChain(head, chain);
    }
  }

  for (Array& array : arrays_) {
    array.variables = problem_.AddVariables(array.values, array.size,
                                            array.curved ? array.manifolds[0] : nullptr);
    piazzi::internal::ThrowIfError(problem_.TakeError());
    if (array.constant) piazzi::internal::ThrowIfError(problem_.SetConstant(array.variables));
    if (array.manifolds.size() < 2) continue;
    piazzi::internal::VariableSet& set = *problem_.data().FindWhole(array.variables.first);
    set.manifold = nullptr;
    set.own_manifolds = std::move(array.manifolds);
  }
}

void NativeProblem::AddChain(int32_t slot, const BlockChain& chain) {
  Array shape;
  shape.constant = chain[0]->IsConstant();
  for (const ParameterBlock* block : chain) {
    const bool curved = block->manifold != nullptr && !shape.constant && !IsBoxed(*block);
    shape.size += block->size;
    shape.tangent += curved ? block->tangent : block->size;
    shape.curved |= curved;
  }
  auto array = std::find_if(arrays_.begin(), arrays_.end(), [&](const Array& known) {
    return known.size == shape.size && known.tangent == shape.tangent &&
           known.constant == shape.constant && known.curved == shape.curved;
  });
  if (array == arrays_.end()) array = arrays_.insert(array, std::move(shape));
  if (array->curved) AddManifold(*array, chain);

  int value = 0, tangent = 0;
  for (const ParameterBlock* block : chain) {
    Place& place = places_[std::exchange(slot, places_[slot].after)];
    place.array = static_cast<int32_t>(array - arrays_.begin());
    place.index = array->count;
    place.first_value = std::exchange(value, value + block->size);
    place.first_tangent = std::exchange(tangent, tangent + block->tangent);
    array->values.insert(array->values.end(), block->values, block->values + block->size);
    if (array->constant) continue;
    ++counts_.parameter_blocks;
    counts_.values += block->size;
    counts_.tangents += block->tangent;
    if (!rules_.bounds || !block->HasBounds()) continue;
    counts_.bounds = true;
    block->Project(&array->values[array->values.size() - block->size]);
  }
  ++array->count;
}

void NativeProblem::AddManifold(Array& array, const BlockChain& chain) {
  auto& manifolds = array.manifolds;
  if (!manifolds.empty() && static_cast<const JoinedManifold&>(*manifolds.back()).Serves(chain)) {
    if (manifolds.size() > 1) manifolds.push_back(manifolds.back());
    return;
  }
  if (manifolds.size() == 1) manifolds.resize(array.count, manifolds[0]);
  manifolds.push_back(std::make_shared<JoinedManifold>(chain, array.size, array.tangent));
}

void NativeProblem::AddBounds() {
  for (const int32_t slot : store_.slots_in_order()) {
    const ParameterBlock& block = store_.block(slot);
    if (places_[slot].array == kNone || !IsBoxed(block)) continue;
    const auto* moving =
        block.manifold != nullptr ? Access::MovingCoordinates(*block.manifold) : nullptr;
    for (int k = 0; k < block.size; ++k) {
      double lower = block.Lower(k) > -kNoBound ? block.Lower(k) : -HUGE_VAL;
      double upper = block.Upper(k) < kNoBound ? block.Upper(k) : HUGE_VAL;
      if (moving != nullptr && !std::binary_search(moving->begin(), moving->end(), k)) {
        lower = upper = Values(slot)[k];
      }
      piazzi::internal::ThrowIfError(problem_.SetBounds(ColumnOf(slot).variable, k, lower, upper));
    }
  }
}

void NativeProblem::AddResiduals() {
  // The evaluator, the rows, and the array of each variable.
  using Shape = std::tuple<StridedEvaluator, int, std::vector<int32_t>>;
  struct Batch {
    Shape shape;
    CostBatch costs;
    size_t first_indices = 0;
  };
  std::vector<Batch> batches;
  absl::flat_hash_map<Shape, size_t> batch_of_shape;
  size_t latest = 0;

  Shape shape;
  auto& [evaluator, rows, arrays] = shape;
  for (const ResidualBlock* residual : store_.residuals()) {
    evaluator = residual->evaluator;
    rows = residual->rows;
    arrays.clear();
    bool moves = false;
    for (const int32_t slot : residual->slots) {
      if (places_[slot].first_value > 0) continue;
      moves |= !arrays_[arrays.emplace_back(places_[slot].array)].constant;
    }
    if (!moves) {
      fixed_.push_back(residual);
      continue;
    }

    if (batches.empty() || batches[latest].shape != shape) {
      latest = batch_of_shape.try_emplace(shape, batches.size()).first->second;
    }
    if (latest == batches.size()) {
      batches.push_back({shape, {rows, evaluator, {}, {}, {}}, indices_.size()});
      indices_.resize(indices_.size() + arrays.size());
    }
    LargeVector<int32_t>* indices = &indices_[batches[latest].first_indices];
    for (const int32_t slot : residual->slots) {
      if (places_[slot].first_value == 0) (indices++)->push_back(places_[slot].index);
    }
    CostBatch& costs = batches[latest].costs;
    if (residual->loss != nullptr && rules_.losses) {
      costs.losses.resize(costs.functions.size());
      costs.losses.push_back(residual->loss);
    }
    costs.functions.push_back(residual->function);
    ++counts_.residual_blocks;
    counts_.rows += rows;
  }

  for (Batch& batch : batches) {
    auto set = std::make_unique<piazzi::internal::ResidualSet>();
    for (const int32_t array : std::get<2>(batch.shape)) {
      batch.costs.slot_sizes.push_back(arrays_[array].size);
      set->variable_sets.push_back(arrays_[array].variables.first.set);
      set->borrowed_indices.emplace_back(indices_[batch.first_indices++]);
    }
    const auto count = static_cast<int64_t>(batch.costs.functions.size());
    set->kernel = MakeFunctor(std::move(batch.costs));
    piazzi::internal::ThrowIfError(InsertBatch(problem_.data(), std::move(set), count).status());
  }
}

NativeProblem::Column NativeProblem::ColumnOf(int32_t slot) const {
  const Place& place = places_[slot];
  if (place.array == kNone || arrays_[place.array].constant) return {};
  const Array& array = arrays_[place.array];
  return {array.variables[place.index], place.first_tangent, array.tangent};
}

const double* NativeProblem::Values(int32_t slot) const {
  const Place& place = places_[slot];
  const Array& array = arrays_[place.array];
  return &array.values[static_cast<size_t>(place.index) * array.size + place.first_value];
}

double NativeProblem::Length() const {
  double square = 0;
  for (const Array& array : arrays_) {
    if (array.constant) continue;
    square =
        std::inner_product(array.values.begin(), array.values.end(), array.values.begin(), square);
  }
  return std::sqrt(square);
}

void NativeProblem::Write() const {
  for (const int32_t slot : store_.slots_in_order()) {
    const ParameterBlock& block = store_.block(slot);
    if (places_[slot].array != kNone && !block.IsConstant())
      std::copy_n(Values(slot), block.size, block.values);
  }
}

}  // namespace ceres::internal
