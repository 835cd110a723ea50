// The Cholesky factorisation of a block-sparse matrix, on the host.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "linear_solvers/cholesky/block_pattern.h"
#include "linear_solvers/cholesky/factorization.h"

namespace piazzi::internal {

// kAuto takes AMD, and also tries METIS where a factorisation takes long enough to repay that.
enum class FillOrdering { kAuto, kAmd, kMetis };

// In a simplicial factor each block is a supernode of its own, in any order, and it is always FP64.
// Asking for it gives it only where it is the faster: for small blocks with little fill.
enum class FactorForm { kSupernodal, kSimplicial };

// What follows from the pattern alone: an order of elimination, cut into supernodes. These are runs
// of blocks whose columns of the factor are stored with the same rows. They come in postorder.
struct SparseAnalysis {
  FillOrdering ordering = FillOrdering::kAmd;  // The one that was taken.
  FactorForm form = FactorForm::kSupernodal;
  double flops = 0;            // Of one factorisation; a dense one has order^3 / 3.
  int64_t factor_entries = 0;  // A dense factor has order^2 / 2.

  std::vector<int32_t> block_at;        // [blocks]: which block is eliminated at each position.
  std::vector<int32_t> first_position;  // [supernodes + 1]
  std::vector<int64_t> below_start;     // [supernodes + 1]: into `below`.
  std::vector<int32_t> below;           // The ascending positions of the rows under each supernode.
};

SparseAnalysis AnalyzePattern(const BlockPatternView& pattern,
                              FillOrdering ordering = FillOrdering::kAuto,
                              FactorForm form = FactorForm::kSupernodal);

// For an order that is given, and that came from this `ordering`.
SparseAnalysis AnalyzeInOrder(const BlockPatternView& pattern, std::vector<int32_t> order,
                              FillOrdering ordering, FactorForm form);
// With the `last` blocks at the end, in this order and in supernodes apart from the others.
SparseAnalysis AnalyzeWithLast(const BlockPatternView& pattern, const std::vector<int32_t>& last);

// The result keeps no reference to the pattern or to its analysis.
std::unique_ptr<Factorization> MakeSparseCholesky(Backend& host, const BlockPatternView& pattern,
                                                  const SparseAnalysis& analysis,
                                                  FactorPrecision precision);

}  // namespace piazzi::internal
