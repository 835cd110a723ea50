// The Cholesky factorisation of a block-sparse matrix: the host analyses its pattern, and any back
// end factors it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "linear_solvers/cholesky/block_pattern.h"
#include "linear_solvers/cholesky/factorization.h"

namespace piazzi::internal {

// kAuto takes AMD, and also tries dissection where a factorisation takes long enough to repay that.
enum class FillOrdering { kAuto, kAmd, kMetis, kDissection };

// In a simplicial factor each block is a supernode of its own, in any order, and it is always FP64.
// Asking for it gives it only where it is the faster: for small blocks with little fill.
// kFrontal is the supernodal form that suits a GPU, with wider supernodes and a lower tree.
enum class FactorForm { kSupernodal, kSimplicial, kFrontal };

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

// What kAuto has chosen for a pattern with the same links, and perhaps smaller blocks.
struct KnownOrder {
  FillOrdering ordering = FillOrdering::kAmd;
  std::vector<int32_t> block_at;  // Empty if none is known.
};

// Threads, if there are any, change nothing but the time. kAuto spares the work of a known order.
SparseAnalysis AnalyzePattern(const BlockPatternView& pattern,
                              FillOrdering ordering = FillOrdering::kAuto,
                              FactorForm form = FactorForm::kSupernodal,
                              ThreadPool* threads = nullptr, KnownOrder known = {});
// As one supernode.
SparseAnalysis AnalyzeAsDense(const BlockPatternView& pattern);

// For an order that is given, and that came from this `ordering`.
SparseAnalysis AnalyzeInOrder(const BlockPatternView& pattern, std::vector<int32_t> order,
                              FillOrdering ordering, FactorForm form);
// With the `last` blocks at the end, in this order and in supernodes apart from the others.
SparseAnalysis AnalyzeWithLast(const BlockPatternView& pattern, const std::vector<int32_t>& last);

// For a matrix and vectors on `backend`. Another back end may hold the factor. The pattern is on
// the host, and the result keeps no reference to it or to its analysis.
std::unique_ptr<Factorization> MakeSparseCholesky(Backend& backend, const BlockPatternView& pattern,
                                                  const SparseAnalysis& analysis,
                                                  FactorPrecision precision,
                                                  Backend* factor_backend = nullptr);

}  // namespace piazzi::internal
