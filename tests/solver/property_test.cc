// Every linear solver, precision and route, through the public API, against dense FP64 arithmetic.
// PIAZZI_SEEDS sets how many problems of each kind a test draws.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "piazzi/solver/solve.h"
#include "tests/solver/random_problem.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

using testing::Distance;
using testing::RandomProblem;
using Kind = RandomProblem::Kind;

constexpr LinearSolver kSolvers[] = {LinearSolver::kAuto,           LinearSolver::kCgnr,
                                     LinearSolver::kIterativeSchur, LinearSolver::kDenseSchur,
                                     LinearSolver::kSparseSchur,    LinearSolver::kDenseCholesky,
                                     LinearSolver::kSparseCholesky, LinearSolver::kDenseQr};

// With CG run to the end. The orderings take turns.
std::vector<Options> EveryPlan(Device device, Kind kind, size_t turn = 0) {
  std::vector<Options> plans;
  for (const Evaluation evaluate : {Evaluation::kHost, Evaluation::kDevice}) {
    const bool compiled = kind != Kind::kRunTime;
    if (evaluate == Evaluation::kDevice && !(device == Device::kGpu && compiled)) continue;
    for (const LinearSolver solver : kSolvers) {
      if (device == Device::kGpu && solver == LinearSolver::kDenseQr) continue;
      for (const Precision precision : {Precision::kDouble, Precision::kMixed}) {
        if (precision == Precision::kMixed && solver == LinearSolver::kDenseQr) continue;
        Options& options = plans.emplace_back();
        options.device = device;
        options.evaluate = evaluate;
        options.linear_solver = solver;
        options.precision = precision;
        options.linear_tolerance = 1e-16;
        options.ordering = plans.size() % 2 == turn % 2 ? Ordering::kAmd : Ordering::kMetis;
      }
    }
  }
  return plans;
}

::testing::Message Describe(int seed, Kind kind, const Options& options) {
  return ::testing::Message() << "seed " << seed << ", kind " << static_cast<int>(kind) << ", "
                              << Name(options.evaluate) << ", " << Name(options.linear_solver)
                              << ", " << Name(options.precision);
}

constexpr double kRadius = 50;

Options OneStep(Options options) {
  options.initial_radius = kRadius;
  options.max_iterations = 1;
  options.polish = Polish::kNever;
  return options;
}

// As a share of the step's length.
double StepTolerance(const Options& options) {
  return options.precision == Precision::kDouble ? 1e-7 : 1e-3;
}

// A quiet fall-back to another plan would leave this one untested.
void ExpectRanAsAsked(const Options& options, const Plan& plan) {
  EXPECT_EQ(plan.evaluate, options.evaluate) << plan.reason;
  if (options.linear_solver == LinearSolver::kAuto) return;
  EXPECT_EQ(plan.device, options.device) << plan.reason;
  EXPECT_EQ(plan.linear_solver, options.linear_solver) << plan.reason;
  EXPECT_EQ(plan.precision, options.precision) << plan.reason;
}

int Seeds() {
  const char* seeds = std::getenv("PIAZZI_SEEDS");
  return seeds != nullptr ? std::stoi(seeds) : testing::Brief() ? 1 : 10;
}

// prepare(problem) returns a check, which is called with each plan, always from the same start.
template <typename Prepare>
void ForEachProblemAndPlan(Device device, const Prepare& prepare) {
  for (int seed = 0; seed < Seeds(); ++seed) {
    for (const auto kind : {Kind::kCompiled, Kind::kRunTime, Kind::kUneven}) {
      if (kind == Kind::kUneven && seed % 4 != 0) continue;
      RandomProblem random(seed, kind);
      const std::vector<double> start = random.values();
      const auto check = prepare(random);
      for (const Options& options : EveryPlan(device, kind, seed)) {
        SCOPED_TRACE(Describe(seed, kind, options));
        std::copy(start.begin(), start.end(), random.values().begin());
        check(options);
      }
    }
  }
}

using PropertyTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(PropertyTest);

TEST_P(PropertyTest, TheFirstStepIsTheDenseOne) {
  ForEachProblemAndPlan(device(), [&](RandomProblem& random) {
    const std::vector<double> expected = random.AfterStep(1 / kRadius);
    const double cost = random.Cost(), length = Distance(expected, random.values());
    return [=, &random](const Options& options) {
      const Result<Summary> summary =
          Solve(random.problem(), OneStep(options), testing::SharedContext());
      ASSERT_OK(summary);
      ExpectRanAsAsked(options, summary->plan);
      EXPECT_NEAR(summary->initial_cost, cost, 1e-12 * cost);
      EXPECT_LT(Distance(random.values(), expected) / length, StepTolerance(options));
    };
  });
}

TEST_P(PropertyTest, TheEndIsTheDenseMinimum) {
  ForEachProblemAndPlan(device(), [&](RandomProblem& random) {
    const std::vector<double> minimum = random.Minimum();
    return [=, &random, round = std::make_shared<int>()](Options options) {
      options.function_tolerance = 1e-14;
      options.parameter_tolerance = 1e-10;
      options.linear_tolerance = 1e-3;
      options.strategy = ++*round % 3 == 0 ? Strategy::kDogleg : Strategy::kLevenbergMarquardt;
      options.polish = *round % 5 == 0 ? Polish::kAlways : Polish::kAuto;
      const Result<Summary> summary = Solve(random.problem(), options, testing::SharedContext());
      ASSERT_OK(summary);
      EXPECT_EQ(summary->termination, Termination::kConverged) << summary->message;
      EXPECT_LT(Distance(random.values(), minimum), 1e-7) << summary->message;
      EXPECT_NEAR(summary->final_cost, *random.problem().Cost(), 1e-11 * summary->final_cost);
    };
  });
}

TEST_P(PropertyTest, BoundsGiveTheConstrainedMinimum) {
  ForEachProblemAndPlan(device(), [&](RandomProblem& random) {
    random.AddBounds();
    return [&, before = random.FreeGradient()](Options options) {
      options.function_tolerance = 1e-14;
      options.parameter_tolerance = 1e-10;
      options.linear_tolerance = 1e-2;
      const Result<Summary> summary = Solve(random.problem(), options, testing::SharedContext());
      ASSERT_OK(summary);
      EXPECT_EQ(summary->termination, Termination::kConverged) << summary->message;
      EXPECT_LE(random.FreeGradient(), 1e-6 * before) << summary->message;
    };
  });
}

TEST_P(PropertyTest, AMemoryLimitGivesTheSameStepOrAnError) {
  int paged = 0;
  for (int seed = 0; seed < 6 && !(testing::Brief() && paged > 0); ++seed) {
    RandomProblem random(seed, Kind::kUneven);
    const std::vector<double> start = random.values(), expected = random.AfterStep(1 / kRadius);
    for (const int64_t kibibytes : {1600, 800, 400}) {
      Context context({0, kibibytes << 10});
      for (const Options& options : EveryPlan(device(), Kind::kUneven)) {
        SCOPED_TRACE(Describe(seed, Kind::kUneven, options));
        std::copy(start.begin(), start.end(), random.values().begin());
        const Result<Summary> summary = Solve(random.problem(), OneStep(options), context);
        if (summary.ok()) {
          paged += summary->plan.reason.find("pages") != std::string::npos ? 1 : 0;
          EXPECT_LT(Distance(random.values(), expected) / Distance(start, expected),
                    StepTolerance(options))
              << summary->plan.reason;
        } else {
          EXPECT_EQ(summary.status().code(), StatusCode::kOutOfMemory);
          EXPECT_EQ(Distance(random.values(), start), 0);
        }
      }
    }
  }
  EXPECT_GT(paged, 0);
}

TEST_P(PropertyTest, TheBitsDoNotDependOnTheThreads) {
  Context one({1}), many({5});
  ForEachProblemAndPlan(device(), [&](RandomProblem& random) {
    return [&, start = random.values()](Options options) {
      options.max_iterations = 2;
      options.linear_tolerance = 0.1;
      ASSERT_TRUE(Solve(random.problem(), options, one).ok());
      const std::vector<double> first = random.values();
      std::copy(start.begin(), start.end(), random.values().begin());
      ASSERT_TRUE(Solve(random.problem(), options, many).ok());
      EXPECT_EQ(Distance(random.values(), first), 0);
    };
  });
}

}  // namespace
}  // namespace piazzi
