// The calls of Problem that add, change and remove variables. One that fails to allocate leaves the
// problem as it was.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "piazzi/solver/problem.h"
#include "solver/problem/problem_data.h"

namespace piazzi {
namespace {

using internal::Guard;
using internal::PlainManifold;
using internal::ProblemData;
using internal::VariableSet;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Status CheckShape(const char* call, int size, const Manifold* manifold) {
  if (size < 1)
    return InvalidInput(absl::StrFormat("%s: a variable cannot have size %d", call, size));
  if (manifold != nullptr && (manifold->ambient_size() != size || manifold->tangent_size() < 0 ||
                              manifold->tangent_size() > size)) {
    return InvalidInput(absl::StrFormat(
        "%s: a manifold of %d values and %d tangents does not fit a variable of size %d", call,
        manifold->ambient_size(), manifold->tangent_size(), size));
  }
  return {};
}

// The known memory that overlaps the given, or the end of the map.
auto FindOverlap(const ProblemData& data, const double* begin, const double* end) {
  auto next = data.extents.upper_bound(begin);
  if (next != data.extents.begin() && std::prev(next)->second.end > begin) return std::prev(next);
  return next != data.extents.end() && next->first < end ? next : data.extents.end();
}

Status Overlap(const char* call, const ProblemData& data, VariableId known) {
  return InvalidInput(
      absl::StrFormat("%s: the memory overlaps variable %d of set %d, which has size %d", call,
                      known.index, known.set, data.variable_sets[known.set]->size));
}

// Keys are compared by address, since types in the unnamed namespaces of two files may share a
// name.
bool SameManifold(const Manifold* a, const Manifold* b) {
  const auto* first = dynamic_cast<const PlainManifold*>(a);
  const auto* second = dynamic_cast<const PlainManifold*>(b);
  if (first == nullptr || second == nullptr) return a == b;
  return first->gpu_key() == second->gpu_key() &&
         std::memcmp(first->bytes(), second->bytes(), first->byte_count()) == 0;
}

std::unique_ptr<VariableSet> MakeSet(int size, const Manifold* manifold) {
  auto set = std::make_unique<VariableSet>();
  set->size = size;
  set->tangent = manifold != nullptr ? manifold->tangent_size() : size;
  return set;
}

// Gives each value of the set its two bounds. The arrays grow together or not at all.
void SizeBounds(VariableSet& set) {
  const size_t before = set.lower.size();
  set.lower.resize(size_t{1} * set.handles.capacity() * set.size, -kInfinity);
  absl::Cleanup undo = [&] { set.lower.resize(before); };
  set.upper.resize(set.lower.size(), kInfinity);
  std::move(undo).Cancel();
}

// Run-time manifolds of one shape share a pool, since programs often make one for each variable.
int32_t PoolFor(ProblemData& data, int size, const std::shared_ptr<const Manifold>& manifold,
                bool own_manifold) {
  for (size_t place = 0; place < data.variable_sets.size(); ++place) {
    const VariableSet* set = data.variable_sets[place].get();
    if (set == nullptr || set->handles.bulk() || set->size != size) continue;
    if (set->own_manifolds.empty() ? SameManifold(set->manifold.get(), manifold.get())
                                   : own_manifold && set->tangent == manifold->tangent_size()) {
      return static_cast<int32_t>(place);
    }
  }
  auto set = MakeSet(size, manifold.get());
  if (!own_manifold) set->manifold = manifold;
  return ProblemData::Insert(data.variable_sets, std::move(set));
}

VariableId AddToPool(ProblemData& data, double* values, int size,
                     std::shared_ptr<const Manifold> manifold) {
  const bool own_manifold =
      manifold != nullptr && dynamic_cast<const PlainManifold*>(manifold.get()) == nullptr;
  const int32_t place = PoolFor(data, size, manifold, own_manifold);
  VariableSet& set = *data.variable_sets[place];
  int32_t index = -1;
  absl::Cleanup undo = [&] {
    if (index >= 0) set.handles.Remove(index);
    if (set.handles.live() == 0) data.variable_sets[place].reset();
  };
  index = set.handles.Add();
  const size_t capacity = set.handles.capacity();
  set.pointers.resize(capacity);
  if (own_manifold) set.own_manifolds.resize(capacity);
  if (!set.constant.empty()) set.constant.resize(capacity);
  if (!set.lower.empty()) SizeBounds(set);
  const VariableId variable{{place, index, set.handles.serial(index)}};
  data.extents.emplace(values, ProblemData::Extent{values + size, variable});
  std::move(undo).Cancel();

  set.pointers[index] = values;
  if (own_manifold) set.own_manifolds[index] = std::move(manifold);
  return variable;
}

// Removes the single residuals that read a variable, or any of its set if `index` is -1.
Status RemoveReaders(ProblemData& data, int32_t set, int32_t index) {
  const auto reads = [&](const internal::ResidualSet& residuals, int32_t position) {
    for (size_t slot = 0; slot < residuals.variable_sets.size(); ++slot) {
      if (residuals.variable_sets[slot] == set &&
          (index < 0 || residuals.Indices(slot)[position] == index)) {
        return true;
      }
    }
    return false;
  };
  const auto reads_set = [&](size_t place) {
    const internal::ResidualSet* residuals = data.residual_sets[place].get();
    return residuals != nullptr &&
           std::count(residuals->variable_sets.begin(), residuals->variable_sets.end(), set) > 0;
  };
  const auto places = static_cast<int32_t>(data.residual_sets.size());
  for (int32_t place = 0; place < places; ++place) {
    if (index >= 0 || !reads_set(place) || !data.residual_sets[place]->handles.bulk()) continue;
    return InvalidInput(absl::StrFormat(
        "Remove: batch %d reads the variables of set %d; remove that batch first", place, set));
  }
  PIAZZI_RETURN_IF_ERROR(data.Restructure("Remove"));
  for (int32_t pool = 0; pool < places; ++pool) {
    if (!reads_set(pool)) continue;
    for (int32_t position = data.residual_sets[pool]->count() - 1; position >= 0; --position) {
      if (!reads(*data.residual_sets[pool], position)) continue;
      if (data.residual_sets[pool]->handles.bulk()) {
        data.residual_sets[pool].reset();
        data.Note(internal::Edit{internal::Edit::kResidual, pool, internal::Edit::kAll});
        break;
      }
      RemoveFromPool(data, pool, position);
    }
  }
  return {};
}

}  // namespace

VariableArray Problem::AddVariables(Span<double> values, int size,
                                    std::shared_ptr<const Manifold> manifold) {
  return data_->KeepError<VariableArray>([&]() -> Result<VariableArray> {
    PIAZZI_RETURN_IF_ERROR(CheckShape("AddVariables", size, manifold.get()));
    const int64_t count = values.size() / size;
    if (values.size() % size != 0 || count < 0 || count > std::numeric_limits<int32_t>::max()) {
      return InvalidInput(absl::StrFormat(
          "AddVariables: %d values are not a whole number, below 2^31, of variables of size %d",
          values.size(), size));
    }
    if (const auto known = FindOverlap(*data_, values.begin(), values.end());
        count > 0 && known != data_->extents.end()) {
      return Overlap("AddVariables", *data_, known->second.first);
    }
    PIAZZI_RETURN_IF_ERROR(data_->Restructure("AddVariables"));
    auto set = MakeSet(size, manifold.get());
    set->handles.MakeBulk(static_cast<int32_t>(count));
    set->values = values;
    set->manifold = std::move(manifold);
    const uint64_t serial = set->handles.serial(0);
    const VariableId first{{ProblemData::Insert(data_->variable_sets, std::move(set)), 0, serial}};
    absl::Cleanup undo = [&] { data_->variable_sets[first.set].reset(); };
    if (count > 0) data_->extents.emplace(values.begin(), ProblemData::Extent{values.end(), first});
    std::move(undo).Cancel();
    return VariableArray{first, count};
  });
}

VariableId Problem::AddVariable(double* values, int size,
                                std::shared_ptr<const Manifold> manifold) {
  return data_->KeepError<VariableId>([&]() -> Result<VariableId> {
    if (values == nullptr) return InvalidInput("AddVariable: the pointer is null");
    PIAZZI_RETURN_IF_ERROR(CheckShape("AddVariable", size, manifold.get()));
    const auto known = FindOverlap(*data_, values, values + size);
    if (known == data_->extents.end()) {
      PIAZZI_RETURN_IF_ERROR(data_->Restructure("AddVariable"));
      return AddToPool(*data_, values, size, std::move(manifold));
    }
    VariableId variable = known->second.first;
    const VariableSet& set = *data_->variable_sets[variable.set];
    const int64_t offset = values - known->first;
    if (set.size != size || offset % size != 0) return Overlap("AddVariable", *data_, variable);
    variable.index += static_cast<int32_t>(offset / size);
    if (manifold != nullptr && !SameManifold(set.ManifoldOf(variable.index), manifold.get())) {
      return InvalidInput(
          absl::StrFormat("AddVariable: variable %d of set %d was added with another manifold",
                          variable.index, variable.set));
    }
    return variable;
  });
}

Status Problem::SetConstant(VariableId variable, bool constant) {
  VariableSet* set = data_->Find(variable);
  if (set == nullptr) return Unknown("SetConstant", variable);
  if (set->IsConstant(variable.index) == constant) return {};
  PIAZZI_RETURN_IF_ERROR(data_->Restructure("SetConstant"));
  data_->Note(variable);
  return Guard([&] {
    set->constant.resize(set->handles.capacity());
    set->constant[variable.index] = static_cast<uint8_t>(constant);
    return Status();
  });
}

Status Problem::SetConstant(const VariableArray& variables, bool constant) {
  for (int32_t index = 0; index < variables.size(); ++index) {
    PIAZZI_RETURN_IF_ERROR(SetConstant(variables[index], constant));
  }
  return variables.ok() ? Status() : Unknown("SetConstant", variables.first);
}

Status Problem::SetLocal(const VariableArray& variables) {
  if (data_->FindWhole(variables.first) == nullptr) return Unknown("SetLocal", variables.first);
  if (data_->FindWhole(data_->local) != nullptr && data_->local != variables.first) {
    return InvalidInput("SetLocal: another array of variables is local already");
  }
  PIAZZI_RETURN_IF_ERROR(data_->Restructure("SetLocal"));
  data_->local = variables.first;
  return {};
}

Status Problem::SetBounds(VariableId variable, int coordinate, double lower, double upper) {
  VariableSet* set = data_->Find(variable);
  if (set == nullptr) return Unknown("SetBounds", variable);
  if (coordinate < 0 || coordinate >= set->size) {
    return InvalidInput(absl::StrFormat("SetBounds: a variable of size %d has no coordinate %d",
                                        set->size, coordinate));
  }
  if (!(lower <= upper) || lower == kInfinity || upper == -kInfinity) {
    return InvalidInput(absl::StrFormat("SetBounds: [%g, %g] holds no number", lower, upper));
  }
  PIAZZI_RETURN_IF_ERROR(data_->Restructure("SetBounds"));
  data_->Note(variable);
  return Guard([&] {
    SizeBounds(*set);
    const int64_t value = int64_t{variable.index} * set->size + coordinate;
    set->lower[value] = lower;
    set->upper[value] = upper;
    return Status();
  });
}

Status Problem::SetName(VariableId variable, std::string name) {
  VariableSet* set = data_->Find(variable);
  if (set == nullptr) return Unknown("SetName", variable);
  return Guard([&] {
    set->names[variable.index] = std::move(name);
    return Status();
  });
}

Status Problem::Remove(VariableId variable) {
  VariableSet* set = data_->Find(variable);
  if (set == nullptr) return Unknown("Remove", variable);
  if (set->handles.bulk()) {
    return InvalidInput("Remove: the variables of one AddVariables call can only go together");
  }
  PIAZZI_RETURN_IF_ERROR(RemoveReaders(*data_, variable.set, variable.index));
  const size_t index = variable.index, size = set->size;
  data_->extents.erase(set->pointers[index]);
  set->handles.Remove(variable.index);
  set->pointers[index] = nullptr;
  set->names.erase(variable.index);
  if (!set->own_manifolds.empty()) set->own_manifolds[index].reset();
  if (!set->constant.empty()) set->constant[index] = 0;
  if (!set->lower.empty()) {
    std::fill_n(&set->lower[index * size], size, -kInfinity);
    std::fill_n(&set->upper[index * size], size, kInfinity);
  }
  if (set->handles.live() == 0) data_->variable_sets[variable.set].reset();
  return {};
}

Status Problem::Remove(const VariableArray& variables) {
  const VariableSet* set = data_->FindWhole(variables.first);
  if (set == nullptr) return Unknown("Remove", variables.first);
  PIAZZI_RETURN_IF_ERROR(RemoveReaders(*data_, variables.first.set, -1));
  if (set->handles.live() > 0) data_->extents.erase(set->values.data());
  data_->variable_sets[variables.first.set].reset();
  return {};
}

bool Problem::Has(VariableId variable) const { return data_->Find(variable) != nullptr; }

int64_t Problem::variable_count() const {
  int64_t count = 0;
  for (const auto& set : data_->variable_sets) count += set != nullptr ? set->handles.live() : 0;
  return count;
}

}  // namespace piazzi
