// The Cholesky factor of a sum of squares that keeps changing: the Bayes tree of Kaess and others.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "linear_solvers/incremental/front.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

// Minimises a sum of terms |J x + r|^2, each of which reads a few blocks of x.
//
// The factor is a tree of supernodes, and each keeps the Schur complement that it hands to its
// parent. A change dissolves the supernodes from its term up to the root. Factor() orders and
// eliminates just their blocks, with the complements of the subtrees that hung on them.
//
// An unknown that the terms do not determine stays 0. After an exception the object is unusable.
class IncrementalCholesky {
 public:
  using Blocks = absl::InlinedVector<int32_t, 4>;

  explicit IncrementalCholesky(Backend& host) : host_(host), kernels_(host) {}

  // The numbers of blocks and of terms are small, and are used again after their removal.
  int32_t AddBlock(int size);
  // No term reads it.
  void RemoveBlock(int32_t block);
  // The blocks differ, and may be none. They come last in the next ordering. The term is 0.
  int32_t AddTerm(const Blocks& blocks);
  void RemoveTerm(int32_t term);
  // `jacobian` is [J r], row-major, with the back end's slack after it.
  void SetTerm(int32_t index, const double* jacobian, int rows);

  const Blocks& blocks(int32_t term) const { return terms_[term].blocks; }
  int columns(int32_t term) const { return terms_[term].square.order; }
  int size(int32_t block) const { return blocks_[block].size; }
  double* solution(int32_t block) { return &solution_[blocks_[block].first]; }
  // Of J'J.
  const double* diagonal(int32_t block) const { return &diagonal_[blocks_[block].first]; }

  // Brings the factor up to date, and returns how many blocks that took.
  int64_t Factor();
  // Solves for the blocks that were factored since the last call, and goes on down the tree while
  // the square of a change, times its diagonal, exceeds `threshold`. With `everywhere` it looks at
  // all supernodes. It lists the blocks that it changed.
  void Solve(double threshold, bool everywhere, std::vector<int32_t>& changed);

  // These two follow Factor(). First, the blocks that have a null pivot.
  const std::set<int32_t>& undetermined() const { return undetermined_; }
  // These blocks' rows and columns of the inverse of J'J. If one of them can move without changing
  // any term, the result is empty and `free` is that block.
  std::vector<double> Inverse(Span<const int32_t> blocks, int32_t& free);

 private:
  // In place of the supernode of a block or a term.
  static constexpr int32_t kNone = -1, kLoose = -2;
  static constexpr int64_t kNever = -1000;

  struct Block {
    int64_t first = 0;     // In the arrays over all unknowns.
    int64_t changed = -1;  // The number of the latest Solve() that changed it.
    int size = 0;
    int32_t supernode = kNone;
    int32_t place = 0;                     // In the matrix at hand.
    int32_t older = kNone, newer = kNone;  // Its neighbours in the order of their arrival.
    // By the numbers of factorisations: when a new term last read it, and when one is expected to.
    int64_t read = kNever, expected = kNever;
  };
  struct Term {
    Blocks blocks;
    Front square;
    int32_t supernode = kNone;
  };
  struct Supernode {
    Front front;
    std::vector<int32_t> blocks;  // Its own, and then those of the rows under them.
    std::vector<int32_t> children, terms;
    int32_t own = 0, parent = kNone;
    int64_t serial = 0;  // Above those of its children; 0 if it is unused.
    bool solved = false, has_null_pivot = false;

    Span<const int32_t> Own() const { return {blocks.data(), own}; }
    Span<const int32_t> Below() const {
      return {blocks.data() + own, static_cast<int64_t>(blocks.size()) - own};
    }
  };

  void Dissolve(int32_t supernode);
  void LookAhead(int32_t index);
  void AddDiagonal(const Term& term, double sign);
  SparseAnalysis Analyze();
  std::vector<int32_t> BuildTree(const SparseAnalysis& analysis);
  void Assemble(Supernode& node);
  void Eliminate(Supernode& node);
  bool Substitute(Supernode& node, double threshold);

  Backend& host_;
  FrontKernels kernels_;
  std::vector<Block> blocks_;
  std::vector<Term> terms_;
  std::vector<Supernode> supernodes_;
  std::map<int, std::vector<int32_t>> unused_blocks_;  // By size.
  std::vector<int32_t> unused_terms_, unused_supernodes_;
  std::vector<double> solution_, diagonal_;
  std::set<int32_t> undetermined_;
  // Blocks that fix a gauge. They stay last, so that it does not pass to the newest block.
  std::set<int32_t> anchors_;
  int64_t serial_ = 0, solves_ = 0, factorizations_ = 0;
  int32_t newest_ = kNone;
  bool reached_down_ = false;  // Whether a new term reads a block that was not kept near the root.
  double reaching_flops_ = 0;  // What the factorisations after such terms have lately taken.

  // What awaits Factor() and Solve(). Entries may be out of date.
  std::vector<int32_t> loose_blocks_, loose_terms_, orphans_, unsolved_roots_;

  std::vector<RowRun> runs_;
  std::vector<double> local_;
};

}  // namespace piazzi::internal
