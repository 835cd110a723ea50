#include "solver/problem/problem_data.h"

#include <absl/strings/str_format.h>

#include <atomic>

#include "piazzi/solver/problem.h"

namespace piazzi {
namespace internal {
namespace {

uint64_t NextSerial() {
  // Threads draw runs of numbers, so that adding a residual touches no shared memory.
  constexpr uint64_t kRun = 1 << 20;
  static std::atomic<uint64_t> runs = 1;
  thread_local uint64_t next = 0;
  if (next % kRun == 0) next = kRun * runs++;
  return next++;
}

Status UnknownHandle(const char* call, const char* kind, int32_t set, int32_t index) {
  if (set < 0) {
    return InvalidInput(absl::StrFormat("%s: the %s comes from a refused call", call, kind));
  }
  return InvalidInput(absl::StrFormat(
      "%s: %s %d of set %d is unknown: it is out of range, was removed, or is another problem's",
      call, kind, index, set));
}

}  // namespace

void HandleTable::MakeBulk(int32_t count) {
  bulk_serial_ = NextSerial();
  bulk_count_ = count;
}

int32_t HandleTable::Add() {
  if (unused_.empty()) {
    if (unused_.capacity() <= serials_.size()) unused_.reserve(2 * serials_.size() + 1);
    serials_.push_back(NextSerial());
    return capacity() - 1;
  }
  const int32_t index = unused_.back();
  unused_.pop_back();
  serials_[index] = NextSerial();
  return index;
}

void HandleTable::Remove(int32_t index) noexcept {
  serials_[index] = 0;
  unused_.push_back(index);
}

Status ProblemData::Restructure(const char* call) {
  if (solving) {
    return InvalidInput(absl::StrFormat(
        "%s: the problem is being solved; let the callback return kStop, and call it then", call));
  }
  cache.reset();
  return {};
}

// Where notes cannot be kept, or nobody seems to read them, the next update starts afresh.
void ProblemData::Note(const Edit& edit) noexcept {
  constexpr size_t kMaxEdits = 1 << 20;
  if (smoother == nullptr) return;
  try {
    edits.push_back(edit);
    if (edits.size() < kMaxEdits) return;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
  smoother.reset();
  edits = {};
}

bool IsConstraint(const ResidualSet& set, int32_t position) {
  const std::vector<RowLimits>& limits = set.settings.limits;
  return !limits.empty() && limits[int64_t{position} * set.kernel->traits().rows].constraint;
}

bool IsSwitchedOn(const ResidualSet& set, int32_t position) {
  return set.settings.weights.empty() || set.settings.weights[position] > 0;
}

VariableId HandleOf(const ProblemData& data, int32_t set, int32_t index) {
  return {{set, index, data.variable_sets[set]->handles.serial(index)}};
}

bool HasColumns(const ProblemData& data, VariableId variable) {
  const VariableSet* set = data.Find(variable);
  return set != nullptr && set->tangent > 0 && !set->IsConstant(variable.index);
}

std::string NameOf(const ProblemData& data, VariableId variable) {
  VariableGroup group;
  group.set = variable.set;
  group.names = &data.variable_sets[variable.set]->names;
  return group.Describe(variable.index);
}

Status Unknown(const char* call, VariableId variable) {
  return UnknownHandle(call, "variable", variable.set, variable.index);
}

Status Unknown(const char* call, ResidualId residual) {
  return UnknownHandle(call, "residual", residual.set, residual.index);
}

ProgramBatch BatchOf(const ProblemData& data, int32_t set) {
  const ResidualSet& source = *data.residual_sets[set];
  ProgramBatch batch;
  batch.kernel = source.kernel.get();
  batch.count = source.count();
  batch.data = {source.data(), source.data_count(), source.borrowed_data.backend()};
  batch.settings = &source.settings;
  batch.set = set;
  batch.ids = source.handles.bulk() ? nullptr : source.id_at_position.data();
  batch.slots.reserve(source.variable_sets.size());
  for (size_t slot = 0; slot < source.variable_sets.size(); ++slot) {
    Backend* backend = source.handles.bulk() ? source.borrowed_indices[slot].backend() : nullptr;
    batch.slots.push_back(
        {source.variable_sets[slot], {source.Indices(slot), batch.count, backend}, {}});
  }
  return batch;
}

void CheckIndices(const ProblemData& data, int32_t set, Range positions) {
  const ResidualSet& residuals = *data.residual_sets[set];
  for (int slot = 0; slot < static_cast<int>(residuals.variable_sets.size()); ++slot) {
    const int32_t limit = data.variable_sets[residuals.variable_sets[slot]]->handles.capacity();
    const int32_t* index = residuals.Indices(slot);
    for (auto position = static_cast<int32_t>(positions.begin); position < positions.end;
         ++position) {
      if (index[position] >= 0 && index[position] < limit) continue;
      throw Failure(BadIndex(BatchOf(data, set), slot, position, limit));
    }
  }
}

}  // namespace internal

Problem::Problem() : data_(std::make_unique<internal::ProblemData>()) {}
Problem::Problem(Problem&&) noexcept = default;
Problem& Problem::operator=(Problem&&) noexcept = default;
Problem::~Problem() = default;

Status Problem::TakeError() { return std::exchange(data_->error, Status()); }

}  // namespace piazzi
