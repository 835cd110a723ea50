#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <string_view>

#include "evaluation/merged_batch.h"
#include "piazzi/math/internal/small_cholesky.h"
#include "solver/problem/problem_data.h"

namespace piazzi::internal {
namespace {

struct Reader {
  ProgramBatch* batch;
  int slot;

  ProgramSlot& get() const { return batch->slots[slot]; }
};

// A batch that is small beside its variable sets costs the solver more than its residuals do.
int32_t LargestSet(const ProblemData& data, const ProgramBatch& batch) {
  int32_t largest = 0;
  for (const ProgramSlot& slot : batch.slots) {
    largest = std::max(largest, data.variable_sets[slot.group]->handles.capacity());
  }
  return largest;
}

// Equal for batches that can be merged. Types are told apart by address, as pools are.
std::vector<intptr_t> ShapeKey(const ProgramBatch& batch) {
  const KernelTraits& traits = batch.kernel->traits();
  std::vector<intptr_t> key = {reinterpret_cast<intptr_t>(traits.type),
                               traits.rows,
                               traits.data_size,
                               traits.has_loss,
                               traits.by_differences,
                               traits.tangent_sizes != nullptr,
                               batch.settings->information.empty()};
  for (const ProgramSlot& slot : batch.slots) key.push_back(slot.group);
  return key;
}

// Merges the batches at these places, into the first of each 2^31 residuals. The others are left
// empty.
void MergeAt(const ProblemData& data, const std::vector<int>& places,
             std::vector<ProgramBatch>& batches) {
  int columns = 0;
  for (const ProgramSlot& slot : batches[places[0]].slots) {
    columns += data.variable_sets[slot.group]->size;
  }
  for (auto next = places.begin(); next != places.end();) {
    const int first = *next;
    std::vector<ProgramBatch> parts;
    for (int32_t room = INT32_MAX; next != places.end() && batches[*next].count <= room; ++next) {
      room -= batches[*next].count;
      parts.push_back(std::exchange(batches[*next], {}));
    }
    batches[first] = MergedBatch::Merge(std::move(parts), columns);
  }
}

// Small batches with the same functor become one. Those whose functors differ then lose their GPU
// code and some speed, so they are merged only where there are many, and each is far too small.
void MergeBatches(const ProblemData& data, bool keep_gpu_code, std::vector<ProgramBatch>& batches) {
  constexpr int32_t kSmallCount = 4096;
  constexpr size_t kMinAlike = 4, kMinUnlike = 32;
  constexpr int64_t kTracksPerResidual = 16;
  if (batches.size() < kMinAlike) return;
  std::map<std::vector<intptr_t>, std::vector<int>> shapes;
  for (int place = 0; place < static_cast<int>(batches.size()); ++place) {
    const ProgramBatch& batch = batches[place];
    if (batch.count >= std::max(kSmallCount, LargestSet(data, batch))) continue;
    // A constraint's multipliers change during the solve.
    if (batch.settings->limits.empty()) shapes[ShapeKey(batch)].push_back(place);
  }
  for (const auto& [key, places] : shapes) {
    std::map<std::string_view, std::vector<int>> functors;
    size_t unshared = 0;
    int64_t residuals = 0;
    for (const int place : places) {
      const ResidualKernel& kernel = *batches[place].kernel;
      residuals += batches[place].count;
      if (const auto* bytes = static_cast<const char*>(kernel.shared())) {
        functors[{bytes, static_cast<size_t>(kernel.traits().shared_bytes)}].push_back(place);
      } else {
        ++unshared;
      }
    }
    size_t left = unshared;
    for (const auto& [bytes, alike] : functors) left += alike.size() < kMinAlike ? alike.size() : 1;
    const ProgramBatch& first = batches[places[0]];
    if (left >= kMinUnlike && !(keep_gpu_code && first.kernel->traits().may_run_on_gpu) &&
        static_cast<int64_t>(left) * LargestSet(data, first) > kTracksPerResidual * residuals) {
      MergeAt(data, places, batches);
      continue;
    }
    for (const auto& [bytes, alike] : functors) {
      if (alike.size() >= kMinAlike) MergeAt(data, alike, batches);
    }
  }
  const auto empty = [](const ProgramBatch& batch) { return batch.count == 0; };
  batches.erase(std::remove_if(batches.begin(), batches.end(), empty), batches.end());
}

// The group of some members of a set. Without members, of all its variables.
VariableGroup MakeGroup(const ProblemData& data, int32_t place, std::vector<int32_t> members) {
  const VariableSet& set = *data.variable_sets[place];
  VariableGroup group;
  group.size = set.size;
  group.tangent = set.tangent;
  group.set = place;
  group.names = &set.names;
  if (set.manifold != nullptr) group.manifolds = {set.manifold.get()};
  if (members.empty()) {
    group.count = set.handles.capacity();
    group.values = set.values;
    group.constant = set.constant;
    group.lower = set.lower;
    group.upper = set.upper;
    for (const auto& manifold : set.own_manifolds) group.manifolds.push_back(manifold.get());
  } else {
    group.count = static_cast<int32_t>(members.size());
    group.pointers.reserve(members.size());
  }
  for (const int32_t member : members) {
    group.pointers.push_back(set.Values(member));
    if (!set.own_manifolds.empty()) group.manifolds.push_back(set.ManifoldOf(member));
    if (!set.constant.empty()) group.constant.push_back(set.constant[member]);
    for (int64_t k = 0; !set.lower.empty() && k < set.size; ++k) {
      group.lower.push_back(set.lower[member * int64_t{set.size} + k]);
      group.upper.push_back(set.upper[member * int64_t{set.size} + k]);
    }
  }
  group.members = std::move(members);

  const auto constants = std::count(group.constant.begin(), group.constant.end(), 1);
  group.free = constants < group.count && group.tangent > 0;
  if (constants == 0 || !group.free) group.constant.clear();
  // The bounds of a constant variable must not move it.
  for (size_t k = 0; k < group.lower.size(); ++k) {
    if (!group.IsConstant(static_cast<int32_t>(k / group.size))) continue;
    group.lower[k] = -HUGE_VAL;
    group.upper[k] = HUGE_VAL;
  }
  // Bounds on a manifold are constraints.
  if (!group.free || set.HasManifold()) group.lower = group.upper = {};
  return group;
}

// Splits a set by role: two slots have the same role if a chain of shared variables links them. So
// points and camera positions that were added alike still fall into different groups. Variables
// that no residual reads are left out.
Status AddGroupsByRole(const ProblemData& data, int32_t place, const std::vector<Reader>& readers,
                       std::vector<VariableGroup>& groups) {
  const int32_t capacity = data.variable_sets[place]->handles.capacity();
  std::vector<int> parent(readers.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int reader) {
    while (parent[reader] != reader) reader = parent[reader] = parent[parent[reader]];
    return reader;
  };
  std::vector<int32_t> first_reader(capacity, -1);
  for (int reader = 0; reader < static_cast<int>(readers.size()); ++reader) {
    const ProgramBatch& batch = *readers[reader].batch;
    const int32_t* index = readers[reader].get().IndexOnHost();
    for (int32_t position = 0; position < batch.count; ++position) {
      if (index[position] < 0 || index[position] >= capacity) {
        return BadIndex(batch, readers[reader].slot, position, capacity);
      }
      int32_t& first = first_reader[index[position]];
      if (first < 0) first = reader;
      if (first != reader) parent[root(first)] = root(reader);
    }
  }

  std::vector<std::vector<int32_t>> members(readers.size());
  std::vector<int32_t>& new_index = first_reader;
  for (int32_t variable = 0; variable < capacity; ++variable) {
    if (first_reader[variable] < 0) continue;
    std::vector<int32_t>& role = members[root(first_reader[variable])];
    new_index[variable] = static_cast<int32_t>(role.size());
    role.push_back(variable);
  }
  std::vector<int> group_of(readers.size());
  for (size_t role = 0; role < members.size(); ++role) {
    if (members[role].empty()) continue;
    group_of[role] = static_cast<int>(groups.size());
    groups.push_back(MakeGroup(data, place, std::move(members[role])));
  }
  for (int reader = 0; reader < static_cast<int>(readers.size()); ++reader) {
    ProgramSlot& slot = readers[reader].get();
    slot.group = group_of[root(reader)];
    if (groups[slot.group].count == capacity) continue;
    const int32_t* index = slot.IndexOnHost();
    slot.storage.resize(readers[reader].batch->count);
    for (size_t k = 0; k < slot.storage.size(); ++k) slot.storage[k] = new_index[index[k]];
    slot.index = {slot.storage.data(), readers[reader].batch->count};
  }
  return {};
}

Status AddGroups(const ProblemData& data, Program& program) {
  std::vector<std::vector<Reader>> readers(data.variable_sets.size());
  for (ProgramBatch& batch : program.batches) {
    for (int slot = 0; slot < static_cast<int>(batch.slots.size()); ++slot) {
      readers[batch.slots[slot].group].push_back({&batch, slot});
    }
  }
  for (int32_t place = 0; place < static_cast<int32_t>(readers.size()); ++place) {
    const std::vector<Reader>& its = readers[place];
    if (its.empty()) continue;
    const bool read_twice = std::adjacent_find(its.begin(), its.end(), [](Reader a, Reader b) {
                              return a.batch == b.batch;
                            }) != its.end();
    // Roles show only in the indices, and an array on the GPU is not worth their download.
    const VariableSet& set = *data.variable_sets[place];
    if ((read_twice && set.values.backend() == nullptr) || !set.handles.bulk()) {
      PIAZZI_RETURN_IF_ERROR(AddGroupsByRole(data, place, its, program.groups));
      continue;
    }
    // The caller's array is the group, and no pass over the indices is needed.
    for (const Reader& reader : its) reader.get().group = static_cast<int>(program.groups.size());
    program.groups.push_back(MakeGroup(data, place, {}));
  }
  return {};
}

// Ranks must agree on the groups whichever variables their own residuals read, so each set is one.
// Gives the local group, or -1 if that has no columns.
Result<int> AddWholeSets(const ProblemData& data, Program& program) {
  if (data.FindWhole(data.local) == nullptr) {
    return InvalidInput("ranks can share a problem only if SetLocal names each one's variables");
  }
  std::vector<int> group_of(data.variable_sets.size());
  for (int32_t place = 0; place < static_cast<int32_t>(group_of.size()); ++place) {
    if (data.variable_sets[place] == nullptr) continue;
    const HandleTable& handles = data.variable_sets[place]->handles;
    if (handles.live() < handles.capacity()) {
      return Unavailable("ranks cannot share a problem from which single variables were removed");
    }
    std::vector<int32_t> members(handles.bulk() ? 0 : handles.capacity());
    std::iota(members.begin(), members.end(), 0);
    group_of[place] = static_cast<int>(program.groups.size());
    program.groups.push_back(MakeGroup(data, place, std::move(members)));
  }
  const int local = group_of[data.local.set];
  for (ProgramBatch& batch : program.batches) {
    int local_slots = 0;
    for (ProgramSlot& slot : batch.slots) {
      slot.group = group_of[slot.group];
      local_slots += slot.group == local ? 1 : 0;
    }
    if (local_slots > 1) return InvalidInput(batch.Describe(0) + " reads two local variables");
  }
  if (program.groups[local].tangent > kLargestEliminated) {
    return Unavailable("local variables may have at most " + std::to_string(kLargestEliminated) +
                       " dimensions");
  }
  return program.groups[local].free ? local : -1;
}

int ChooseEliminatedGroup(const Program& program) {
  std::vector<int64_t> merit;
  for (const VariableGroup& group : program.groups) {
    merit.push_back(group.tangent <= kLargestEliminated ? group.column_count() : 0);
  }
  std::vector<const ProgramBatch*> latest_reader(program.groups.size());
  for (const ProgramBatch& batch : program.batches) {
    for (const ProgramSlot& slot : batch.slots) {
      if (std::exchange(latest_reader[slot.group], &batch) == &batch) merit[slot.group] = 0;
    }
  }
  const auto best = std::max_element(merit.begin(), merit.end());
  if (best == merit.end() || *best == 0) return -1;
  const auto group = static_cast<int>(best - merit.begin());
  return program.groups[group].count > 1 ? group : -1;
}

// Orders the groups as reduced, eliminated, constant, and numbers their values and columns.
void LayOut(Program& program, int eliminated_group) {
  std::vector<VariableGroup> unordered = std::move(program.groups);
  std::vector<int> new_place(unordered.size());
  program.groups = {};
  program.groups.reserve(unordered.size());
  const auto rank = [&](int group) {
    return group == eliminated_group ? 1 : unordered[group].free ? 0 : 2;
  };
  for (int wanted = 0; wanted < 3; ++wanted) {
    for (int old = 0; old < static_cast<int>(unordered.size()); ++old) {
      if (rank(old) != wanted) continue;
      new_place[old] = static_cast<int>(program.groups.size());
      VariableGroup& group = program.groups.emplace_back(std::move(unordered[old]));
      group.first_value =
          std::exchange(program.value_count, program.value_count + group.value_count());
      group.first_column =
          std::exchange(program.column_count, program.column_count + group.column_count());
      group.first_block = program.block_count;
      program.block_count += group.free ? group.count : 0;
    }
  }
  if (eliminated_group >= 0) program.eliminated_group = new_place[eliminated_group];
  for (ProgramBatch& batch : program.batches) {
    for (int slot = 0; slot < static_cast<int>(batch.slots.size()); ++slot) {
      int& group = batch.slots[slot].group;
      group = new_place[group];
      if (group == program.eliminated_group) batch.eliminated_slot = slot;
    }
  }
}

}  // namespace

Result<Program> CompileProgram(const ProblemData& data, const Ranks& ranks, bool keep_gpu_code) {
  Program program;
  program.ranks = ranks;
  for (int32_t set = 0; set < static_cast<int32_t>(data.residual_sets.size()); ++set) {
    if (data.residual_sets[set] != nullptr && data.residual_sets[set]->count() > 0) {
      program.batches.push_back(BatchOf(data, set));
    }
  }
  MergeBatches(data, keep_gpu_code, program.batches);
  if (ranks.distributed()) {
    const Result<int> local = AddWholeSets(data, program);
    if (!local.ok()) return local.status();
    LayOut(program, *local);
    return program;
  }
  PIAZZI_RETURN_IF_ERROR(AddGroups(data, program));
  LayOut(program, ChooseEliminatedGroup(program));
  return program;
}

}  // namespace piazzi::internal
