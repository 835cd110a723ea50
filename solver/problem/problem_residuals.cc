// The calls of Problem that add, change and remove residuals. Each allocates what it needs before
// it changes anything, so that a failure leaves the problem as it was.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <string_view>

#include "evaluation/run_time_functors.h"
#include "piazzi/solver/problem.h"
#include "solver/problem/problem_data.h"

namespace piazzi {
namespace {

using internal::Guard;
using internal::KernelTraits;
using internal::ProblemData;
using internal::ResidualSet;
using internal::ResidualSettings;
using internal::VariableSet;

Status CheckSlot(const char* call, const KernelTraits& traits, int slot, int size,
                 const VariableSet& set) {
  if (set.size != size) {
    return InvalidInput(absl::StrFormat("%s: slot %d has size %d, but its variable has size %d",
                                        call, slot, size, set.size));
  }
  if (traits.tangent_sizes != nullptr && traits.tangent_sizes[slot] != set.tangent) {
    return InvalidInput(absl::StrFormat(
        "%s: the Jacobian of slot %d has %d columns, but its variable has %d tangents", call, slot,
        traits.tangent_sizes[slot], set.tangent));
  }
  return {};
}

// Types are told apart by address: with Clang, types of one name in the unnamed namespaces of two
// files compare equal. At worst, one type has a pool for each shared library that adds it.
bool Fits(const ResidualSet* pool, const KernelTraits& traits, const void* functor,
          Span<const VariableId> variables) {
  if (pool == nullptr || pool->handles.bulk()) return false;
  const KernelTraits& known = pool->kernel->traits();
  return known.rows == traits.rows && known.slot_count == traits.slot_count &&
         std::equal(variables.begin(), variables.end(), pool->variable_sets.begin(),
                    [](VariableId variable, int32_t set) { return variable.set == set; }) &&
         known.type == traits.type &&
         (traits.shared_bytes == 0 ||
          std::memcmp(pool->kernel->shared(), functor, traits.shared_bytes) == 0);
}

template <typename Make>
int32_t PoolFor(ProblemData& data, const KernelTraits& traits, const void* functor,
                Span<const VariableId> variables, const Make& make) {
  const auto fits = [&](int32_t set) {
    return set >= 0 && Fits(data.residual_sets[set].get(), traits, functor, variables);
  };
  if (fits(data.latest_pool)) return data.latest_pool;
  size_t key = std::hash<std::string_view>()(
      {static_cast<const char*>(functor), static_cast<size_t>(traits.shared_bytes)});
  for (const VariableId variable : variables) key = 31 * key + variable.set;
  for (auto [pool, end] = data.pools.equal_range(key); pool != end; ++pool) {
    if (fits(pool->second)) return data.latest_pool = pool->second;
  }
  auto pool = std::make_unique<ResidualSet>();
  pool->kernel = make();
  pool->pool_key = key;
  pool->own_indices.resize(variables.size());
  for (const VariableId variable : variables) pool->variable_sets.push_back(variable.set);
  const int32_t set = ProblemData::Insert(data.residual_sets, std::move(pool));
  absl::Cleanup undo = [&] { data.residual_sets[set].reset(); };
  data.pools.emplace(key, set);
  std::move(undo).Cancel();
  return data.latest_pool = set;
}

void DropPool(ProblemData& data, int32_t set) {
  auto entry = data.pools.equal_range(data.residual_sets[set]->pool_key).first;
  while (entry->second != set) ++entry;
  data.pools.erase(entry);
  data.residual_sets[set].reset();
}

void AppendIdentities(std::vector<double>& matrices, size_t rows, size_t count) {
  size_t next = matrices.size();
  matrices.resize(count * rows * rows);
  for (; next < matrices.size(); next += rows * rows) {
    for (size_t row = 0; row < rows; ++row) matrices[next + row * (rows + 1)] = 1;
  }
}

template <typename T>
void MakeRoom(std::vector<T>& array, size_t more) {
  if (array.size() + more > array.capacity()) array.reserve(2 * array.size() + more);
}

void MakeRoomForOne(ResidualSet& pool) {
  const KernelTraits& traits = pool.kernel->traits();
  MakeRoom(pool.own_data, traits.data_size);
  for (std::vector<int32_t>& indices : pool.own_indices) MakeRoom(indices, 1);
  MakeRoom(pool.id_at_position, 1);
  MakeRoom(pool.position_of_id, 1);
  ResidualSettings& settings = pool.settings;
  if (!settings.losses.empty()) MakeRoom(settings.losses, 1);
  if (!settings.weights.empty()) MakeRoom(settings.weights, 1);
  if (!settings.limits.empty()) MakeRoom(settings.limits, traits.rows);
  if (!settings.information.empty())
    MakeRoom(settings.information, size_t{1} * traits.rows * traits.rows);
}

ResidualId Append(ProblemData& data, int32_t set, void* functor, const double* numbers,
                  Span<const VariableId> variables) {
  ResidualSet& pool = *data.residual_sets[set];
  const KernelTraits& traits = pool.kernel->traits();
  const int32_t position = pool.count();
  int32_t id = -1;
  absl::Cleanup undo = [&] {
    if (id >= 0) pool.handles.Remove(id);
    if (position == 0) DropPool(data, set);
  };
  MakeRoomForOne(pool);
  id = pool.handles.Add();
  pool.kernel->Append(functor);
  std::move(undo).Cancel();

  pool.own_data.insert(pool.own_data.end(), numbers, numbers + traits.data_size);
  for (int slot = 0; slot < variables.size(); ++slot) {
    pool.own_indices[slot].push_back(variables[slot].index);
  }
  pool.id_at_position.push_back(id);
  pool.position_of_id.resize(pool.handles.capacity());
  pool.position_of_id[id] = position;

  ResidualSettings& settings = pool.settings;
  if (!settings.losses.empty()) settings.losses.emplace_back();
  if (!settings.weights.empty()) settings.weights.push_back(1);
  if (!settings.limits.empty()) settings.limits.resize(settings.limits.size() + traits.rows);
  if (!settings.information.empty())
    AppendIdentities(settings.information, traits.rows, position + 1);
  const ResidualId added{{set, id, pool.handles.serial(id)}};
  data.Note(added);
  return added;
}

// Overwrites the entry at `position` with the last, for an array that has `count` entries or none.
template <typename T>
void MoveLastTo(std::vector<T>& array, size_t position, size_t count) {
  const size_t width = array.size() / count;
  for (size_t k = 0; k < width; ++k) array[position * width + k] = array[(count - 1) * width + k];
  array.resize((count - 1) * width);
}

Status CheckLoss(const Loss& loss) {
  if (loss.scale > 0 && std::isnormal(loss.scale * loss.scale)) return {};
  return InvalidInput(absl::StrFormat(
      "SetLoss: the scale is %g, but must be positive, with a finite square above 0", loss.scale));
}

// The sign of a stored weight says whether the residual is switched on.
double& WeightOf(ResidualSet& set, int32_t id) {
  set.settings.weights.resize(set.count(), 1);
  return set.settings.weights[set.Position(id)];
}

}  // namespace

Result<Residuals> internal::InsertBatch(ProblemData& data, std::unique_ptr<ResidualSet> set,
                                        int64_t count) {
  if (count < 0 || count > std::numeric_limits<int32_t>::max()) {
    return InvalidInput(
        absl::StrFormat("AddResiduals: a batch holds fewer than 2^31 residuals, not %d", count));
  }
  PIAZZI_RETURN_IF_ERROR(data.Restructure("AddResiduals"));
  set->handles.MakeBulk(static_cast<int32_t>(count));
  const uint64_t serial = set->handles.serial(0);
  const Residuals added{{{ProblemData::Insert(data.residual_sets, std::move(set)), 0, serial}},
                        count};
  data.Note(added);
  return added;
}

ResidualId internal::AddPooled(ProblemData& data, std::unique_ptr<ResidualKernel> kernel,
                               const double* numbers, Span<const VariableId> variables) {
  ThrowIfError(data.Restructure("AddResidual"));
  const KernelTraits traits = kernel->traits();
  const int32_t pool = PoolFor(data, traits, &traits, variables, [&] { return std::move(kernel); });
  return Append(data, pool, nullptr, numbers, variables);
}

void internal::RemoveFromPool(ProblemData& data, int32_t set, int32_t position) {
  ResidualSet& pool = *data.residual_sets[set];
  const size_t count = pool.count();
  data.Note(Edit{Edit::kResidual, set, pool.id_at_position[position]});
  if (count == 1) return DropPool(data, set);
  pool.handles.Remove(pool.id_at_position[position]);
  pool.position_of_id[pool.id_at_position.back()] = position;
  pool.kernel->MoveLastTo(position);
  MoveLastTo(pool.id_at_position, position, count);
  MoveLastTo(pool.own_data, position, count);
  for (std::vector<int32_t>& indices : pool.own_indices) MoveLastTo(indices, position, count);
  MoveLastTo(pool.settings.losses, position, count);
  MoveLastTo(pool.settings.weights, position, count);
  MoveLastTo(pool.settings.limits, position, count);
  MoveLastTo(pool.settings.information, position, count);
}

Residuals Problem::AddBatch(FunctorFactory make, const void* functor, Span<const double> data,
                            Span<const VariableId> arrays, const Span<const int32_t>* indices,
                            const int* sizes) {
  return data_->KeepError<Residuals>([&]() -> Result<Residuals> {
    auto set = std::make_unique<ResidualSet>();
    set->kernel = make(functor);
    const KernelTraits& traits = set->kernel->traits();
    const int64_t count = indices[0].size();
    if (data.size() != count * traits.data_size) {
      return InvalidInput(
          absl::StrFormat("AddResiduals: %d residuals need %d numbers of data, not %d", count,
                          count * traits.data_size, data.size()));
    }
    for (int slot = 0; slot < arrays.size(); ++slot) {
      const VariableSet* variables = data_->FindArray(arrays[slot]);
      if (variables == nullptr) return Unknown("AddResiduals", arrays[slot]);
      PIAZZI_RETURN_IF_ERROR(CheckSlot("AddResiduals", traits, slot, sizes[slot], *variables));
      if (indices[slot].size() != count) {
        return InvalidInput(
            absl::StrFormat("AddResiduals: slot %d has %d indices, but slot 0 has %d", slot,
                            indices[slot].size(), count));
      }
      set->variable_sets.push_back(arrays[slot].set);
      set->borrowed_indices.emplace_back(indices[slot]);
    }
    set->borrowed_data = data;
    return InsertBatch(*data_, std::move(set), count);
  });
}

ResidualId Problem::AddToBatch(const KernelTraits& traits, FunctorFactory make, void* functor,
                               const double* data, Span<const VariableId> variables,
                               const int* sizes) {
  return data_->KeepError<ResidualId>([&]() -> Result<ResidualId> {
    for (int slot = 0; slot < variables.size(); ++slot) {
      const VariableSet* set = data_->Find(variables[slot]);
      if (set == nullptr) return Unknown("AddResidual", variables[slot]);
      PIAZZI_RETURN_IF_ERROR(CheckSlot("AddResidual", traits, slot, sizes[slot], *set));
    }
    PIAZZI_RETURN_IF_ERROR(data_->Restructure("AddResidual"));
    const int32_t pool = PoolFor(*data_, traits, functor, variables, [&] { return make(functor); });
    return Append(*data_, pool, functor, data, variables);
  });
}

ResidualId Problem::AddResidual(std::shared_ptr<const ResidualFunction> function,
                                Span<const VariableId> variables) {
  return data_->KeepError<ResidualId>([&]() -> Result<ResidualId> {
    const int rows = function != nullptr ? function->residual_size() : 0;
    if (rows < 1 || variables.size() < 1) {
      return InvalidInput(
          "AddResidual: a residual needs a function, at least one row and at least one variable");
    }
    for (const VariableId variable : variables) {
      if (!Has(variable)) return Unknown("AddResidual", variable);
    }
    PIAZZI_RETURN_IF_ERROR(data_->Restructure("AddResidual"));
    const KernelTraits traits = internal::RunTimeTraits(rows, static_cast<int>(variables.size()));
    const int32_t pool = PoolFor(*data_, traits, &function, variables, [&] {
      std::vector<int> sizes;
      for (const VariableId variable : variables) sizes.push_back(data_->Find(variable)->size);
      return internal::MakeRunTimeFunctors(rows, std::move(sizes));
    });
    return Append(*data_, pool, &function, nullptr, variables);
  });
}

Status Problem::SetLoss(ResidualId residual, const Loss& loss) {
  ResidualSet* set = data_->Find(residual);
  if (set == nullptr) return Unknown("SetLoss", residual);
  data_->Note(residual);
  PIAZZI_RETURN_IF_ERROR(CheckLoss(loss));
  return Guard([&] {
    set->settings.losses.resize(set->count(), set->settings.loss);
    set->settings.loss = {};
    set->settings.losses[set->Position(residual.index)] = loss;
    return Status();
  });
}

Status Problem::SetLoss(const Residuals& residuals, const Loss& loss) {
  ResidualSet* set = data_->FindWhole(residuals.first);
  if (set == nullptr) return Unknown("SetLoss", residuals.first);
  PIAZZI_RETURN_IF_ERROR(CheckLoss(loss));
  set->settings.loss = loss;
  set->settings.losses.clear();
  data_->Note(residuals);
  return {};
}

Status Problem::SetWeight(ResidualId residual, double weight) {
  ResidualSet* set = data_->Find(residual);
  if (set == nullptr) return Unknown("SetWeight", residual);
  data_->Note(residual);
  if (!(weight >= 0 && std::isfinite(weight))) {
    return InvalidInput(absl::StrFormat("SetWeight: %g is negative or not finite", weight));
  }
  return Guard([&] {
    double& stored = WeightOf(*set, residual.index);
    stored = std::copysign(weight, stored);
    return Status();
  });
}

Status Problem::SetEnabled(ResidualId residual, bool enabled) {
  ResidualSet* set = data_->Find(residual);
  if (set == nullptr) return Unknown("SetEnabled", residual);
  data_->Note(residual);
  return Guard([&] {
    double& stored = WeightOf(*set, residual.index);
    stored = std::copysign(stored, enabled ? 1.0 : -1.0);
    return Status();
  });
}

Status Problem::SetSqrtInformation(ResidualId residual, Span<const double> matrix) {
  ResidualSet* set = data_->Find(residual);
  if (set == nullptr) return Unknown("SetSqrtInformation", residual);
  data_->Note(residual);
  const int64_t rows = set->kernel->traits().rows;
  if (matrix.size() != rows * rows ||
      !std::all_of(matrix.begin(), matrix.end(), [](double x) { return std::isfinite(x); })) {
    return InvalidInput(absl::StrFormat(
        "SetSqrtInformation: the matrix must be %d x %d finite numbers; it has %d entries", rows,
        rows, matrix.size()));
  }
  return Guard([&] {
    std::vector<double>& matrices = set->settings.information;
    AppendIdentities(matrices, rows, set->count());
    std::copy(matrix.begin(), matrix.end(), &matrices[set->Position(residual.index) * rows * rows]);
    return Status();
  });
}

Status Problem::SetData(ResidualId residual, Span<const double> data) {
  ResidualSet* set = data_->Find(residual);
  if (set == nullptr) return Unknown("SetData", residual);
  data_->Note(residual);
  if (set->handles.bulk()) {
    return InvalidInput("SetData: a batch of AddResiduals reads the caller's array; write to that");
  }
  const int64_t size = set->kernel->traits().data_size;
  if (data.size() != size) {
    return InvalidInput(
        absl::StrFormat("SetData: the residual has %d numbers of data, not %d", size, data.size()));
  }
  std::copy(data.begin(), data.end(), set->own_data.begin() + set->Position(residual.index) * size);
  return {};
}

Status Problem::Remove(ResidualId residual) {
  const ResidualSet* set = data_->Find(residual);
  if (set == nullptr) return Unknown("Remove", residual);
  if (set->handles.bulk()) {
    return InvalidInput(
        "Remove: the residuals of one AddResiduals call can only go together; use SetEnabled");
  }
  PIAZZI_RETURN_IF_ERROR(data_->Restructure("Remove"));
  RemoveFromPool(*data_, residual.set, set->Position(residual.index));
  return {};
}

Status Problem::Remove(const Residuals& residuals) {
  if (data_->FindWhole(residuals.first) == nullptr) return Unknown("Remove", residuals.first);
  PIAZZI_RETURN_IF_ERROR(data_->Restructure("Remove"));
  data_->residual_sets[residuals.first.set].reset();
  data_->Note(residuals);
  return {};
}

bool Problem::Has(ResidualId residual) const { return data_->Find(residual) != nullptr; }

int64_t Problem::residual_count() const {
  int64_t count = 0;
  for (const auto& set : data_->residual_sets) count += set != nullptr ? set->count() : 0;
  return count;
}

}  // namespace piazzi
