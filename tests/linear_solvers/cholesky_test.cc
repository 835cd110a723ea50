#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <optional>

#include "base/array.h"
#include "linear_solvers/cholesky/direct_solver.h"
#include "linear_solvers/cholesky/frontal_layout.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "linear_solvers/iterative/refinement.h"
#include "tests/linear_solvers/block_matrices.h"
#include "tests/support/environment.h"

namespace piazzi::internal {
namespace {

using testing::BlockMatrix;
using testing::RandomMatrix;
using testing::RandomPattern;
using testing::RandomVector;
using testing::RelativeError;

constexpr FactorPrecision kPrecisions[] = {FactorPrecision::kFloat, FactorPrecision::kDouble};

double Tolerance(FactorPrecision precision) {
  return precision == FactorPrecision::kFloat ? 1e-5 : 1e-13;
}

// A matrix and its factorisation on a back end: dense, unless it is given an ordering.
class Factored {
 public:
  Factored(Backend& backend, const BlockMatrix& matrix, FactorPrecision precision,
           std::optional<FillOrdering> ordering = std::nullopt)
      : backend_(backend) {
    const BlockPatternView view = matrix.pattern.view();
    const FactorForm form = backend.is_gpu() ? FactorForm::kFrontal : FactorForm::kSupernodal;
    factorization_ = MakeSparseCholesky(
        backend, view, ordering ? AnalyzePattern(view, *ordering, form) : AnalyzeAsDense(view),
        precision);
  }

  bool Factor(const BlockMatrix& matrix, double shift = 0) {
    const std::vector<double> values = matrix.Values();
    return factorization_->Factor(Array<double>(backend_, values).data(), shift);
  }
  std::vector<double> Solve(const std::vector<double>& b) {
    Array<double> x(backend_, static_cast<int64_t>(b.size()));
    factorization_->Solve(Array<double>(backend_, b).data(), x.data());
    return x.ToVector();
  }
  Factorization& factorization() { return *factorization_; }

 private:
  Backend& backend_;
  std::unique_ptr<Factorization> factorization_;
};

void ExpectSolves(Backend& backend, std::mt19937& random, const BlockPattern& pattern,
                  std::optional<FillOrdering> ordering = std::nullopt) {
  const BlockMatrix matrix = RandomMatrix(random, pattern);
  const std::vector<double> b = RandomVector(random, matrix.order()), reference = matrix.Solve(b);
  for (const FactorPrecision precision : kPrecisions) {
    Factored factored(backend, matrix, precision, ordering);
    ASSERT_TRUE(factored.Factor(matrix)) << "order " << matrix.order();
    EXPECT_LT(RelativeError(matrix, factored.Solve(b), reference), Tolerance(precision))
        << "order " << matrix.order();
  }
}

using DenseCholeskyTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(DenseCholeskyTest);

TEST_P(DenseCholeskyTest, SolvesEveryOrderUpTo130) {
  std::mt19937 random(1);
  for (int order = 1; order <= 130; ++order) {
    ExpectSolves(backend(), random, RandomPattern(random, 1, {order}, 1));
  }
}

TEST_P(DenseCholeskyTest, SolvesBlockMatricesWithGaps) {
  std::mt19937 random(2);
  ExpectSolves(backend(), random, RandomPattern(random, 93, {9}, 0.8));
  ExpectSolves(backend(), random, RandomPattern(random, 30, {1, 2, 3, 7, 101}, 0.5));
}

TEST_P(DenseCholeskyTest, TakesAnEmptyMatrix) {
  const BlockMatrix empty;
  Factored factored(backend(), empty, FactorPrecision::kDouble);
  EXPECT_TRUE(factored.Factor(empty));
  EXPECT_TRUE(factored.Solve({}).empty());
}

TEST_P(DenseCholeskyTest, RefusesWhatIsNotPositiveDefiniteAndRecovers) {
  std::mt19937 random(3);
  const BlockMatrix good = RandomMatrix(random, RandomPattern(random, 50, {9}, 1));
  const std::vector<double> b = RandomVector(random, good.order()), reference = good.Solve(b);
  for (const FactorPrecision precision : kPrecisions) {
    Factored factored(backend(), good, precision);
    for (const double value : {-1e12, double{NAN}, HUGE_VAL}) {
      for (const auto& [row, column] : {std::pair(0, 0), {449, 449}, {440, 3}}) {
        BlockMatrix bad = good;
        bad.at(row, column) = value;
        EXPECT_FALSE(factored.Factor(bad)) << value << " at " << row << ", " << column;
      }
    }
    ASSERT_TRUE(factored.Factor(good));
    EXPECT_LT(RelativeError(good, factored.Solve(b), reference), Tolerance(precision));
  }
}

TEST_P(DenseCholeskyTest, ShiftsTheScaledMatrix) {
  std::mt19937 random(4);
  const BlockMatrix matrix = RandomMatrix(random, RandomPattern(random, 40, {3, 6}, 0.5));
  BlockMatrix shifted = matrix;
  for (int64_t i = 0; i < matrix.order(); ++i) shifted.at(i, i) *= 1.25;
  const std::vector<double> b = RandomVector(random, matrix.order());
  Factored factored(backend(), matrix, FactorPrecision::kDouble);
  ASSERT_TRUE(factored.Factor(matrix, 0.25));
  EXPECT_LT(RelativeError(shifted, factored.Solve(b), shifted.Solve(b)), 1e-13);
}

TEST_P(DenseCholeskyTest, FloatFactorsTakeNumbersBeyondTheRangeOfFloat) {
  std::mt19937 random(5);
  for (const double unit : {1e-120, 1e120}) {
    BlockMatrix matrix = RandomMatrix(random, RandomPattern(random, 10, {6}, 1));
    for (double& value : matrix.dense) value *= unit;
    const std::vector<double> b = RandomVector(random, matrix.order());
    Factored factored(backend(), matrix, FactorPrecision::kFloat);
    ASSERT_TRUE(factored.Factor(matrix));
    EXPECT_LT(RelativeError(matrix, factored.Solve(b), matrix.Solve(b)), 1e-5);
  }
}

// Refinement either reaches FP64 accuracy with the FP32 factor, or says that it did not.
void ExpectRefinesOrFallsBack(Backend& backend, std::optional<FillOrdering> ordering) {
  std::mt19937 random(6);
  for (int exponent = 2; exponent <= 12; ++exponent) {
    SCOPED_TRACE(exponent);
    const double condition = std::pow(10.0, exponent);
    const BlockMatrix matrix = testing::ConditionedMatrix(random, 20, 6, condition);
    const std::vector<double> b = RandomVector(random, matrix.order());
    Factored single(backend, matrix, FactorPrecision::kFloat, ordering);
    // With a shift the factor exists at any condition, so that refinement itself has to give up.
    ASSERT_TRUE(single.Factor(matrix) || single.Factor(matrix, 1e-5));
    const auto multiply = [&](const double* x, double* y) {
      std::vector<double> host(b.size());
      backend.Download(host.data(), x, 8 * matrix.order());
      backend.Upload(y, matrix.Times(host).data(), 8 * matrix.order());
    };
    const auto approximate = [&](const double* r, double* x) {
      single.factorization().Solve(r, x);
      return true;
    };
    Array<double> x(backend, matrix.order());
    const Refined refined =
        Refinement(backend, matrix.order())
            .Solve(multiply, approximate, {30, 1e-13}, Array<double>(backend, b).data(), x.data());
    EXPECT_TRUE(refined.converged || exponent > 6);
    EXPECT_TRUE(!refined.converged || exponent < 10);
    std::vector<double> solution = x.ToVector();
    if (!refined.converged) {
      Factored fallback(backend, matrix, FactorPrecision::kDouble, ordering);
      ASSERT_TRUE(fallback.Factor(matrix));
      solution = fallback.Solve(b);
    }
    EXPECT_LT(RelativeError(matrix, solution, matrix.Solve(b)), 1e-12 + 1e-15 * condition);
  }
}

Backend& Host() { return testing::SharedContext().host(); }

TEST(FloatCholeskyTest, RefinesOrFallsBackAtEveryCondition) {
  ExpectRefinesOrFallsBack(Host(), std::nullopt);
}

// The same through the solver that Solve uses, which asks only for three digits of a step.
TEST(FloatCholeskyTest, TheDirectSolverFallsBackByItself) {
  std::mt19937 random(12);
  for (int exponent = 2; exponent <= 12; ++exponent) {
    const BlockMatrix matrix = testing::ConditionedMatrix(random, 15, 7, std::pow(10.0, exponent));
    const std::vector<double> b = RandomVector(random, matrix.order()), values = matrix.Values();
    for (const bool sparse : {false, true}) {
      SCOPED_TRACE(::testing::Message() << "condition 1e" << exponent << ", sparse " << sparse);
      const BlockPatternView view = matrix.pattern.view();
      DirectSolver solver(Host(),
                          {matrix.pattern, sparse ? AnalyzePattern(view) : AnalyzeAsDense(view),
                           FactorPrecision::kFloat});
      std::copy_n(values.begin(), matrix.pattern.value_count(), solver.Clear().values);
      Array<double> x(Host(), matrix.order());
      ASSERT_TRUE(solver.Solve(b.data(), x.data(), [] { return false; }));
      EXPECT_TRUE(solver.fell_back() ? exponent > 6 : exponent < 10);
      EXPECT_LT(RelativeError(matrix, x.ToVector(), matrix.Solve(b)), RefinementRule().tolerance);
    }
  }
}

TEST_P(DenseCholeskyTest, StandsInForTheHostsSparseFactor) {
  std::mt19937 random(13);
  const BlockMatrix matrix = RandomMatrix(random, RandomPattern(random, 60, {3, 6}, 0.1));
  const std::vector<double> b = RandomVector(random, matrix.order()), values = matrix.Values();
  DirectSolver solver(Host(), {matrix.pattern, AnalyzePattern(matrix.pattern.view()),
                               FactorPrecision::kDouble, &backend()});
  std::copy_n(values.begin(), matrix.pattern.value_count(), solver.Clear().values);
  std::vector<double> x(b.size());
  ASSERT_TRUE(solver.Solve(b.data(), x.data(), [] { return false; }));
  EXPECT_LT(RelativeError(matrix, x, matrix.Solve(b)), 1e-13);
}

// Each block is joined to those within `reach` of it on a grid, and the last to all.
BlockPattern GridWithHub(int rows, int columns, int reach, int size) {
  BlockPattern pattern;
  std::vector<int32_t> all;
  for (int32_t block = 0; block < rows * columns; ++block) {
    std::vector<int32_t> before;
    for (const int32_t other : all) {
      const int apart =
          std::max(block / columns - other / columns, std::abs(block % columns - other % columns));
      if (apart <= reach) before.push_back(other);
    }
    pattern.AddRow(size, before);
    all.push_back(block);
  }
  pattern.AddRow(2, all);
  return pattern;
}

using EachCholeskyTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(EachCholeskyTest);

TEST_P(EachCholeskyTest, SolvesSparseMatricesInEveryOrdering) {
  std::mt19937 random(14);
  for (const BlockPattern& pattern :
       {GridWithHub(14, 14, 2, 6), GridWithHub(1, 300, 4, 3), GridWithHub(10, 20, 0, 5),
        RandomPattern(random, 150, {1, 4, 5, 9, 15}, 0.01),
        RandomPattern(random, 200, {2, 3}, 0.004), RandomPattern(random, 20, {3, 70}, 0.15)}) {
    for (const auto ordering : {FillOrdering::kAmd, FillOrdering::kDissection}) {
      ExpectSolves(backend(), random, pattern, ordering);
    }
  }
}

TEST(SparseCholeskyTest, DissectionCutsAChainInTheSameWayOnAnyThreads) {
  const BlockPattern chain = GridWithHub(1, 2000, 5, 6);
  const SparseAnalysis analysis =
      AnalyzePattern(chain.view(), FillOrdering::kAuto, FactorForm::kFrontal);
  EXPECT_LT(FrontalLayout(chain.view(), analysis).levels.size(), 20);
  EXPECT_EQ(AnalyzePattern(chain.view(), FillOrdering::kAuto, FactorForm::kFrontal,
                           MakeThreadPool(3).get())
                .block_at,
            analysis.block_at);
}

TEST(SparseCholeskyTest, ALongFactorisationCanBeStopped) {
  std::mt19937 random(15);
  const BlockMatrix matrix = RandomMatrix(random, RandomPattern(random, 100, {9}, 1));
  Factored factored(Host(), matrix, FactorPrecision::kDouble);
  EXPECT_FALSE(factored.factorization().Factor(matrix.Values().data(), 0, [] { return true; }));
  EXPECT_TRUE(factored.Factor(matrix));
}

TEST(SparseCholeskyTest, RefinesOrFallsBackAtEveryCondition) {
  ExpectRefinesOrFallsBack(Host(), FillOrdering::kAuto);
}

TEST(SparseCholeskyTest, SolvesRandomStructures) {
  const std::vector<int> sizes[] = {{1}, {3}, {6}, {2, 3}, {1, 4, 5, 9, 15}};
  std::mt19937 random(7);
  for (int trial = 0; trial < 120; ++trial) {
    const int blocks = 1 + trial / 2;
    const double density = std::min(1.0, 1.5 * (trial % 7) / blocks);
    ExpectSolves(Host(), random, RandomPattern(random, blocks, sizes[trial % 5], density),
                 trial % 2 == 0 ? FillOrdering::kAmd : FillOrdering::kMetis);
  }
}

TEST(SparseCholeskyTest, SolvesBandsAndBlocksWiderThanAPanel) {
  std::mt19937 random(8);
  for (const FillOrdering ordering : {FillOrdering::kAmd, FillOrdering::kMetis}) {
    ExpectSolves(Host(), random, RandomPattern(random, 80, {9}, 0.9, 12), ordering);
    ExpectSolves(Host(), random, RandomPattern(random, 14, {2, 3, 130}, 0.25), ordering);
  }
}

TEST(SparseCholeskyTest, GivesTheSameBitsAtAnyThreadCount) {
  std::mt19937 random(9);
  for (const BlockPattern& pattern :
       {RandomPattern(random, 400, {3, 6}, 0.015), RandomPattern(random, 700, {3}, 0.1, 25),
        RandomPattern(random, 100, {9}, 1)}) {
    BlockMatrix matrix = RandomMatrix(random, pattern), indefinite = matrix;
    indefinite.at(500, 500) = -1;
    const std::vector<double> x = RandomVector(random, matrix.order()), b = matrix.Times(x);
    for (const FactorPrecision precision : kPrecisions) {
      std::vector<double> first;
      for (const int threads : {1, 2, 16}) {
        Context context({threads});
        Factored factored(context.host(), matrix, precision, FillOrdering::kAuto);
        EXPECT_FALSE(factored.Factor(indefinite));
        ASSERT_TRUE(factored.Factor(matrix));
        if (threads == 1) first = factored.Solve(b);
        EXPECT_EQ(factored.Solve(b), first) << threads << " threads";
      }
      EXPECT_LT(RelativeError(matrix, first, x), Tolerance(precision));
    }
  }
}

TEST(SimplicialCholeskyTest, SolvesShiftsAndRefusesAsPanelsDo) {
  const std::vector<int> sizes[] = {{1}, {2}, {3}, {1, 2, 3}};
  std::mt19937 random(13);
  for (int trial = 0; trial < 80; ++trial) {
    const double density = std::min(1.0, 1.5 * (trial % 7) / (trial + 1));
    const BlockPattern pattern = RandomPattern(random, trial + 1, sizes[trial % 4], density);
    const SparseAnalysis analysis =
        AnalyzePattern(pattern.view(), trial % 3 == 0 ? FillOrdering::kMetis : FillOrdering::kAmd,
                       FactorForm::kSimplicial);
    ASSERT_EQ(analysis.form, FactorForm::kSimplicial);
    const auto factor =
        MakeSparseCholesky(Host(), pattern.view(), analysis, FactorPrecision::kDouble);
    const BlockMatrix matrix = RandomMatrix(random, pattern);
    for (const double value : {-1.0, 0.0, double{NAN}, HUGE_VAL}) {
      BlockMatrix bad = matrix;
      const auto row = static_cast<int64_t>(random() % bad.order());
      bad.at(row, row) = value;
      EXPECT_FALSE(factor->Factor(bad.Values().data(), 0)) << value;
    }
    const double shift = trial % 5 == 0 ? 0.25 : 0;
    BlockMatrix shifted = matrix;
    for (int64_t i = 0; i < matrix.order(); ++i) shifted.at(i, i) *= 1 + shift;
    const std::vector<double> b = RandomVector(random, matrix.order());
    std::vector<double> x(b.size());
    ASSERT_TRUE(factor->Factor(matrix.Values().data(), shift));
    factor->Solve(b.data(), x.data());
    EXPECT_LT(RelativeError(shifted, x, shifted.Solve(b)), 1e-13) << "trial " << trial;
  }
}

TEST(SimplicialCholeskyTest, LeavesLargeBlocksAndHeavyFillToPanels) {
  std::mt19937 random(14);
  for (const BlockPattern& pattern :
       {RandomPattern(random, 9, {4}, 0.2), RandomPattern(random, 400, {3}, 1)}) {
    EXPECT_EQ(AnalyzePattern(pattern.view(), FillOrdering::kAmd, FactorForm::kSimplicial).form,
              FactorForm::kSupernodal);
  }
}

TEST(SparseAnalysisTest, PredictsTheWorkOfADenseMatrix) {
  std::mt19937 random(10);
  const SparseAnalysis analysis = AnalyzePattern(RandomPattern(random, 20, {6}, 1).view());
  EXPECT_EQ(analysis.factor_entries, 120 * 121 / 2);
  EXPECT_DOUBLE_EQ(analysis.flops, 120.0 * 120 * 120 / 3);
}

TEST(SparseAnalysisTest, OrdersAnArrowWithoutFill) {
  BlockPattern arrow;
  arrow.AddRow(20, {});
  for (int leaf = 0; leaf < 500; ++leaf) arrow.AddRow(20, {0});
  for (const FillOrdering ordering : {FillOrdering::kAmd, FillOrdering::kMetis}) {
    const SparseAnalysis analysis = AnalyzePattern(arrow.view(), ordering);
    EXPECT_EQ(analysis.ordering, ordering);
    EXPECT_EQ(analysis.factor_entries, 501 * 210 + 500 * 400);
  }
}

TEST(SparseAnalysisTest, OrdersLooseChainsWithoutFill) {
  // Three tails of 50 blocks from one hub, and a fourth on its own.
  BlockPattern star;
  star.AddRow(3, {});
  for (int32_t block = 1; block <= 200; ++block) {
    const int32_t before = block % 50 == 1 ? 0 : block - 1;
    star.AddRow(3, block == 151 ? std::vector<int32_t>{} : std::vector<int32_t>{before});
  }
  EXPECT_EQ(AnalyzePattern(star.view(), FillOrdering::kAmd, FactorForm::kSimplicial).below.size(),
            199);
}

TEST(SparseAnalysisTest, MetisLeavesTheProgramsRandomNumbersAlone) {
  std::mt19937 generator(11);
  const BlockPattern pattern = RandomPattern(generator, 300, {3}, 0.02);
  srandom(5);
  const int64_t expected = random();
  srandom(5);
  const SparseAnalysis first = AnalyzePattern(pattern.view(), FillOrdering::kMetis);
  EXPECT_EQ(random(), expected);
  EXPECT_EQ(AnalyzePattern(pattern.view(), FillOrdering::kMetis).block_at, first.block_at);
}

}  // namespace
}  // namespace piazzi::internal
