// Steps that follow the curvature of robust losses.
#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <vector>

#include "evaluation/evaluator.h"
#include "piazzi/math/internal/small_cholesky.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "piazzi/solver/solve.h"
#include "solver/problem/problem_data.h"
#include "tests/solver/affine_residuals.h"
#include "tests/support/environment.h"
#include "tests/support/scratch_folder.h"

namespace piazzi::internal {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

using RobustStepsTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(RobustStepsTest);

// Residuals at variables of zero, so that each is its data's last column.
struct Bundle {
  static constexpr int kCameras = 3, kPoints = 90, kCount = 4 * kPoints, kWidth = 13;
  static constexpr int kColumns = 9 * kCameras + 3 * kPoints;

  Bundle() {
    std::mt19937 random(1);
    for (double& value : data) value = static_cast<double>(random() % 64) / 16 - 2;
    for (int i = 0; i < kCount; ++i) {
      camera.push_back(i % kCameras);
      point.push_back(i / 4);
    }
    const auto cameras = problem.AddVariables<9>({values.data(), 9 * kCameras});
    const auto points = problem.AddVariables<3>({values.data() + 9 * kCameras, 3 * kPoints});
    residuals = problem.AddResiduals(testing::Affine<2, 9, 3>{}, data, cameras.At(camera),
                                     points.At(point));
  }

  std::vector<double> values = std::vector<double>(kColumns);
  std::vector<double> data = std::vector<double>(size_t{kCount} * 2 * kWidth);
  std::vector<int32_t> camera, point;
  Problem problem;
  Residuals residuals;
};

TEST_P(RobustStepsTest, TheJacobianHasCauchysCurvatureAndTheSameGradient) {
  constexpr double kMinCurvature = 0.05, kScale = 2;
  Bundle bundle;
  ASSERT_TRUE(bundle.problem.SetLoss(bundle.residuals, {LossKind::kCauchy, kScale}).ok());
  std::vector<double> gradient(Bundle::kColumns), diagonal(Bundle::kColumns);
  for (int i = 0; i < Bundle::kCount; ++i) {
    const double weight = i % 5;
    ASSERT_TRUE(bundle.problem.SetWeight(bundle.residuals[i], weight).ok());
    const double *x = &bundle.data[2 * i * Bundle::kWidth], *y = x + Bundle::kWidth;
    const double square = x[12] * x[12] + y[12] * y[12], u = square / (kScale * kScale);
    const double lost = square > 0 ? 1 - std::max((1 - u) / (1 + u), kMinCurvature) : 0;
    for (int k = 0; k < 12; ++k) {
      const int column =
          k < 9 ? 9 * bundle.camera[i] + k : 9 * Bundle::kCameras + 3 * bundle.point[i] + k - 9;
      const double dot = x[k] * x[12] + y[k] * y[12];
      gradient[column] += weight / (1 + u) * dot;
      diagonal[column] += weight / (1 + u) *
                          (x[k] * x[k] + y[k] * y[k] - (lost > 0 ? lost * dot * dot / square : 0));
    }
  }
  const Program program = *CompileProgram(bundle.problem.data());
  Evaluator evaluator(testing::SharedContext().host(), backend(), program, {}, backend().is_gpu());
  Array<double> found_gradient(backend(), Bundle::kColumns), found(backend(), Bundle::kColumns);
  evaluator.Linearize({found_gradient.data(), found.data()}, kMinCurvature);
  EXPECT_THAT(found_gradient.ToVector(), Pointwise(DoubleNear(1e-10), gradient));
  const std::vector<double> found_diagonal = found.ToVector();
  for (int k = 0; k < Bundle::kColumns; ++k) {
    EXPECT_NEAR(found_diagonal[k], diagonal[k], 1e-3 * diagonal[k]) << k;
  }
}

TEST_P(RobustStepsTest, BusyTracksHaveTheirWholeSums) {
  constexpr int kSums = TrackSumsSize(3);
  const Bundle bundle;
  const Program program = *CompileProgram(bundle.problem.data());
  Evaluator evaluator(testing::SharedContext().host(), backend(), program, {}, backend().is_gpu());
  std::vector<uint8_t> flags(Bundle::kPoints);
  for (const int track : {0, 7, 8, 9, 10, 11, 50, 89}) flags[track] = 1;
  const Array<uint8_t> busy(backend(), flags);
  for (const auto& [quantity, each] :
       {std::pair(TrackQuantity::kCost, 1), std::pair(TrackQuantity::kSums, kSums)}) {
    Array<double> sums(backend(), int64_t{Bundle::kPoints} * each);
    evaluator.SumTracks(evaluator.current(), {quantity}, sums.data());
    const std::vector<double> all = sums.ToVector();
    evaluator.SumTracks(evaluator.current(), {quantity, 1, busy.data()}, sums.data());
    const std::vector<double> some = sums.ToVector();
    for (int k = 0; k < Bundle::kPoints * each; ++k) {
      EXPECT_TRUE(flags[k / each] == 0 || some[k] == all[k]) << k;
    }
    EXPECT_EQ(some[size_t{30} * each], 0);
  }
}

TEST(CauchyTest, TheCostHasAllItsDigitsAtAnySize) {
  double x = 0, data[] = {0, 0};
  const int32_t index = 0;
  Problem problem;
  const Residuals residuals = problem.AddResiduals(
      testing::Affine<1, 1>{}, {data, 2}, problem.AddVariables<1>({&x, 1}).At({&index, 1}));
  ASSERT_TRUE(problem.SetLoss(residuals, {LossKind::kCauchy, 2}).ok());
  EXPECT_EQ(*problem.Cost(), 0);
  for (int power = -2000; power <= 2000; ++power) {
    data[1] = std::pow(1.0 + std::abs(power) * 8e-5, power);
    const double expected = 2 * std::log1p(data[1] * data[1] / 4);
    ASSERT_NEAR(*problem.Cost(), expected, 1e-15 * expected) << data[1];
  }
}

// Reweighting alone takes 14 to 30 iterations on such scenes.
TEST_P(RobustStepsTest, ABundleConvergesInFewSteps) {
  for (const LossKind kind : {LossKind::kCauchy, LossKind::kHuber}) {
    BalScene scene = *GenerateScene({SceneKind::kPhotos, 20, 1500, 6000});
    Options options;
    options.device = device();
    const Summary summary = *Solve(scene, options, testing::SharedContext(), {kind, 1});
    EXPECT_EQ(summary.termination, Termination::kConverged);
    EXPECT_LE(summary.iterations.back().index, 11);
    options.function_tolerance = 1e-10;
    const Summary further = *Solve(scene, options, testing::SharedContext(), {kind, 1});
    EXPECT_NEAR(further.initial_cost, summary.final_cost, 1e-9 * summary.final_cost);
    EXPECT_GT(further.final_cost, (1 - 1e-4) * summary.final_cost);
  }
}

TEST(RobustStepsCheckpointTest, AResumedSolveGoesTheSameWay) {
  const BalScene start = *GenerateScene({SceneKind::kPhotos, 10, 500, 2000});
  const Loss loss{LossKind::kCauchy, 1};
  Options options;
  options.linear_solver = LinearSolver::kDenseSchur;
  BalScene whole = start, halted = start, resumed = start;
  const Summary summary = *Solve(whole, options, testing::SharedContext(), loss);
  const testing::ScratchFolder folder;
  options.checkpoint.path = folder.Path("run");
  options.max_iterations = 5;
  ASSERT_GT(summary.iterations.back().index, options.max_iterations);
  ASSERT_TRUE(Solve(halted, options, testing::SharedContext(), loss).ok());
  options.checkpoint.resume = true;
  options.max_iterations = 200;
  ASSERT_TRUE(Solve(resumed, options, testing::SharedContext(), loss).ok());
  EXPECT_EQ(resumed.points, whole.points);
}

}  // namespace
}  // namespace piazzi::internal
