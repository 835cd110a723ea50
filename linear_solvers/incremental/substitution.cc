// Solves with an IncrementalCholesky that visit only a part of its tree.

#include <algorithm>
#include <cmath>
#include <utility>

#include "linear_solvers/incremental/incremental_cholesky.h"

namespace piazzi::internal {
namespace {

// Beyond the first few lines, the processor sees the pattern itself.
void Prefetch(const double* values, int64_t count) {
  constexpr int64_t kLine = 8, kMaxCount = 16 * kLine;
  for (int64_t k = 0; k < std::min(count, kMaxCount); k += kLine) __builtin_prefetch(values + k);
}

}  // namespace

// Returns whether it changed the solution.
bool IncrementalCholesky::Substitute(Supernode& node, double threshold) {
  if (local_.size() < static_cast<size_t>(node.front.order)) local_.resize(node.front.order);
  double* x = local_.data() + node.front.width;
  for (const int32_t index : node.Below()) {
    const Block& block = blocks_[index];
    for (int k = 0; k < block.size; ++k) *x++ = solution_[block.first + k];
  }
  kernels_.SubstituteBack(node.front, local_.data());
  bool matters = !std::exchange(node.solved, true);
  x = local_.data();
  for (int32_t i = 0; i < node.own && !matters; ++i) {
    const Block& block = blocks_[node.blocks[i]];
    for (int64_t k = block.first; k < block.first + block.size; ++k) {
      const double change = *x++ - solution_[k];
      matters |= change * change * diagonal_[k] > threshold;
    }
  }
  if (!matters) return false;
  x = local_.data();
  for (const int32_t index : node.Own()) {
    Block& block = blocks_[index];
    for (int k = 0; k < block.size; ++k) solution_[block.first + k] = *x++;
    block.changed = solves_;
  }
  return true;
}

void IncrementalCholesky::Solve(double threshold, bool everywhere, std::vector<int32_t>& changed) {
  ++solves_;
  changed.clear();
  std::vector<int32_t>& queue = unsolved_roots_;
  if (everywhere) queue.clear();
  for (int32_t i = 0; everywhere && i < static_cast<int32_t>(supernodes_.size()); ++i) {
    if (supernodes_[i].serial > 0 && supernodes_[i].parent == kNone) queue.push_back(i);
  }
  const auto has_changed = [&](int32_t block) { return blocks_[block].changed == solves_; };
  // Most supernodes are small and far apart in memory, so the next ones are fetched meanwhile.
  constexpr size_t kAhead = 3;
  for (size_t next = 0; next < queue.size(); ++next) {
    if (next + kAhead < queue.size()) {
      const Supernode& later = supernodes_[queue[next + kAhead]];
      __builtin_prefetch(later.blocks.data());
      __builtin_prefetch(later.children.data());
      Prefetch(later.front.values.data(), later.front.factor_size());
    }
    Supernode& node = supernodes_[queue[next]];
    if (node.solved && !everywhere &&
        std::none_of(node.Below().begin(), node.Below().end(), has_changed)) {
      continue;
    }
    if (Substitute(node, threshold))
      changed.insert(changed.end(), node.Own().begin(), node.Own().end());
    for (const int32_t child : node.children) {
      queue.push_back(child);
      __builtin_prefetch(&supernodes_[child].front);
      __builtin_prefetch(&supernodes_[child].serial);
    }
  }
  queue.clear();
}

// It is Y'Y, where Y is those columns of the inverse factor. They are zero outside the paths from
// the blocks' supernodes to the root.
std::vector<double> IncrementalCholesky::Inverse(Span<const int32_t> blocks, int32_t& free) {
  constexpr double kSureMotion = 1e-6;  // Beside a motion of 1 in the unknown of a null pivot.
  std::vector<const Supernode*> path;
  std::set<int32_t> seen;
  std::vector<std::pair<int32_t, int>> wanted;  // For each column, its block and its place in that.
  for (const int32_t block : blocks) {
    for (int k = 0; k < size(block); ++k) wanted.emplace_back(block, k);
    for (int32_t node = blocks_[block].supernode; node >= 0 && seen.insert(node).second;
         node = supernodes_[node].parent) {
      path.push_back(&supernodes_[node]);
    }
  }
  std::sort(path.begin(), path.end(), [](auto* a, auto* b) { return a->serial < b->serial; });
  int32_t rows = 0;
  for (const Supernode* node : path) {
    for (const int32_t block : node->Own())
      blocks_[block].place = std::exchange(rows, rows + size(block));
  }
  const auto count = static_cast<int64_t>(wanted.size());
  std::vector<double> sides(rows * count), inverse(count * count);
  const auto side = [&](int32_t block) { return &sides[blocks_[block].place * count]; };
  for (int64_t c = 0; c < count; ++c) side(wanted[c].first)[wanted[c].second * count + c] = 1;

  for (const Supernode* node : path) {
    const Front& front = node->front;
    local_.resize(std::max(local_.size(), front.order * count + Backend::kSlack / sizeof(double)));
    double* y = local_.data();
    for (const int32_t block : node->blocks) y = std::copy_n(side(block), size(block) * count, y);
    kernels_.SubstituteForward(front, static_cast<int>(count), local_.data());
    y = local_.data();
    // What is left in the row of a null pivot is the motion of the wanted unknowns with it.
    for (int32_t i = 0, row = 0; node->has_null_pivot && i < node->own; ++i) {
      const int32_t block = node->blocks[i];
      for (int k = 0; k < size(block); ++k, ++row) {
        for (int64_t c = 0; front.InversePivot(row) == 0 && c < count; ++c) {
          double motion = side(block)[k * count + c];
          for (int64_t j = 0; j < row; ++j)
            motion -= front.values[j * front.stride() + row] * y[j * count + c];
          free = wanted[c].first;
          if (wanted[c] == std::pair(block, k) ||
              motion * motion * diagonal(free)[wanted[c].second] >
                  kSureMotion * kSureMotion * diagonal(block)[k]) {
            return {};
          }
        }
      }
    }
    for (int row = 0; row < front.width; ++row, y += count) {
      for (int64_t a = 0; a < count; ++a) {
        for (int64_t b = 0; b < count; ++b) inverse[a * count + b] += y[a] * y[b];
      }
    }
    for (const int32_t block : node->Below()) {
      std::copy_n(y, size(block) * count, side(block));
      y += size(block) * count;
    }
  }
  return inverse;
}

}  // namespace piazzi::internal
