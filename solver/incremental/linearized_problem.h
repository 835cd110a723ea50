// A linearisation of a Problem that follows its edits.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <vector>

#include "linear_solvers/incremental/incremental_cholesky.h"
#include "solver/linearization/subset_jacobian.h"

namespace piazzi::internal {

// Each residual that is switched on is a term of the factor, and each free variable that those read
// is a block. A block has an origin, at which all its terms are linearised, and an estimate, which
// is the origin plus its part of the factor's solution. The caller's values are only read.
class LinearizedProblem {
 public:
  struct Block {
    VariableId variable;
    const Manifold* manifold = nullptr;
    int size = 0;
    // The origin, the estimate, and the longest step at which its terms were measured.
    absl::InlinedVector<double, 9> numbers;

    double* origin() { return numbers.data(); }
    double* estimate() { return origin() + size; }
    double* measured_step() { return estimate() + size; }
  };

  struct Term {
    ResidualId residual;  // Not ok() if the term is unused.
    int rows = 0;
    std::vector<double> jacobian;  // [J r], row-major.
    // At the last measurement: |r|^2, and about twice the cost of the linearisation's error.
    double square = 0, error = 0;
    absl::InlinedVector<std::pair<int32_t, int32_t>, 2> variables;  // The set and index of each.
    bool to_linearize = false, to_measure = false, constraint = false;
  };

  // Both outlive it.
  LinearizedProblem(Backend& host, const ProblemData& data);

  // Takes in the edits, and queues their terms for Linearize() and for Measure().
  void Follow(const std::vector<Edit>& edits);
  // Makes the estimate the origin, and queues the block's terms for Linearize().
  void MoveOrigin(int32_t index);
  void QueueMeasurement(int32_t term);

  // These two work off their queues, and list its terms. They are false if a residual or a
  // derivative is not finite.
  bool Linearize(std::vector<int32_t>& terms);
  bool Measure(std::vector<int32_t>& terms);
  // Of these terms, at the estimates or else at the caller's values.
  double Cost(const std::vector<int32_t>& terms, bool at_estimates);

  IncrementalCholesky& factor() { return factor_; }
  Block& block(int32_t index) { return blocks_[index]; }
  const std::vector<Term>& terms() const { return terms_; }
  // Negative if it has none.
  int32_t BlockOf(VariableId variable) const;
  const absl::InlinedVector<int32_t, 4>& TermsOf(int32_t block) const {
    const VariableId variable = blocks_[block].variable;
    return variables_[variable.set][variable.index].terms;
  }

  int64_t term_count() const { return term_count_; }
  bool has_constraints() const { return constraint_count_ > 0; }
  // The sums over all terms.
  double square() const { return static_cast<double>(square_); }
  double error() const { return static_cast<double>(error_); }

 private:
  struct Variable {
    int32_t block = -1;
    absl::InlinedVector<int32_t, 4> terms;
  };
  enum class Point { kOrigin, kEstimate, kCallers };

  void Add(int32_t set, int32_t index);
  void Remove(int32_t number);
  int32_t Enter(int32_t set, int32_t index);
  void QueueLinearization(int32_t term);
  void SetMeasures(Term& term, double square, double error);
  // Calls use(term, its batch, its place in that) for each term, and returns their cost.
  double Evaluate(const std::vector<int32_t>& terms, Point point,
                  FunctionRef<void(int32_t, const BatchView&, int32_t)> use);
  bool Pack(int32_t term, const BatchView& batch, int32_t i, std::vector<double>& jacobian) const;

  const ProblemData& data_;
  IncrementalCholesky factor_;
  SubsetJacobian jacobian_;
  std::vector<Block> blocks_;
  std::vector<Term> terms_;
  // By the set and the index of a handle.
  std::vector<std::vector<Variable>> variables_;
  std::vector<std::vector<int32_t>> term_of_;
  int64_t term_count_ = 0, constraint_count_ = 0;
  DoubleDouble square_ = 0, error_ = 0;  // Huge terms come and go.

  std::vector<int32_t> to_linearize_, to_measure_;
  std::vector<std::vector<int32_t>> by_set_;
  std::vector<int32_t> sets_;
  ResidualList page_;
  std::vector<double> packed_, step_;
};

}  // namespace piazzi::internal
