#include "evaluation/joined_blocks.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace piazzi::internal {
namespace {

constexpr int kMinVariables = 4, kWidestBlock = 16;

struct Reader {
  int batch, slot;
};

bool HaveSameIndices(const Program& program, Reader a, Reader b) {
  if (a.batch != b.batch) return false;
  const ProgramBatch& batch = program.batches[a.batch];
  const ProgramSlot &first = batch.slots[a.slot], &second = batch.slots[b.slot];
  return first.index.data() == second.index.data() ||
         std::equal(first.IndexOnHost(), first.IndexOnHost() + batch.count, second.IndexOnHost());
}

}  // namespace

JoinedBlocks::JoinedBlocks(const Program& program, bool search) {
  groups.reserve(program.groups.size());
  int candidates = 0;
  const auto may_join = [&](int index) {
    const VariableGroup& group = program.groups[index];
    return group.free && index != program.eliminated_group && group.count >= kMinVariables;
  };
  for (const VariableGroup& group : program.groups) {
    const auto index = static_cast<int>(groups.size());
    groups.push_back({index, 0, group.tangent});
    candidates += may_join(index) ? 1 : 0;
  }
  if (!search || candidates < 2) return;

  std::vector<std::vector<Reader>> readers(groups.size());
  std::vector<std::vector<int>> slots;
  for (const ProgramBatch& batch : program.batches) {
    for (int slot = 0; slot < static_cast<int>(batch.slots.size()); ++slot) {
      readers[batch.slots[slot].group].push_back({static_cast<int>(slots.size()), slot});
    }
    std::vector<int>& own = slots.emplace_back(batch.slots.size());
    std::iota(own.begin(), own.end(), 0);
  }
  const auto same = [&](Reader a, Reader b) { return HaveSameIndices(program, a, b); };
  bool joined = false;
  for (int index = 1; index < static_cast<int>(groups.size()); ++index) {
    const std::vector<Reader>& own = readers[index];
    for (int leader = 0; leader < index && may_join(index); ++leader) {
      const std::vector<Reader>& others = readers[leader];
      if (!may_join(leader) || groups[leader].leader != leader ||
          program.groups[leader].count != program.groups[index].count ||
          groups[leader].width + groups[index].width > kWidestBlock ||
          !program.ranks.All(
              std::equal(own.begin(), own.end(), others.begin(), others.end(), same))) {
        continue;
      }
      for (size_t k = 0; k < own.size(); ++k) slots[own[k].batch][own[k].slot] = others[k].slot;
      groups[index] = {leader, groups[leader].width, 0};
      groups[leader].width += program.groups[index].tangent;
      joined = true;
      break;
    }
  }
  if (joined) leading_slots = std::move(slots);
}

std::vector<int32_t> JoinedBlocks::Columns(const Program& program) const {
  std::vector<int32_t> columns(program.reduced_columns());
  std::vector<int64_t> first(groups.size());
  int64_t next = 0;
  for (size_t index = 0; index < groups.size(); ++index) {
    const VariableGroup& group = program.groups[index];
    if (!group.free || static_cast<int>(index) == program.eliminated_group) break;
    const Member& member = groups[index];
    first[index] = std::exchange(next, next + int64_t{group.count} * member.width);
    for (int64_t k = 0; k < group.column_count(); ++k) {
      columns[first[member.leader] + k / group.tangent * groups[member.leader].width +
              member.offset + k % group.tangent] = static_cast<int32_t>(group.first_column + k);
    }
  }
  return columns;
}

}  // namespace piazzi::internal
