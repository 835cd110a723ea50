// Keeps the order of elimination from one solve to the next, across small changes of structure.
#pragma once

#include <cstdint>
#include <vector>

#include "evaluation/program.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "piazzi/solver/handles.h"

namespace piazzi::internal {

class OrderingMemory {
 public:
  // Like AnalyzePattern, for a pattern over the program's first blocks. If few variables have other
  // neighbours than last time, it keeps the order and puts new variables last, unless that makes
  // the factor dearer than a new order is likely to be.
  SparseAnalysis Analyze(const Program& program, const BlockPatternView& pattern,
                         FillOrdering ordering, FactorForm form, ThreadPool& threads);

  // Offers the next analysis an order of variables, which was chosen for a system with the same
  // links.
  void Suggest(const std::vector<VariableId>& order, FillOrdering ordering);

  // How many analyses have kept the order.
  int64_t reuses() const { return reuses_; }

 private:
  struct Variable {
    int32_t position = -1;
    uint64_t neighbours = 0;  // A fingerprint of them.
  };

  Variable& At(int32_t set, int32_t index);

  std::vector<std::vector<Variable>> variables_;  // By set and index.
  FillOrdering asked_ = FillOrdering::kAuto, taken_ = FillOrdering::kAmd;
  double flops_per_block_ = 0;  // For each stored block of the matrix, with the latest new order.
  int64_t reuses_ = 0;
  size_t suggested_ = 0;  // The length of that order.
};

}  // namespace piazzi::internal
