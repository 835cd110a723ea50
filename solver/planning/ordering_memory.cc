#include "solver/planning/ordering_memory.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace piazzi::internal {
namespace {

// Below this many blocks, an ordering takes microseconds.
constexpr int32_t kMinBlocks = 256;
// One block in so many may have changed, and the factor may take this many times the work.
constexpr int64_t kFew = 16;
constexpr double kMaxExcess = 1.1;

using Key = std::pair<int32_t, int32_t>;  // A variable's set and index.

std::vector<Key> KeysOf(const Program& program, size_t blocks) {
  std::vector<Key> keys;
  for (const VariableGroup& group : program.groups) {
    for (int32_t i = 0; i < group.count && keys.size() < blocks; ++i) {
      keys.emplace_back(group.set, group.members.empty() ? i : group.members[i]);
    }
  }
  return keys;
}

std::vector<uint64_t> Fingerprints(const BlockPatternView& pattern, const std::vector<Key>& keys) {
  const auto hash = [&](int32_t block) {
    const uint64_t mixed =
        (static_cast<uint64_t>(keys[block].first) << 32 | keys[block].second) * 0x9E3779B97F4A7C15U;
    return mixed ^ mixed >> 29;
  };
  std::vector<uint64_t> sums(keys.size());
  for (int32_t row = 0; row < pattern.blocks; ++row) {
    for (int64_t k = pattern.row_start[row]; k < pattern.row_start[row + 1]; ++k) {
      sums[row] += hash(pattern.column[k]);
      sums[pattern.column[k]] += hash(row);
    }
  }
  return sums;
}

}  // namespace

OrderingMemory::Variable& OrderingMemory::At(int32_t set, int32_t index) {
  variables_.resize(std::max(variables_.size(), size_t{1} + set));
  if (variables_[set].size() <= static_cast<size_t>(index))
    variables_[set].resize(size_t{2} * index + 1);
  return variables_[set][index];
}

void OrderingMemory::Suggest(const std::vector<VariableId>& order, FillOrdering ordering) {
  *this = {};
  taken_ = ordering;
  for (const VariableId variable : order) {
    At(variable.set, variable.index).position = static_cast<int32_t>(suggested_++);
  }
}

SparseAnalysis OrderingMemory::Analyze(const Program& program, const BlockPatternView& pattern,
                                       FillOrdering ordering, FactorForm form,
                                       ThreadPool& threads) {
  if (pattern.blocks < kMinBlocks || program.ranks.distributed())
    return AnalyzePattern(pattern, ordering, form, &threads);
  const std::vector<Key> keys = KeysOf(program, pattern.blocks);
  const std::vector<uint64_t> fingerprints = Fingerprints(pattern, keys);
  const auto stored = static_cast<double>(pattern.row_start[pattern.blocks]);
  const auto variable = [&](int32_t block) -> Variable& {
    return At(keys[block].first, keys[block].second);
  };

  std::optional<SparseAnalysis> analysis;
  KnownOrder known{taken_, {}};
  if (!variables_.empty() && ordering == asked_) {
    std::vector<int32_t> order, added;
    int64_t changed = 0;
    for (int32_t block = 0; block < pattern.blocks; ++block) {
      const auto [position, neighbours] = variable(block);
      changed += neighbours != fingerprints[block] ? 1 : 0;
      if (position < 0) {
        added.push_back(block);
        continue;
      }
      if (order.size() <= static_cast<size_t>(position)) order.resize(size_t{2} * position + 1, -1);
      order[position] = block;
    }
    order.erase(std::remove(order.begin(), order.end(), -1), order.end());
    const bool as_suggested =
        order.size() == std::exchange(suggested_, 0) && kFew * added.size() <= keys.size();
    order.insert(order.end(), added.begin(), added.end());
    if (as_suggested) {
      known.block_at = std::move(order);
    } else if (kFew * changed <= pattern.blocks) {
      analysis = AnalyzeInOrder(pattern, std::move(order), taken_, form);
    }
  }
  if (analysis && analysis->flops <= kMaxExcess * flops_per_block_ * stored) {
    ++reuses_;
  } else {
    analysis = AnalyzePattern(pattern, ordering, form, &threads, std::move(known));
    asked_ = ordering;
    taken_ = analysis->ordering;
    flops_per_block_ = analysis->flops / stored;
  }
  variables_.clear();
  for (int32_t position = 0; position < pattern.blocks; ++position) {
    const int32_t block = analysis->block_at[position];
    variable(block) = {position, fingerprints[block]};
  }
  return *std::move(analysis);
}

}  // namespace piazzi::internal
