#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linear_solvers/inverse/generalized_inverse.h"
#include "tests/linear_solvers/block_matrices.h"
#include "tests/support/environment.h"

namespace piazzi::internal {
namespace {

using testing::BlockMatrix;
using testing::RandomPattern;

constexpr double kTolerance = 1e-13;

// Compares every selected block with solves, and returns the selected entries.
template <typename T = double>
std::vector<double> CheckSelectedInverse(Backend& host, const BlockMatrix& matrix) {
  const BlockPatternView pattern = matrix.pattern.view();
  const std::vector<double> given = matrix.Values();
  const std::vector<T> values(given.begin(), given.end());
  SemidefiniteCholesky<T> cholesky(host, pattern, AnalyzePattern(pattern), values.data());
  cholesky.Factor({}, kTolerance);
  const int64_t order = matrix.order();
  std::vector<double> solved(order * order), read(order * order), norms;
  std::vector<int64_t> all(order);
  std::iota(all.begin(), all.end(), 0);
  std::vector<double*> targets;
  for (const int64_t i : all) {
    targets.push_back(&solved[i * order]);
    norms.push_back(std::sqrt(matrix.dense[i * (order + 1)]));
  }
  cholesky.SolveForEntries(all, targets.data(), all, all.data());
  const SelectedInverse selected(host, cholesky.cholesky());
  double worst = 0;
  for (int32_t a = 0; a < pattern.blocks; ++a) {
    for (int32_t b = 0; b < pattern.blocks; ++b) {
      const Range rows{pattern.first_row[a], pattern.first_row[a + 1]};
      const Range columns{pattern.first_row[b], pattern.first_row[b + 1]};
      if (!selected.Read(rows, columns, &read[rows.begin * order + columns.begin], order)) {
        EXPECT_LT(pattern.Find(std::max(a, b), std::min(a, b)), 0);
        continue;
      }
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j) {
          const double error =
              std::abs(read[i * order + j] - solved[i * order + j]) * norms[i] * norms[j];
          if (std::isnan(error) || error > worst) worst = error;
        }
      }
    }
  }
  EXPECT_LT(worst, 1e-11) << "order " << order;
  return read;
}

// Makes each row sum to zero, so that each connected component has one null vector.
BlockMatrix Laplacian(std::mt19937& random, const BlockPattern& pattern) {
  BlockMatrix matrix = testing::RandomMatrix(random, pattern);
  for (int64_t i = 0; i < matrix.order(); ++i) {
    matrix.at(i, i) = 0;
    for (int64_t j = 0; j < i; ++j) {
      if (matrix.at(i, j) == 0) continue;
      const double weight = std::uniform_real_distribution<double>(0.5, 2)(random);
      matrix.at(i, j) = matrix.at(j, i) = -weight;
      matrix.at(i, i) += weight;
      matrix.at(j, j) += weight;
    }
  }
  return matrix;
}

Backend& Host() { return testing::SharedContext().host(); }

TEST(SelectedInverseTest, AgreesWithSolvesOnRandomStructures) {
  const std::vector<int> sizes[] = {{1}, {3}, {6}, {1, 2, 5, 9}};
  std::mt19937 random(1);
  for (int blocks = 1; blocks < 60; ++blocks) {
    const BlockPattern pattern = RandomPattern(random, blocks, sizes[blocks % 4],
                                               std::min(1.0, 1.0 * (blocks % 5) / blocks));
    CheckSelectedInverse(Host(), testing::RandomMatrix(random, pattern));
    CheckSelectedInverse(Host(), Laplacian(random, pattern));
    CheckSelectedInverse<DoubleDouble>(Host(), Laplacian(random, pattern));
  }
  const BlockMatrix wide = testing::RandomMatrix(random, RandomPattern(random, 12, {2, 110}, 0.3));
  CheckSelectedInverse(Host(), wide);
  CheckSelectedInverse<DoubleDouble>(Host(), wide);
}

TEST(SelectedInverseTest, GivesTheSameBitsAtAnyThreadCount) {
  std::mt19937 random(2);
  const BlockMatrix matrix = testing::RandomMatrix(random, RandomPattern(random, 200, {6}, 0.04));
  Context one({1}), many({16});
  EXPECT_EQ(CheckSelectedInverse(one.host(), matrix), CheckSelectedInverse(many.host(), matrix));
  EXPECT_EQ(CheckSelectedInverse<DoubleDouble>(one.host(), matrix),
            CheckSelectedInverse<DoubleDouble>(many.host(), matrix));
}

// Its values count as exact.
NormalMatrix Borrow(const BlockMatrix& matrix, const std::vector<double>& values) {
  return {matrix.pattern.view(), values.data(), 1, [&values] {
            Array<DoubleDouble> precise(Host(), static_cast<int64_t>(values.size()));
            std::copy(values.begin(), values.end(), precise.data());
            return precise;
          }};
}

TEST(GeneralizedInverseTest, TakesTwiceTheDigitsOnlyWhereItNeedsThem) {
  BlockPattern pattern;
  pattern.AddRow(2, {});
  for (const double gap : {0.0, 0x1p-10, 0x1p-40, 0x1p-52}) {
    const BlockMatrix matrix{pattern, {1, 1, 1, 1 + gap}};
    const std::vector<double> values = matrix.Values();
    GeneralizedInverse inverse(Host(), Borrow(matrix, values), 1e-24);
    EXPECT_EQ(inverse.is_double_double(), gap > 0 && gap < 1e-9) << gap;
    ASSERT_EQ(inverse.fixed().size(), gap == 0 ? 1 : 0) << gap;
    if (gap == 0) continue;
    inverse.Invert();
    double entries[4];
    ASSERT_TRUE(inverse.Read({0, 2}, {0, 2}, entries, 2));
    EXPECT_NEAR(entries[3] * gap, 1, 1e-12) << gap;
  }
}

TEST(GeneralizedInverseTest, FindsTheNullSpaceAndTheRowsThatItMoves) {
  // Three chains of 40 blocks, of which only the middle one is anchored.
  BlockPattern pattern;
  for (int32_t block = 0; block < 120; ++block) {
    pattern.AddRow(2, block % 40 == 0 ? std::vector<int32_t>() : std::vector{block - 1});
  }
  std::mt19937 random(3);
  BlockMatrix matrix = Laplacian(random, pattern);
  matrix.at(100, 100) += 1e-6;
  const std::vector<double> values = matrix.Values();
  GeneralizedInverse inverse(Host(), Borrow(matrix, values), kTolerance);
  ASSERT_EQ(inverse.fixed().size(), 2);
  const std::vector<bool> free = inverse.FreeRows(inverse.fixed());
  for (int row = 0; row < 240; ++row) EXPECT_EQ(free[row], row / 80 != 1) << row;

  inverse.Fix({7, 200});
  EXPECT_EQ(inverse.fixed(), (std::vector<int64_t>{7, 200}));
  std::vector<double> direction(240);
  direction[7] = 3;
  inverse.CompleteNullVectors(1, direction);
  for (int row = 0; row < 240; ++row) EXPECT_NEAR(direction[row], row < 80 ? 3 : 0, 1e-10);
}

TEST(GeneralizedInverseTest, FindsTheRankOfRandomProducts) {
  std::mt19937 random(4);
  for (int rank = 0; rank <= 60; ++rank) {
    BlockMatrix matrix{RandomPattern(random, 20, {3}, 1), std::vector<double>(3600)};
    for (int k = 0; k < rank; ++k) {
      const std::vector<double> row = testing::RandomVector(random, 60);
      for (int i = 0; i < 3600; ++i) matrix.dense[i] += row[i / 60] * row[i % 60];
    }
    const std::vector<double> values = matrix.Values();
    const GeneralizedInverse inverse(Host(), Borrow(matrix, values), kTolerance);
    EXPECT_EQ(inverse.fixed().size(), 60 - rank);
  }
}

}  // namespace
}  // namespace piazzi::internal
