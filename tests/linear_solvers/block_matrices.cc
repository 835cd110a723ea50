#include "tests/linear_solvers/block_matrices.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace piazzi::testing {
namespace {

// Calls visit(row, column, index of the value) for the stored lower triangle.
template <typename Visit>
void ForEachEntry(const internal::BlockPattern& owned, const Visit& visit) {
  const internal::BlockPatternView pattern = owned.view();
  for (int32_t block = 0; block < pattern.blocks; ++block) {
    for (int64_t k = pattern.row_start[block]; k < pattern.row_start[block + 1]; ++k) {
      const int32_t other = pattern.column[k];
      for (int64_t r = 0; r < pattern.size(block); ++r) {
        for (int64_t c = 0; c < (other == block ? r + 1 : pattern.size(other)); ++c) {
          visit(pattern.first_row[block] + r, pattern.first_row[other] + c,
                pattern.value_start[k] + r * internal::PaddedWidth(pattern.size(other)) + c);
        }
      }
    }
  }
}

double Dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

std::vector<double> BlockMatrix::Values() const {
  std::vector<double> values(pattern.value_count(), NAN);
  ForEachEntry(pattern,
               [&](int64_t i, int64_t j, int64_t k) { values[k] = dense[i * order() + j]; });
  return values;
}

std::vector<double> BlockMatrix::Times(const std::vector<double>& x) const {
  std::vector<double> y(order());
  for (int64_t i = 0; i < order(); ++i) {
    y[i] = std::inner_product(x.begin(), x.end(), dense.begin() + i * order(), 0.0);
  }
  return y;
}

std::vector<double> BlockMatrix::Solve(const std::vector<double>& b) const {
  const int64_t n = order();
  std::vector<long double> lower(dense.begin(), dense.end()), x(b.begin(), b.end());
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      long double sum = lower[i * n + j];
      for (int64_t k = 0; k < j; ++k) sum -= lower[i * n + k] * lower[j * n + k];
      lower[i * n + j] = i == j ? std::sqrt(sum) : sum / lower[j * n + j];
    }
    for (int64_t k = 0; k < i; ++k) x[i] -= lower[i * n + k] * x[k];
    x[i] /= lower[i * n + i];
  }
  for (int64_t i = n - 1; i >= 0; --i) {
    x[i] /= lower[i * n + i];
    for (int64_t k = 0; k < i; ++k) x[k] -= lower[i * n + k] * x[i];
  }
  return {x.begin(), x.end()};
}

internal::BlockPattern RandomPattern(std::mt19937& random, int blocks,
                                     const std::vector<int>& sizes, double density, int band) {
  internal::BlockPattern pattern;
  std::bernoulli_distribution stored(density);
  for (int row = 0; row < blocks; ++row) {
    std::vector<int32_t> before;
    for (int column = std::max(0, row - band); column < row; ++column) {
      if (stored(random)) before.push_back(column);
    }
    pattern.AddRow(sizes[random() % sizes.size()], before);
  }
  return pattern;
}

BlockMatrix RandomMatrix(std::mt19937& random, const internal::BlockPattern& pattern) {
  const int64_t n = pattern.order();
  BlockMatrix matrix{pattern, std::vector<double>(n * n)};
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<double> scale(n);
  for (int64_t i = 0; i < n; ++i) {
    scale[i] = std::pow(1e3, uniform(random));
    matrix.at(i, i) = scale[i] * scale[i];
  }
  ForEachEntry(pattern, [&](int64_t i, int64_t j, int64_t) {
    if (i == j) return;
    const double value = uniform(random);
    matrix.at(i, j) = matrix.at(j, i) = value * scale[i] * scale[j];
    matrix.at(i, i) += std::abs(value) * scale[i] * scale[i];
    matrix.at(j, j) += std::abs(value) * scale[j] * scale[j];
  });
  return matrix;
}

BlockMatrix ConditionedMatrix(std::mt19937& random, int blocks, int size, double condition) {
  const int n = blocks * size;
  BlockMatrix matrix{RandomPattern(random, blocks, {size}, 1), std::vector<double>(int64_t{n} * n)};
  std::vector<std::vector<double>> basis;
  for (int k = 0; k < n; ++k) {
    std::vector<double> next = RandomVector(random, n);
    for (int pass = 0; pass < 2; ++pass) {
      for (const std::vector<double>& earlier : basis) {
        const double along = Dot(next, earlier);
        for (int i = 0; i < n; ++i) next[i] -= along * earlier[i];
      }
    }
    const double norm = std::sqrt(Dot(next, next));
    for (double& value : next) value /= norm;
    const double eigenvalue = std::pow(condition, -k / (n - 1.0));
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < n; ++j) matrix.at(i, j) += eigenvalue * (next[i] * next[j]);
    }
    basis.push_back(next);
  }
  return matrix;
}

std::vector<double> RandomVector(std::mt19937& random, int64_t size) {
  std::normal_distribution<double> normal;
  std::vector<double> vector(size);
  for (double& value : vector) value = normal(random);
  return vector;
}

double RelativeError(const BlockMatrix& matrix, const std::vector<double>& x,
                     const std::vector<double>& reference) {
  std::vector<double> error = x;
  for (size_t i = 0; i < x.size(); ++i) error[i] -= reference[i];
  return std::sqrt(Dot(error, matrix.Times(error)) / Dot(reference, matrix.Times(reference)));
}

}  // namespace piazzi::testing
