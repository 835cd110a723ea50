// What a Problem stores.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/guard.h"
#include "evaluation/program.h"
#include "piazzi/base/context.h"
#include "piazzi/solver/handles.h"
#include "solver/distributed/checkpoint.h"

namespace piazzi::internal {

// Hands out the indices and serial numbers of handles, and reuses the indices of removed ones.
class HandleTable {
 public:
  // `count` handles that live and die together.
  void MakeBulk(int32_t count);
  // Changes nothing if it throws.
  int32_t Add();
  void Remove(int32_t index) noexcept;

  bool bulk() const { return bulk_serial_ != 0; }
  int32_t capacity() const { return bulk() ? bulk_count_ : static_cast<int32_t>(serials_.size()); }
  int32_t live() const { return capacity() - static_cast<int32_t>(unused_.size()); }
  uint64_t serial(int32_t index) const { return bulk() ? bulk_serial_ : serials_[index]; }
  bool Matches(int32_t index, uint64_t number) const {
    return number != 0 && index >= 0 && index < capacity() && serial(index) == number;
  }

 private:
  uint64_t bulk_serial_ = 0;
  int32_t bulk_count_ = 0;
  std::vector<uint64_t> serials_;  // 0 where unused.
  std::vector<int32_t> unused_;    // With room for all, so that removing allocates nothing.
};

// The array of one AddVariables call, or a pool of single variables of one size and manifold.
struct VariableSet {
  int size = 0, tangent = 0;
  HandleTable handles;
  ArrayView<double> values;
  std::vector<double*> pointers;
  // Null for a pool of run-time manifolds, which has one for each variable instead.
  std::shared_ptr<const Manifold> manifold;
  std::vector<std::shared_ptr<const Manifold>> own_manifolds;
  // Each is empty until it is first set.
  std::vector<uint8_t> constant;
  std::vector<double> lower, upper;
  std::map<int32_t, std::string> names;

  double* Values(int32_t index) const {
    return handles.bulk() ? values.data() + int64_t{index} * size : pointers[index];
  }
  const Manifold* ManifoldOf(int32_t index) const {
    return own_manifolds.empty() ? manifold.get() : own_manifolds[index].get();
  }
  bool HasManifold() const { return manifold != nullptr || !own_manifolds.empty(); }
  bool IsConstant(int32_t index) const { return !constant.empty() && constant[index] != 0; }
};

// The batch of one AddResiduals call, or a pool of single residuals of one type over the same
// variable sets. A pool has no gaps: its last residual takes the position of a removed one.
struct ResidualSet {
  std::unique_ptr<ResidualKernel> kernel;
  HandleTable handles;
  std::vector<int32_t> variable_sets;  // For each slot.
  ResidualSettings settings;

  std::vector<ArrayView<const int32_t>> borrowed_indices;  // For each slot.
  ArrayView<const double> borrowed_data;

  std::vector<std::vector<int32_t>> own_indices;
  std::vector<double> own_data;
  std::vector<int32_t> position_of_id, id_at_position;
  size_t pool_key = 0;

  int32_t count() const { return handles.live(); }
  int32_t Position(int32_t id) const { return handles.bulk() ? id : position_of_id[id]; }
  const int32_t* Indices(size_t slot) const {
    return handles.bulk() ? borrowed_indices[slot].data() : own_indices[slot].data();
  }
  int64_t data_count() const { return int64_t{count()} * kernel->traits().data_size; }
  const double* data() const { return handles.bulk() ? borrowed_data.data() : own_data.data(); }
};

// What Solve or Update keeps for the next call.
class SolveCache {
 public:
  virtual ~SolveCache() = default;
};

// Something about a variable or a residual has changed, or it has come or gone.
struct Edit {
  enum Subject { kVariable, kResidual };
  static constexpr int32_t kAll = -1;  // The index that stands for a whole batch.

  Subject subject;
  int32_t set, index;
};

struct ProblemData {
  // A removed set leaves a null, which a later one fills.
  std::vector<std::unique_ptr<VariableSet>> variable_sets;
  std::vector<std::unique_ptr<ResidualSet>> residual_sets;

  struct Extent {
    const double* end;
    VariableId first;
  };
  std::map<const double*, Extent> extents;  // Of the caller's memory, by its start.
  std::unordered_multimap<size_t, int32_t> pools;
  int32_t latest_pool = -1;
  VariableId local;  // The first variable of the set that SetLocal names.

  Status error;
  bool solving = false;
  std::optional<Context> default_context;
  // Dropped by every change to the structure. It refers to the sets, so it is declared after them.
  std::unique_ptr<SolveCache> cache;
  // The latest order of elimination, which outlasts changes to the structure. It may be null.
  std::shared_ptr<OrderingMemory> ordering;
  // What Update keeps, and the edits that it has yet to see. Without it none are noted.
  std::unique_ptr<SolveCache> smoother;
  std::vector<Edit> edits;
  CheckpointMigration migrate_checkpoint;  // Empty if version 1 had the same layout.

  void Note(const Edit& edit) noexcept;
  void Note(VariableId variable) noexcept {
    Note(Edit{Edit::kVariable, variable.set, variable.index});
  }
  void Note(ResidualId residual) noexcept {
    Note(Edit{Edit::kResidual, residual.set, residual.index});
  }
  void Note(const Residuals& batch) noexcept {
    Note(Edit{Edit::kResidual, batch.first.set, Edit::kAll});
  }

  // Null for a handle that is stale or foreign.
  VariableSet* Find(VariableId variable) const { return FindIn(variable_sets, variable); }
  ResidualSet* Find(ResidualId residual) const { return FindIn(residual_sets, residual); }
  // The set of a bulk call, which may be empty.
  VariableSet* FindWhole(VariableId first) const { return FindIn(variable_sets, first, true); }
  ResidualSet* FindWhole(ResidualId first) const { return FindIn(residual_sets, first, true); }

  // What a batch's indices count in: an array, or for a front end the pool of a single variable.
  // Removing a variable of a pool removes the batches that read it.
  VariableSet* FindArray(VariableId first) const {
    VariableSet* array = FindWhole(first);
    return array != nullptr ? array : Find(first);
  }

  // Calls visit(view) for each array that the problem borrows. A front end may give some of them a
  // back end: the GPU of the context that solves, whose stream then orders the reads and writes.
  // Only Solve can reach such a lent array.
  template <typename Visit>
  void ForEachArray(const Visit& visit) {
    for (const auto& set : variable_sets) {
      if (set != nullptr) visit(set->values);
    }
    for (const auto& set : residual_sets) {
      if (set == nullptr) continue;
      visit(set->borrowed_data);
      for (auto& indices : set->borrowed_indices) visit(indices);
    }
  }
  bool HasLentArrays() {
    bool lent = false;
    ForEachArray([&](const auto& view) { lent = lent || view.backend() != nullptr; });
    return lent;
  }

  Context& DefaultContext() {
    return default_context ? *default_context : default_context.emplace();
  }

  // Comes before each change to the structure. It is refused while a solve reads the arrays.
  Status Restructure(const char* call);

  // Gives the handle that `add` returns. If that fails, the handle is not ok() and the error is
  // kept for TakeError().
  template <typename Handle, typename Add>
  Handle KeepError(const Add& add) {
    Result<Handle> added = Guard([&]() -> Result<Handle> { return add(); });
    if (added.ok()) return *added;
    if (error.ok()) error = added.status();
    return {};
  }

  // Puts a set in the first free place, and returns that.
  template <typename Set>
  static int32_t Insert(std::vector<std::unique_ptr<Set>>& sets, std::unique_ptr<Set> set) {
    size_t place = 0;
    while (place < sets.size() && sets[place] != nullptr) ++place;
    if (place == sets.size()) sets.emplace_back();
    sets[place] = std::move(set);
    return static_cast<int32_t>(place);
  }

 private:
  template <typename Set, typename Handle>
  static Set* FindIn(const std::vector<std::unique_ptr<Set>>& sets, Handle handle,
                     bool whole = false) {
    if (handle.set < 0 || handle.set >= static_cast<int32_t>(sets.size())) return nullptr;
    Set* set = sets[handle.set].get();
    if (set == nullptr) return nullptr;
    const HandleTable& table = set->handles;
    const bool known = whole ? table.bulk() && table.serial(0) == handle.serial
                             : table.Matches(handle.index, handle.serial);
    return known ? set : nullptr;
  }
};

// While it lives, the problem's structure cannot be changed.
class EditLock {
 public:
  explicit EditLock(ProblemData& data) : data_(data) { data.solving = true; }
  EditLock(const EditLock&) = delete;
  EditLock& operator=(const EditLock&) = delete;
  ~EditLock() { data_.solving = false; }

 private:
  ProblemData& data_;
};

bool IsSwitchedOn(const ResidualSet& set, int32_t position);
bool IsConstraint(const ResidualSet& set, int32_t position);
// All rows of a set at the caller's values, after their square-root information alone.
std::vector<double> ResidualsOf(const ProblemData& data, int32_t set);

VariableId HandleOf(const ProblemData& data, int32_t set, int32_t index);
// Whether a solve may move it.
bool HasColumns(const ProblemData& data, VariableId variable);
std::string NameOf(const ProblemData& data, VariableId variable);

// The errors for a handle that Find() does not know.
Status Unknown(const char* call, VariableId variable);
Status Unknown(const char* call, ResidualId residual);

// Adds a batch whose functor, variable sets, indices and data are in place.
Result<Residuals> InsertBatch(ProblemData& data, std::unique_ptr<ResidualSet> set, int64_t count);

// Adds one residual of a kernel without state, which is dropped if it has a pool already.
ResidualId AddPooled(ProblemData& data, std::unique_ptr<ResidualKernel> kernel,
                     const double* numbers, Span<const VariableId> variables);

// Removes a residual from a pool, and the pool with its last residual. It allocates nothing.
void RemoveFromPool(ProblemData& data, int32_t set, int32_t position);

// Throws a Failure that names the first of these residuals with an index outside its array.
void CheckIndices(const ProblemData& data, int32_t set, Range positions);

// The batch of a set, with its slots' groups being the problem's variable sets.
ProgramBatch BatchOf(const ProblemData& data, int32_t set);

// Groups the variables by role, finds the eliminated group, and lays out the state and the columns.
// The program refers to the problem, and is valid until its structure changes. As a partition of
// `ranks`, it has every set whole, and the local one is its eliminated group. Many small batches
// are merged; with `keep_gpu_code`, only where a GPU can still evaluate them.
Result<Program> CompileProgram(const ProblemData& data, const Ranks& ranks = {},
                               bool keep_gpu_code = false);

}  // namespace piazzi::internal
