// Solves at the limits of time, memory and size.
#include <gmock/gmock.h>

#include <chrono>
#include <cstdlib>
#include <random>
#include <thread>

#include "piazzi/problems/bundle_adjustment/generate.h"
#include "piazzi/solver/covariance.h"
#include "piazzi/solver/solve.h"
#include "tests/solver/affine_residuals.h"
#include "tests/solver/random_problem.h"
#include "tests/support/allocations.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

using testing::Distance;
using testing::RandomProblem;

// The residual x^3 - 1, one of whose evaluations outlasts the time limit.
struct SlowCube final : ResidualFunction {
  static constexpr std::chrono::duration<double> kLimit{0.05};

  int residual_size() const override { return 1; }
  bool Evaluate(const double* const* variables, double* residuals,
                double** jacobians) const override {
    if (calls_left-- == 1) std::this_thread::sleep_for(kLimit);
    const double x = variables[0][0];
    residuals[0] = x * x * x - 1;
    if (jacobians != nullptr) jacobians[0][0] = 3 * x * x;
    return true;
  }

  mutable int calls_left = 0;
};

TEST(LimitsTest, ATimeLimitStopsWithinAnIterationAtTheBestPoint) {
  for (int slow_call = 1; slow_call <= 4; ++slow_call) {
    double x = 50;
    Problem problem;
    const VariableId variable = problem.AddVariable(&x, 1);
    const auto cube = std::make_shared<SlowCube>();
    cube->calls_left = slow_call;
    problem.AddResidual(cube, {&variable, 1});
    Options options;
    options.time_limit_seconds = SlowCube::kLimit.count();
    const Result<Summary> summary = Solve(problem, options);
    ASSERT_OK(summary);
    EXPECT_EQ(summary->termination, Termination::kTimeLimit);
    EXPECT_GE(cube->calls_left, 0);
    EXPECT_EQ(summary->final_cost, summary->iterations.back().cost);
    EXPECT_DOUBLE_EQ(summary->final_cost, *problem.Cost());
  }
}

// Fails each allocation of `call` in turn, the standard containers' too, on a new problem each
// time. The call after a failure must give what an undisturbed one does.
template <typename Call>
void ExpectSurvivesEachFailedAllocation(const Call& call) {
  const auto outcome = [&](int64_t successes, bool& failed) {
    Context context({1});
    RandomProblem random(1, RandomProblem::Kind::kCompiled);
    const std::vector<double> start = random.values();
    testing::FailAllocationAfter(successes);
    const Status status = call(random.problem(), context);
    testing::FailAllocationAfter(-1);
    failed = !status.ok();
    if (failed) {
      EXPECT_EQ(status.code(), StatusCode::kOutOfMemory) << status.message();
      EXPECT_EQ(random.values(), start);
      EXPECT_TRUE(call(random.problem(), context).ok());
    }
    return *random.problem().Cost();
  };
  bool failed = false;
  const int64_t before = testing::AllocationCount();
  const double expected = outcome(-1, failed);
  ASSERT_FALSE(failed);
  const int64_t most = testing::AllocationCount() - before;
  int failures = 0;
  // A few allocations, such as a sort's buffer, are optional.
  for (int64_t successes = 0, in_a_row = 0; successes < most && in_a_row < 8; ++successes) {
    ASSERT_DOUBLE_EQ(outcome(successes, failed), expected) << "allocation " << successes;
    failures += failed ? 1 : 0;
    in_a_row = failed ? 0 : in_a_row + 1;
  }
  EXPECT_GT(failures, 20);
}

TEST(LimitsTest, EveryLinearSolverSurvivesEachFailedAllocation) {
  for (int solver = 1; solver <= static_cast<int>(LinearSolver::kDenseQr); ++solver) {
    Options options;
    options.linear_solver = static_cast<LinearSolver>(solver);
    options.max_iterations = 1;
    SCOPED_TRACE(Name(options.linear_solver));
    ExpectSurvivesEachFailedAllocation([&](Problem& problem, Context& context) {
      Summary summary;
      return Solve(problem, options, context, summary);
    });
  }
}

TEST(LimitsTest, CovarianceSurvivesEachFailedAllocation) {
  ExpectSurvivesEachFailedAllocation([](Problem& problem, Context& context) {
    return EstimateCovariance(problem, {}, context).status();
  });
}

// One step on variables of size 6 that are joined at random.
Summary SolveTangle(Device device, Context context, std::vector<double>& x) {
  constexpr int kVariables = 2000, kLinks = 12000, kRows = 2;
  x.assign(6 * size_t{kVariables}, 0);
  Problem problem;
  const VariableArray variables = problem.AddVariables(x, 6);
  std::mt19937 random(1);
  for (int link = 0; link < kLinks; ++link) {
    const int from = link % kVariables, offset = 1 + static_cast<int>(random() % (kVariables - 1));
    const VariableId ends[] = {variables[from], variables[(from + offset) % kVariables]};
    std::vector<double> rows(13 * size_t{kRows});
    for (double& value : rows) value = std::normal_distribution<double>()(random);
    problem.AddResidual(std::make_shared<testing::AffineFunction>(kRows, std::vector{6, 6}, rows),
                        ends);
  }
  Options options;
  options.device = device;
  options.max_iterations = 1;
  options.precision = Precision::kDouble;  // Else the CPU would factor in FP32, and refine.
  return *Solve(problem, options, context);
}

TEST(HeavyFillTest, MovesTheFactorToAGpuThatHasRoom) {
  PIAZZI_SKIP_WITHOUT_GPU();
  if (testing::SharedContext().OpenGpu()->fp64_slowdown > 2)
    GTEST_SKIP() << "this GPU is slow at FP64";
  std::vector<double> expected, x;
  const Summary on_host = SolveTangle(Device::kCpu, testing::SharedContext(), expected);
  RecordProperty("cpu", std::to_string(on_host.total_seconds));
  EXPECT_EQ(on_host.peak_device_bytes, 0);
  for (const Device device : {Device::kAuto, Device::kGpu}) {
    const Summary summary = SolveTangle(device, testing::SharedContext(), x);
    RecordProperty(Name(device), std::to_string(summary.total_seconds));
    EXPECT_GT(summary.peak_device_bytes, summary.parameters * summary.parameters);
    EXPECT_LT(Distance(x, expected), 1e-9);
  }
  EXPECT_EQ(SolveTangle(Device::kAuto, Context({0, 1 << 30}), x).peak_device_bytes, 0);
  EXPECT_EQ(x, expected);
}

using LimitsDeviceTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(LimitsDeviceTest);

TEST_P(LimitsDeviceTest, AThousandSolvesLeaveTheHeapFlat) {
  const BalScene start = *GenerateScene({SceneKind::kPhotos, 8, 40, 130});
  Options options;
  options.device = device();
  options.max_iterations = 1;
  int64_t settled = 0;
  for (int solve = 0; solve < (testing::Brief() ? 120 : 1100); ++solve) {
    if (solve == 100) settled = testing::AllocatedBytes();
    BalScene scene = start;
    options.linear_solver =
        static_cast<LinearSolver>(solve % static_cast<int>(LinearSolver::kDenseQr));
    ASSERT_TRUE(Solve(scene, options, testing::SharedContext()).ok());
  }
  // The least leak, of one block in each solve, would be 32 bytes for each.
  EXPECT_LT(testing::AllocatedBytes() - settled, 30 * 1000);
}

// Many copies of a scene, which share nothing. Shared cameras would each have millions of
// observations, and the rounding of their FP32 sums would change a truncated step.
BalScene Repeated(const BalScene& scene, int64_t copies) {
  BalScene result;
  const auto repeat = [&](auto member, auto offset) {
    const auto& part = scene.*member;
    auto& whole = result.*member;
    whole.reserve(copies * part.size());
    for (int32_t copy = 0; copy < copies; ++copy) {
      for (const auto value : part) whole.push_back(value + copy * offset);
    }
  };
  for (const auto values : {&BalScene::cameras, &BalScene::points, &BalScene::pixels}) {
    repeat(values, 0.0);
  }
  repeat(&BalScene::camera_indices, static_cast<int32_t>(scene.camera_count()));
  repeat(&BalScene::point_indices, static_cast<int32_t>(scene.point_count()));
  return result;
}

// Copies multiply the cost, and leave each step of Levenberg-Marquardt and of CG as it was.
void ExpectCopiesTakeTheSameStep(Device device, int64_t least_entries) {
  constexpr int64_t kEntriesPerObservation = 24;
  const BalScene start = *GenerateScene({SceneKind::kPhotos, 20, 1000, 5000});
  const int64_t copies = least_entries / (kEntriesPerObservation * start.observation_count()) + 1;
  for (const Evaluation evaluate : {Evaluation::kHost, Evaluation::kDevice}) {
    if (evaluate == Evaluation::kDevice && device != Device::kGpu) continue;
    for (const auto solver : {LinearSolver::kIterativeSchur, LinearSolver::kCgnr}) {
      SCOPED_TRACE(::testing::Message() << Name(evaluate) << ", " << Name(solver));
      Options options;
      options.device = device;
      options.evaluate = evaluate;
      options.linear_solver = solver;
      options.precision = Precision::kMixed;
      options.polish = Polish::kNever;
      options.initial_radius = 10;
      options.max_iterations = 1;
      options.max_linear_iterations = 2;
      BalScene small = start, large = Repeated(start, copies);
      const double expected = Solve(small, options, testing::SharedContext())->final_cost;
      const Result<Summary> summary = Solve(large, options, testing::SharedContext());
      ASSERT_OK(summary);
      EXPECT_LT(summary->final_cost, 0.5 * summary->initial_cost);
      EXPECT_NEAR(summary->final_cost / static_cast<double>(copies), expected, 1e-3 * expected);
      const auto size = static_cast<int64_t>(start.points.size());
      EXPECT_LT(Distance({large.points.end() - size, large.points.end()}, small.points),
                1e-3 * Distance(start.points, small.points));
    }
  }
}

TEST_P(LimitsDeviceTest, CopiesOfASceneTakeItsStep) {
  ExpectCopiesTakeTheSameStep(device(), 1 << 20);
}

TEST_P(LimitsDeviceTest, TakesMoreThanTwoToThe31JacobianEntries) {
  if (std::getenv("PIAZZI_HUGE_TESTS") == nullptr) {
    GTEST_SKIP() << "it takes some 30 GB of memory; set PIAZZI_HUGE_TESTS=1";
  }
  ExpectCopiesTakeTheSameStep(device(), (int64_t{1} << 31) + (1 << 24));
}

}  // namespace
}  // namespace piazzi
