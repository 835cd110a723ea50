// Update, against Solve and EstimateCovariance on the same problem.
#include "piazzi/solver/incremental.h"

#include <gmock/gmock.h>

#include <cmath>
#include <deque>
#include <numeric>
#include <random>

#include "piazzi/problems/pose_graph/positioning.h"
#include "piazzi/problems/pose_graph/residuals.h"
#include "piazzi/solver/covariance.h"
#include "piazzi/solver/marginalize.h"
#include "piazzi/solver/solve.h"
#include "solver/planning/ordering_memory.h"
#include "solver/problem/value_backup.h"
#include "tests/support/allocations.h"

namespace piazzi {
namespace {

using ::testing::HasSubstr;
using Pose = SE2<double>;
using Numbers = std::array<double, 3>;

// Laps of a circle, with noisy odometry.
class IncrementalTest : public ::testing::Test {
 protected:
  static constexpr int kLap = 40;
  static constexpr double kSigma = 0.02;

  IncrementalTest() {
    poses_.push_back(problem_.AddVariable(values_.emplace_back().data(), SE2Manifold{}));
  }

  static Pose Truth(int i) { return Pose::Exp({1.0 * i, 0, 2 * internal::kPi / kLap * i}); }
  int last() const { return static_cast<int>(poses_.size()) - 1; }
  void Anchor() { EXPECT_TRUE(problem_.SetConstant(poses_[0]).ok()); }

  Numbers Measure(int a, int b) {
    Numbers z{};
    (Truth(a).Between(Truth(b)) * Pose{{noise_(random_), noise_(random_)}, {noise_(random_)}})
        .Store(z.data());
    return z;
  }
  ResidualId Join(int a, int b, const Numbers& z) {
    const double root[9] = {1 / kSigma, 0, 0, 0, 1 / kSigma, 0, 0, 0, 1 / kSigma};
    const ResidualId edge = problem_.AddResidual(Between<SE2>{}, z, poses_[a], poses_[b]);
    EXPECT_TRUE(problem_.SetSqrtInformation(edge, root).ok());
    return edge;
  }
  ResidualId Join(int a, int b) { return Join(a, b, Measure(a, b)); }
  void Drive() {
    const Numbers z = Measure(last(), last() + 1);
    const Pose guess = Pose::Load(values_.back().data()) * Pose::Load(z.data());
    guess.Store(values_.emplace_back().data());
    poses_.push_back(problem_.AddVariable(values_.back().data(), SE2Manifold{}));
    Join(last() - 1, last(), z);
  }
  void DriveLaps(int poses) {
    while (last() < poses) {
      Drive();
      if (last() >= kLap) closures_.push_back(Join(last() - kLap, last()));
      ASSERT_FALSE(Update(problem_)->full_solve);
    }
  }

  // It leaves the values, and what Update keeps, as they were.
  void ExpectOptimal(double tolerance = 1e-3) {
    const double cost = *problem_.Cost();
    const internal::ValueBackup backup(problem_.data());
    auto smoother = std::move(problem_.data().smoother);
    Options options;
    options.function_tolerance = 1e-12;
    EXPECT_LE(cost, (1 + tolerance) * Solve(problem_, options)->final_cost + 1e-12);
    problem_.data().smoother = std::move(smoother);
  }
  void ExpectCovariance(const std::vector<VariableId>& variables, double tolerance) {
    const std::vector<double> expected = *EstimateCovariance(problem_)->Joint(variables);
    const double largest = *std::max_element(expected.begin(), expected.end());
    EXPECT_THAT(*IncrementalCovariance(problem_, variables),
                ::testing::Pointwise(::testing::DoubleNear(tolerance * largest), expected));
  }

  std::mt19937 random_;
  std::normal_distribution<double> noise_{0, kSigma};
  std::deque<Numbers> values_;
  std::vector<Variable<3>> poses_;
  std::vector<ResidualId> closures_;
  Problem problem_;
};

TEST_F(IncrementalTest, FollowsTheOptimumAndItsCovariance) {
  Anchor();
  for (int poses = 30; poses <= 300; poses += 30) {
    DriveLaps(poses);
    ExpectOptimal();
    ExpectCovariance({poses_.back(), poses_[0], poses_[7]}, 0.08);
  }
  ASSERT_TRUE(Update(problem_, {1e-12, 20})->converged);
  ExpectOptimal(1e-7);
  ExpectCovariance({poses_.back(), poses_[7]}, 1e-3);
}

TEST_F(IncrementalTest, OdometryTouchesOnlyTheNewestPoses) {
  Anchor();
  DriveLaps(200);
  for (int step = 0; step < 20; ++step) {
    Drive();
    const UpdateSummary summary = *Update(problem_);
    if (step < 2) continue;
    EXPECT_EQ(summary.linearized, 1);
    EXPECT_LE(summary.factored, 3);
    EXPECT_LE(summary.moved, 3);
  }
  EXPECT_EQ(Update(problem_)->factored, 0);
}

TEST_F(IncrementalTest, FollowsEveryKindOfEdit) {
  Anchor();
  DriveLaps(150);
  for (int edit = 0; edit < 80; ++edit) {
    const size_t choice = random_() % closures_.size();
    const int pose = 1 + static_cast<int>(random_() % 140);
    const ResidualId closure = closures_[choice];
    const Numbers data = Measure(static_cast<int>(choice), static_cast<int>(choice) + kLap);
    Status status;
    switch (problem_.Has(closure) ? edit % 8 : 7) {
      case 0:
        status = problem_.Remove(closure);
        break;
      case 1:
        status = problem_.SetEnabled(closure, false);
        break;
      case 2:
        status = problem_.SetWeight(closure, 7);
        break;
      case 3:
        status = problem_.SetData(closure, data);
        break;
      case 4:
        status = problem_.SetLoss(closure, {LossKind::kCauchy, 1});
        break;
      case 5:
        status = problem_.SetConstant(poses_[pose], edit % 16 < 8);
        break;
      case 6:
        values_[pose][0] += 0.1;
        status = MarkChanged(problem_, poses_[pose]);
        break;
      default:
        Join(pose, pose + 9);
    }
    ASSERT_TRUE(status.ok());
    ASSERT_TRUE(Update(problem_).ok());
    ExpectOptimal();
  }
  ASSERT_TRUE(problem_.Remove(poses_[70]).ok());
  ASSERT_TRUE(Update(problem_).ok());
  ExpectOptimal();
}

TEST_F(IncrementalTest, RecoversWhenAFalseClosureIsRemoved) {
  Anchor();
  DriveLaps(120);
  const ResidualId wrong = Join(15, 110, {0, 0, 0});
  ASSERT_TRUE(Update(problem_).ok());
  ASSERT_TRUE(problem_.Remove(wrong).ok());
  ASSERT_TRUE(Update(problem_).ok());
  ExpectOptimal();
}

TEST_F(IncrementalTest, AFailureLeavesTheEstimateAndAUsableProblem) {
  Anchor();
  DriveLaps(60);
  const std::deque<Numbers> before = values_;
  Join(3, 58);
  const ResidualId broken = Join(5, 50, {NAN, 0, 0});
  EXPECT_EQ(Update(problem_).status().code(), StatusCode::kNumericalFailure);
  EXPECT_EQ(values_, before);
  ASSERT_TRUE(problem_.Remove(broken).ok());
  for (int64_t successes = 0;; successes += 1 + successes / 4) {
    testing::FailAllocationAfter(successes);
    const bool ok = Update(problem_).ok();
    testing::FailAllocationAfter(-1);
    if (ok) break;
    ASSERT_EQ(values_, before);
  }
  ExpectOptimal();
}

TEST_F(IncrementalTest, NamesAnUndeterminedVariableAndGoesOn) {
  Anchor();
  DriveLaps(5);
  double place[2] = {4, 3};
  const Variable<2> landmark = problem_.AddVariable<2>(place);
  ASSERT_TRUE(problem_.SetName(landmark, "tree").ok());
  const auto sight = [&](int pose) {
    const Vector<double, 2> local = Pose::Load(values_[pose].data()).Local({5, 4});
    problem_.AddResidual(Bearing<SE2>{0.01}, {std::atan2(local[1], local[0])}, poses_[pose],
                         landmark);
  };
  sight(1);
  EXPECT_THAT(Update(problem_)->undetermined, ::testing::ElementsAre(landmark));
  EXPECT_THAT(IncrementalCovariance(problem_, landmark).status().message(), HasSubstr("tree"));
  ExpectCovariance({poses_.back()}, 1e-3);
  sight(5);
  EXPECT_TRUE(Update(problem_)->undetermined.empty());
  EXPECT_NEAR(place[0], 5, 1e-4);
  EXPECT_NEAR(place[1], 4, 1e-4);
}

TEST_F(IncrementalTest, AMapWithoutAPriorStaysWhereItBegan) {
  DriveLaps(150);
  EXPECT_EQ(Update(problem_)->undetermined.size(), 1);
  EXPECT_NEAR(std::hypot(values_[0][0], values_[0][1]), 0, 0.1);
  EXPECT_FALSE(IncrementalCovariance(problem_, poses_.back()).ok());
  ExpectOptimal();
  problem_.AddResidual(Prior<SE2>{}, {1, 2, 0.3}, poses_[0]);
  EXPECT_TRUE(Update(problem_)->undetermined.empty());
  EXPECT_NEAR(values_[0][1], 2, 0.02);
}

TEST_F(IncrementalTest, KeepsToBounds) {
  Anchor();
  DriveLaps(3);
  ASSERT_TRUE(problem_.SetBounds(poses_[3], 0, -1, 2).ok());
  EXPECT_TRUE(Update(problem_)->full_solve);
  EXPECT_NEAR(values_[3][0], 2, 1e-8);
}

TEST_F(IncrementalTest, AFixedLagKeepsTheMarginalsOfTheWholeInFlatMemory) {
  constexpr int kLag = 8;
  Anchor();
  Problem whole;
  std::deque<Numbers> copies(1);
  std::vector<Variable<3>> twins{whole.AddVariable(copies[0].data(), SE2Manifold{})};
  ASSERT_TRUE(whole.SetConstant(twins[0]).ok());
  const auto step = [&](bool twin) {
    Drive();
    if (last() > 1) Join(last() - 2, last());
    ASSERT_TRUE(Update(problem_).ok());
    if (last() >= kLag) {
      ASSERT_TRUE(Marginalize(problem_, poses_[last() - kLag]).ok());
    }
    if (!twin) return;
    twins.push_back(whole.AddVariable(copies.emplace_back(values_.back()).data(), SE2Manifold{}));
    for (int back = 1; back <= std::min(2, last()); ++back) {
      Numbers z{};
      Pose::Load(values_[last() - back].data())
          .Between(Pose::Load(values_.back().data()))
          .Store(z.data());
      EXPECT_TRUE(
          whole
              .SetWeight(whole.AddResidual(Between<SE2>{}, z, twins[last() - back], twins.back()),
                         1 / (kSigma * kSigma))
              .ok());
    }
  };
  while (last() < 25) step(true);
  EXPECT_THAT(*IncrementalCovariance(problem_, poses_.back()),
              ::testing::Pointwise(::testing::DoubleNear(0.01),
                                   *EstimateCovariance(whole)->Marginal(twins.back())));
  poses_.reserve(3000);
  const int64_t bytes = testing::AllocatedBytes();
  while (last() < 2000) step(false);
  EXPECT_LT(testing::AllocatedBytes() - bytes,
            2000 * 2 * sizeof(Numbers));  // The test keeps those.
}

TEST_F(IncrementalTest, SolveKeepsItsOrderAfterSmallEdits) {
  Anchor();
  DriveLaps(600);
  Options options;
  options.linear_solver = LinearSolver::kSparseCholesky;
  ASSERT_TRUE(Solve(problem_, options).ok());
  Drive();
  ASSERT_TRUE(problem_.Remove(closures_[100]).ok());
  const double cost = Solve(problem_, options)->final_cost;
  EXPECT_EQ(problem_.data().ordering->reuses(), 1);
  options.ordering = Ordering::kMetis;
  EXPECT_NEAR(Solve(problem_, options)->final_cost, cost, 1e-6 * cost);
  EXPECT_EQ(problem_.data().ordering->reuses(), 1);
}

// Dense residuals of many sizes, whose fronts are wider than a panel.
class Affine final : public ResidualFunction {
 public:
  Affine(std::vector<int> sizes, int rows, std::mt19937& random)
      : sizes_(std::move(sizes)), rows_(rows) {
    std::normal_distribution<double> normal;
    numbers_.resize(size_t{1} * rows * std::accumulate(sizes_.begin(), sizes_.end(), 1));
    for (double& number : numbers_) number = normal(random);
  }
  int residual_size() const override { return rows_; }
  bool Evaluate(const double* const* x, double* residuals, double** jacobians) const override {
    const double* entry = numbers_.data();
    for (int r = 0; r < rows_; ++r) {
      residuals[r] = *entry++;
      for (size_t s = 0; s < sizes_.size(); ++s) {
        for (int k = 0; k < sizes_[s]; ++k, ++entry) {
          residuals[r] += *entry * x[s][k];
          if (jacobians != nullptr && jacobians[s] != nullptr)
            jacobians[s][r * sizes_[s] + k] = *entry;
        }
      }
    }
    return true;
  }

 private:
  std::vector<int> sizes_;
  int rows_;
  std::vector<double> numbers_;
};

TEST_F(IncrementalTest, IsExactOnLinearProblemsOfMixedSizes) {
  Anchor();
  std::deque<std::vector<double>> storage;
  std::vector<VariableId> variables;
  for (int step = 0; step < 60; ++step) {
    const int size = 1 + static_cast<int>(random_() % 14);
    variables.push_back(problem_.AddVariable(storage.emplace_back(size).data(), size));
    std::vector<VariableId> read{variables.back()};
    std::vector<int> sizes{size};
    for (int k = 0; k < 3; ++k) {  // One may come twice.
      const size_t other = random_() % variables.size();
      read.push_back(variables[other]);
      sizes.push_back(static_cast<int>(storage[other].size()));
    }
    problem_.AddResidual(std::make_shared<Affine>(sizes, 2 * size + 2, random_), read);
    ASSERT_EQ(Update(problem_, {1e-14})->iterations, 1);
  }
  ExpectOptimal(1e-10);
  ExpectCovariance({variables[0], variables[31], variables[59]}, 1e-9);
}

}  // namespace
}  // namespace piazzi
