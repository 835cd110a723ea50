// Edits to the terms, and the factorisation of what they touch.
#include "linear_solvers/incremental/incremental_cholesky.h"

#include <algorithm>
#include <utility>

#include "linear_solvers/cholesky/clique_pattern.h"
#include "linear_solvers/cholesky/flush_to_zero.h"

namespace piazzi::internal {
namespace {

// A pivot below this share of its diagonal entry is rounding. Rounding grows with the graph, so an
// unknown that was undetermined needs more to count as determined.
constexpr double kNullPivot = 1e-12, kNullPivotAgain = 1e-9;

// So many factorisations after a block was expected to be read, it no longer is.
constexpr int64_t kPatience = 4;

template <typename T>
int32_t TakeUnused(std::vector<T>& items, std::vector<int32_t>& unused) {
  if (unused.empty()) {
    items.emplace_back();
    return static_cast<int32_t>(items.size() - 1);
  }
  const int32_t index = unused.back();
  unused.pop_back();
  return index;
}

template <typename Keep>
void Filter(std::vector<int32_t>& list, const Keep& keep) {
  size_t count = 0;
  for (const int32_t item : list) {
    if (keep(item)) list[count++] = item;
  }
  list.resize(count);
}

}  // namespace

int32_t IncrementalCholesky::AddBlock(int size) {
  const int32_t index = TakeUnused(blocks_, unused_blocks_[size]);
  Block& block = blocks_[index];
  if (block.size == 0) {
    block.size = size;
    block.first = static_cast<int64_t>(solution_.size());
    solution_.resize(block.first + size);
    diagonal_.resize(block.first + size);
  }
  std::fill_n(&solution_[block.first], size, 0.0);
  std::fill_n(&diagonal_[block.first], size, 0.0);
  block.supernode = kLoose;
  block.read = block.expected = kNever;
  block.newer = kNone;
  block.older = std::exchange(newest_, index);
  if (block.older >= 0) blocks_[block.older].newer = index;
  loose_blocks_.push_back(index);
  return index;
}

void IncrementalCholesky::RemoveBlock(int32_t block) {
  Dissolve(blocks_[block].supernode);
  blocks_[block].supernode = kNone;
  const int32_t older = blocks_[block].older, newer = blocks_[block].newer;
  (newer >= 0 ? blocks_[newer].older : newest_) = older;
  if (older >= 0) blocks_[older].newer = newer;
  unused_blocks_[size(block)].push_back(block);
  undetermined_.erase(block);
  anchors_.erase(block);
}

// A robot that passes an old place closes loops with one old pose after another. Each would
// dissolve the large supernodes near the root again. So where that is dear, the poses ahead come
// to the top together.
void IncrementalCholesky::LookAhead(int32_t index) {
  constexpr int64_t kRecent = 3;
  constexpr int64_t kAhead = 12;
  constexpr double kDearFlops = 1e6;
  const auto is_recent = [&](int32_t block) {
    return block >= 0 && blocks_[block].read + kRecent >= factorizations_;
  };
  const Block& block = blocks_[index];
  if (block.read == kNever || block.read + 1 >= factorizations_ ||
      block.expected + kPatience >= factorizations_)
    return;
  reached_down_ = true;
  if (reaching_flops_ < kDearFlops || is_recent(block.older) == is_recent(block.newer)) return;
  const auto next = is_recent(block.older) ? &Block::newer : &Block::older;
  for (int64_t k = 1; k <= kAhead && (index = blocks_[index].*next) >= 0; ++k) {
    Dissolve(blocks_[index].supernode);
    blocks_[index].expected = factorizations_ + k;
  }
}

int32_t IncrementalCholesky::AddTerm(const Blocks& blocks) {
  const int32_t index = TakeUnused(terms_, unused_terms_);
  int order = 0;
  for (const int32_t block : blocks) {
    LookAhead(block);
    Dissolve(blocks_[block].supernode);
    blocks_[block].read = factorizations_;
    blocks_[block].expected = kNever;
    order += size(block);
  }
  terms_[index] = {blocks, {host_, 0, order}, blocks.empty() ? kNone : kLoose};
  terms_[index].square.values.Zero();
  loose_terms_.push_back(index);
  return index;
}

void IncrementalCholesky::RemoveTerm(int32_t term) {
  Dissolve(terms_[term].supernode);
  AddDiagonal(terms_[term], -1);
  terms_[term] = {};
  unused_terms_.push_back(term);
}

void IncrementalCholesky::SetTerm(int32_t index, const double* jacobian, int rows) {
  Term& term = terms_[index];
  Dissolve(term.supernode);
  AddDiagonal(term, -1);
  kernels_.Square(jacobian, rows, term.square);
  AddDiagonal(term, 1);
}

void IncrementalCholesky::AddDiagonal(const Term& term, double sign) {
  const double* entry = term.square.values.data();
  for (const int32_t block : term.blocks) {
    double* sums = &diagonal_[blocks_[block].first];
    for (int k = 0; k < size(block); ++k, entry += term.square.stride() + 1) {
      sums[k] = std::max(sums[k] + sign * *entry, 0.0);
    }
  }
}

void IncrementalCholesky::Dissolve(int32_t supernode) {
  while (supernode >= 0) {
    Supernode& node = supernodes_[supernode];
    for (const int32_t block : node.Own()) blocks_[block].supernode = kLoose;
    for (const int32_t term : node.terms) terms_[term].supernode = kLoose;
    for (const int32_t child : node.children) supernodes_[child].parent = kNone;
    loose_blocks_.insert(loose_blocks_.end(), node.Own().begin(), node.Own().end());
    loose_terms_.insert(loose_terms_.end(), node.terms.begin(), node.terms.end());
    orphans_.insert(orphans_.end(), node.children.begin(), node.children.end());
    node.serial = 0;
    node.front = {};
    unused_supernodes_.push_back(supernode);
    supernode = node.parent;
  }
}

SparseAnalysis IncrementalCholesky::Analyze() {
  std::vector<int> sizes;
  std::vector<int32_t> last;
  for (const int32_t index : loose_blocks_) {
    Block& block = blocks_[index];
    block.place = static_cast<int32_t>(sizes.size());
    sizes.push_back(block.size);
    const bool late =
        block.read == factorizations_ || block.expected + kPatience >= factorizations_;
    if (late && anchors_.count(index) == 0) last.push_back(block.place);
  }
  // Where much is new at once, nothing tells what the next change will touch.
  constexpr size_t kMaxLate = 256;
  if (last.size() > kMaxLate) last.clear();
  for (const int32_t index : anchors_) {
    if (blocks_[index].supernode == kNone) last.push_back(blocks_[index].place);
  }
  const auto count = static_cast<int64_t>(loose_terms_.size() + orphans_.size());
  const IndexLists cliques(count, [&](const auto& add) {
    int64_t clique = 0;
    for (const int32_t term : loose_terms_) {
      for (const int32_t block : terms_[term].blocks) add(clique, blocks_[block].place);
      ++clique;
    }
    for (const int32_t orphan : orphans_) {
      for (const int32_t block : supernodes_[orphan].Below()) add(clique, blocks_[block].place);
      ++clique;
    }
  });
  return AnalyzeWithLast(PatternOfCliques(host_.threads(), sizes, cliques).view(), last);
}

// Returns the new supernodes, with children before their parents.
std::vector<int32_t> IncrementalCholesky::BuildTree(const SparseAnalysis& analysis) {
  std::vector<int32_t> made(analysis.first_position.size() - 1);
  const auto block_at = [&](int32_t position) {
    return loose_blocks_[analysis.block_at[position]];
  };
  for (size_t k = 0; k < made.size(); ++k) {
    Supernode& node = supernodes_[made[k] = TakeUnused(supernodes_, unused_supernodes_)];
    node.blocks.clear();
    node.children.clear();
    node.terms.clear();
    for (int32_t p = analysis.first_position[k]; p < analysis.first_position[k + 1]; ++p) {
      blocks_[node.blocks.emplace_back(block_at(p))].supernode = made[k];
    }
    node.own = static_cast<int32_t>(node.blocks.size());
    for (int64_t i = analysis.below_start[k]; i < analysis.below_start[k + 1]; ++i) {
      node.blocks.push_back(block_at(analysis.below[i]));
    }
    node.parent = kNone;
    node.serial = ++serial_;
    node.solved = false;
  }
  const auto first_to_eliminate = [&](const auto& blocks) {
    return blocks_[*std::min_element(blocks.begin(), blocks.end(),
                                     [&](int32_t a, int32_t b) {
                                       return supernodes_[blocks_[a].supernode].serial <
                                              supernodes_[blocks_[b].supernode].serial;
                                     })]
        .supernode;
  };
  for (const int32_t index : loose_terms_) {
    Term& term = terms_[index];
    supernodes_[term.supernode = first_to_eliminate(term.blocks)].terms.push_back(index);
  }
  for (const std::vector<int32_t>* list : {&orphans_, &made}) {
    for (const int32_t index : *list) {
      Supernode& node = supernodes_[index];
      if (node.Below().empty()) {
        unsolved_roots_.push_back(index);
      } else {
        supernodes_[node.parent = first_to_eliminate(node.Below())].children.push_back(index);
      }
    }
  }
  return made;
}

void IncrementalCholesky::Assemble(Supernode& node) {
  node.front.values.Zero();
  const auto add = [&](const Front& part, const auto& blocks) {
    runs_.clear();
    int32_t source = 0;
    const auto append = [&](int32_t target, int32_t length) {
      if (!runs_.empty() && runs_.back().target + runs_.back().length == target) {
        runs_.back().length += length;
      } else {
        runs_.push_back({source, target, length});
      }
      source += length;
    };
    for (const int32_t block : blocks) append(blocks_[block].place, size(block));
    append(node.front.order, 1);
    FrontKernels::AddComplement(part, runs_, node.front);
  };
  for (const int32_t term : node.terms) add(terms_[term].square, terms_[term].blocks);
  for (const int32_t child : node.children)
    add(supernodes_[child].front, supernodes_[child].Below());
}

// A pivot that is only rounding spoils those after it, so the front is made again without it.
void IncrementalCholesky::Eliminate(Supernode& node) {
  int order = 0;
  for (const int32_t block : node.blocks)
    blocks_[block].place = std::exchange(order, order + size(block));
  Front& front = node.front =
      Front(host_, node.Below().empty() ? order : blocks_[node.Below()[0]].place, order);
  const auto first_spoilt = [&] {
    for (const int32_t block : node.Own()) {
      const double share = undetermined_.count(block) > 0 ? kNullPivotAgain : kNullPivot;
      for (int k = 0; k < size(block); ++k) {
        const double inverse = front.InversePivot(blocks_[block].place + k);
        if (inverse * inverse * share * diagonal(block)[k] >= 1) return blocks_[block].place + k;
      }
    }
    return -1;
  };
  for (std::vector<int> nulls;;) {
    Assemble(node);
    for (const int column : nulls) front.Column(column)[column] = 0;
    kernels_.Eliminate(front);
    if (const int column = first_spoilt(); column >= 0) {
      nulls.push_back(column);
    } else {
      break;
    }
  }
  node.has_null_pivot = false;
  for (const int32_t block : node.Own()) {
    bool null = false;
    for (int k = 0; k < size(block); ++k) null |= front.InversePivot(blocks_[block].place + k) == 0;
    node.has_null_pivot |= null;
    if (null) {
      undetermined_.insert(block);
    } else {
      undetermined_.erase(block);
    }
    if (null && block == node.blocks.back()) {
      anchors_.insert(block);
    } else {
      anchors_.erase(block);
    }
  }
}

int64_t IncrementalCholesky::Factor() {
  const auto take = [](int32_t& supernode) {
    return supernode == kLoose && (supernode = kNone) == kNone;
  };
  Filter(loose_blocks_, [&](int32_t block) { return take(blocks_[block].supernode); });
  Filter(loose_terms_, [&](int32_t term) { return take(terms_[term].supernode); });
  const auto in_use = [&](int32_t node) { return supernodes_[node].serial > 0; };
  Filter(orphans_, in_use);
  Filter(unsolved_roots_, in_use);
  const auto count = static_cast<int64_t>(loose_blocks_.size());
  if (count == 0) return 0;
  [[maybe_unused]] const ScopedFlushToZero flush;
  const SparseAnalysis analysis = Analyze();
  for (const int32_t node : BuildTree(analysis)) Eliminate(supernodes_[node]);
  if (std::exchange(reached_down_, false))
    reaching_flops_ += (analysis.flops - reaching_flops_) / 8;
  ++factorizations_;
  loose_blocks_.clear();
  loose_terms_.clear();
  orphans_.clear();
  return count;
}

}  // namespace piazzi::internal
