#include "compat/numerics/truncated_covariance.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "kernels/vector/vector_kernels.h"
#include "linear_solvers/inverse/dense_root.h"
#include "linear_solvers/inverse/singular_values.h"

namespace piazzi::internal {
namespace {

// Gershgorin's bound on the largest eigenvalue.
double LargestRowSum(const BlockPatternView& pattern, const double* matrix) {
  std::vector<double> sums(pattern.first_row[pattern.blocks] + 1);
  ForEachRowOfBlocks(pattern, 0, [&](int64_t row, Range columns, int64_t value) {
    for (int64_t c = columns.begin; c < columns.end; ++c) {
      const double size = std::abs(matrix[value + c - columns.begin]);
      sums[row] += size;
      if (c != row) sums[c] += size;
    }
  });
  return *std::max_element(sums.begin(), sums.end());
}

}  // namespace

TruncatedCovariance::TruncatedCovariance(const Problem& problem, const Truncation& truncation,
                                         Context& context)
    : context_(context), blocks_(NumberVariables(problem.data(), true)) {
  const ProblemData& data = problem.data();
  const NormalEquations equations(context.host(), data, SelectResiduals(data, &IsSwitchedOn),
                                  blocks_);
  if (TrySparse(problem, equations, truncation, context)) return;

  // J has the singular values and right vectors of any R with R'R = J'J.
  Backend& host = context.host();
  const BlockPattern& pattern = equations.pattern();
  const int64_t order = pattern.order();
  const std::vector<double> root =
      PivotedRoot(host, {host, pattern.view(), equations.Sum<DoubleDouble>().matrix.data()},
                  equations.RankTolerance(0));
  const std::vector<SingularPair> pairs = FindSingularPairs(host, root, order, order + 1);
  const int64_t strong = std::count_if(pairs.begin(), pairs.end(), [&](const SingularPair& pair) {
    return pair.value / pairs[0].value >= std::sqrt(truncation.min_reciprocal_condition);
  });
  rank_ = truncation.dropped < 0 ? strong : std::max<int64_t>(order - truncation.dropped, 0);
  if (rank_ > strong) {
    throw Failure(NumericalFailure(absl::StrFormat(
        "the Jacobian has %d null directions at a reciprocal condition number of %g, and %d are to "
        "be dropped; hold blocks constant, or set null_space_rank = -1",
        order - strong, truncation.min_reciprocal_condition, truncation.dropped)));
  }
  first_row_ = pattern.first_row;
  root_.resize(order * rank_);
  for (int64_t k = 0; k < rank_; ++k) {
    for (int64_t i = 0; i < order; ++i) root_[i * rank_ + k] = pairs[k].vector[i] / pairs[k].value;
  }
}

// The trace of the covariance bounds its largest eigenvalue.
bool TruncatedCovariance::TrySparse(const Problem& problem, const NormalEquations& equations,
                                    const Truncation& truncation, Context& context) {
  CovarianceOptions options;
  options.pseudo_inverse = true;
  Result<Covariance> covariance = EstimateCovariance(problem, options, context);
  if (!covariance.ok()) return false;
  if (truncation.dropped >= 0 && truncation.dropped != covariance->null_space().dimension) {
    return false;
  }
  const BlockPatternView pattern = equations.pattern().view();
  double trace = 0;
  for (int32_t block = 0; block < pattern.blocks; ++block) {
    const Result<std::vector<double>> marginal = covariance->Marginal(blocks_.variables()[block]);
    if (!marginal.ok()) return false;
    for (int64_t i = 0, size = pattern.size(block); i < size; ++i)
      trace += (*marginal)[i * (size + 1)];
  }
  const double largest = LargestRowSum(pattern, equations.Sum<double>().matrix.data());
  if (!(trace * largest * truncation.min_reciprocal_condition < 1)) return false;
  sparse_.emplace(*std::move(covariance));
  return true;
}

std::vector<double> TruncatedCovariance::Cross(Span<const VariableId> rows,
                                               Span<const VariableId> columns) const {
  if (sparse_) return *sparse_->Cross(rows, columns);
  const auto rows_of_root = [&](Span<const VariableId> variables) {
    std::vector<const double*> found;
    for (const VariableId variable : variables) {
      const int32_t block = blocks_.Find(variable);
      for (int64_t i = first_row_[block]; i < first_row_[block + 1]; ++i) {
        found.push_back(root_.data() + i * rank_);
      }
    }
    return found;
  };
  auto& vectors = Context(context_).host().kernels<VectorKernels<double>>();
  const std::vector<const double*> rights = rows_of_root(columns);
  std::vector<double> cross;
  for (const double* left : rows_of_root(rows)) {
    for (const double* right : rights) cross.push_back(vectors.Dot(rank_, left, right));
  }
  return cross;
}

}  // namespace piazzi::internal
