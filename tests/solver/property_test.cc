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

constexpr LinearSolver kSolvers[] = {LinearSolver::kAuto,           LinearSolver::kCgnr,
                                     LinearSolver::kIterativeSchur, LinearSolver::kDenseSchur,
                                     LinearSolver::kSparseSchur,    LinearSolver::kDenseCholesky,
                                     LinearSolver::kSparseCholesky, LinearSolver::kDenseQr};

// With CG run to the end.
std::vector<Options> EveryPlan(Device device, RandomProblem::Residuals residuals) {
  std::vector<Options> plans;
  for (const Evaluation evaluate : {Evaluation::kHost, Evaluation::kDevice}) {
    const bool compiled = residuals == RandomProblem::Residuals::kCompiled;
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
      }
    }
  }
  return plans;
}

// prepare(problem) returns a check, which is called with each plan, always from the same start.
template <typename Prepare>
void ForEachProblemAndPlan(Device device, const Prepare& prepare) {
  const char* seeds = std::getenv("PIAZZI_SEEDS");
  for (int seed = 0; seed < (seeds != nullptr ? std::stoi(seeds) : 16); ++seed) {
    for (const auto kind :
         {RandomProblem::Residuals::kCompiled, RandomProblem::Residuals::kRunTime}) {
      RandomProblem random(seed, kind);
      const std::vector<double> start = random.values();
      const auto check = prepare(random);
      for (const Options& options : EveryPlan(device, kind)) {
        SCOPED_TRACE(::testing::Message()
                     << "seed " << seed << ", kind " << static_cast<int>(kind) << ", "
                     << Name(options.evaluate) << ", " << Name(options.linear_solver) << ", "
                     << Name(options.precision));
        std::copy(start.begin(), start.end(), random.values().begin());
        check(options);
      }
    }
  }
}

using PropertyTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(PropertyTest);

TEST_P(PropertyTest, TheFirstStepIsTheDenseOne) {
  constexpr double kRadius = 50;
  ForEachProblemAndPlan(device(), [&](RandomProblem& random) {
    const std::vector<double> expected = random.AfterStep(1 / kRadius);
    const double cost = random.Cost(), length = Distance(expected, random.values());
    return [=, &random](Options options) {
      options.initial_radius = kRadius;
      options.max_iterations = 1;
      options.polish = Polish::kNever;
      const Result<Summary> summary = Solve(random.problem(), options, testing::SharedContext());
      ASSERT_OK(summary);
      EXPECT_NEAR(summary->initial_cost, cost, 1e-12 * cost);
      EXPECT_LT(Distance(random.values(), expected) / length,
                options.precision == Precision::kDouble ? 1e-7 : 1e-3);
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
