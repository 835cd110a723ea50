#include "solver/linearization/normal_equations.h"

#include <algorithm>
#include <cmath>

#include "linear_solvers/cholesky/clique_pattern.h"
#include "solver/linearization/subset_jacobian.h"
#include "solver/problem/vectorized_batches.h"

namespace piazzi::internal {
namespace {

// Calls visit(residual, block) for each slot of each residual, which it numbers from 0.
template <typename Visit>
void ForEachCell(const ProblemData& data, const std::vector<ResidualList>& residuals,
                 const VariableNumbers& blocks, const Visit& visit) {
  int64_t first = 0;
  for (const ResidualList& list : residuals) {
    const ResidualSet& set = *data.residual_sets[list.set];
    const auto count = static_cast<int64_t>(list.positions.size());
    for (size_t slot = 0; slot < set.variable_sets.size(); ++slot) {
      const int32_t* index = set.Indices(slot);
      for (int64_t i = 0; i < count; ++i) {
        visit(first + i, blocks.At(set.variable_sets[slot], index[list.positions[i]]));
      }
    }
    first += count;
  }
}

// No other entry of J'J exceeds the diagonal.
template <typename T>
bool HasFiniteDiagonal(const BlockPatternView& pattern, const T* matrix) {
  for (int32_t block = 0; block < pattern.blocks; ++block) {
    const T* values = matrix + pattern.value_start[pattern.row_start[block + 1] - 1];
    for (int k = 0, size = pattern.size(block); k < size; ++k) {
      if (!std::isfinite(static_cast<double>(values[k * (PaddedWidth(size) + 1)]))) return false;
    }
  }
  return true;
}

}  // namespace

BlockPattern SubsetPattern(ThreadPool& threads, const ProblemData& data,
                           const std::vector<ResidualList>& residuals,
                           const VariableNumbers& blocks) {
  std::vector<int> sizes;
  for (const VariableId variable : blocks.variables())
    sizes.push_back(data.Find(variable)->tangent);
  int64_t count = 0;
  for (const ResidualList& list : residuals) count += static_cast<int64_t>(list.positions.size());
  return PatternOfCliques(
      threads, sizes, {count, [&](const auto& add) { ForEachCell(data, residuals, blocks, add); }});
}

NormalEquations::NormalEquations(Backend& host, const ProblemData& data,
                                 std::vector<ResidualList> residuals, const VariableNumbers& blocks)
    : host_(host),
      data_(data),
      residuals_(std::move(residuals)),
      blocks_(blocks),
      pattern_(SubsetPattern(host.threads(), data, residuals_, blocks)) {
  for (const ResidualList& list : residuals_) ComputeVectorizedBatch(data, list.set, true);
}

int64_t NormalEquations::max_terms() const {
  std::vector<int64_t> terms(pattern_.blocks());
  int64_t max_terms = 1;
  ForEachCell(data_, residuals_, blocks_, [&](int64_t, int32_t block) {
    if (block >= 0) max_terms = std::max(max_terms, ++terms[block]);
  });
  return max_terms;
}

double NormalEquations::RankTolerance(double wanted) const {
  constexpr double kOfRounding = 1e-30, kOfDifferences = 1e-16;
  const bool differences = std::any_of(residuals_.begin(), residuals_.end(), [&](const auto& list) {
    return data_.residual_sets[list.set]->kernel->traits().by_differences;
  });
  return std::max(wanted, differences ? kOfDifferences : kOfRounding);
}

template <typename T>
NormalEquations::Sums<T> NormalEquations::Sum() const {
  constexpr int64_t kPage = 4 * kChunk;  // Residuals, whose cells stay in the cache.
  Sums<T> sums{{host_, pattern_.value_count()}, {host_, pattern_.order()}};
  sums.matrix.Zero();
  sums.gradient.Zero();
  SubsetJacobian jacobian(host_, data_);
  ResidualList page[1];
  const auto for_pages = [&](const auto& use) {
    for (const auto& [set, positions] : residuals_) {
      page[0].set = set;
      for (auto first = positions.begin(); first != positions.end();) {
        const auto end = first + std::min(kPage, positions.end() - first);
        page[0].positions.assign(std::exchange(first, end), end);
        if (!std::isfinite(jacobian.Linearize(page, blocks_))) jacobian.CheckFinite(page);
        use();
      }
    }
  };
  for_pages([&] {
    if constexpr (std::is_same_v<T, double>) {
      jacobian.AddSquare(
          {pattern_.view(), pattern_.order(), sums.matrix.size(), sums.matrix.data()});
    } else {
      jacobian.AddSquare(pattern_.view(), sums.matrix.data(), sums.gradient.data());
    }
  });
  if (HasFiniteDiagonal(pattern_.view(), sums.matrix.data())) return sums;
  for_pages([&] { jacobian.CheckFinite(page); });
  throw Failure(NumericalFailure("the squares of the derivatives overflow; rescale the residuals"));
}

template NormalEquations::Sums<double> NormalEquations::Sum() const;
template NormalEquations::Sums<DoubleDouble> NormalEquations::Sum() const;

}  // namespace piazzi::internal
