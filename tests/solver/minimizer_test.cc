#include <gmock/gmock.h>

#include <cmath>
#include <vector>

#include "piazzi/solver/solve.h"
#include "solver/distributed/checkpoint.h"
#include "tests/support/environment.h"
#include "tests/support/scratch_folder.h"

namespace piazzi {
namespace {

// From (-1.2, 1) Newton's first step raises the cost a hundredfold, and its second is exact.
struct Rosenbrock {
  static constexpr int kResiduals = 2;
  template <typename T>
  void operator()(const T* x, T* residual) const {
    residual[0] = 10.0 * (x[1] - x[0] * x[0]);
    residual[1] = 1.0 - x[0];
  }
};

// From 2, each of Newton's steps lands further out.
struct Arctangent {
  static constexpr int kResiduals = 1;
  template <typename T>
  void operator()(const T* x, T* residual) const {
    residual[0] = atan(x[0]);
  }
};

class UphillStepsTest : public testing::OnEachDevice {
 protected:
  template <typename F, int N>
  Summary Minimize(const F& functor, double (&x)[N], int uphill_steps, int max_iterations = 100) {
    Problem problem;
    problem.AddResidual(functor, problem.AddVariable<N>(x));
    Options options;
    options.device = device();
    options.initial_radius = 1e12;
    options.max_uphill_steps = uphill_steps;
    options.max_iterations = max_iterations;
    Summary summary = *Solve(problem, options, testing::SharedContext());
    EXPECT_NEAR(*problem.Cost(), summary.final_cost, 1e-12);
    for (size_t i = 1; i < summary.iterations.size(); ++i) {
      EXPECT_LE(summary.iterations[i].cost, summary.iterations[i - 1].cost);
    }
    return summary;
  }
};
PIAZZI_ON_EACH_DEVICE(UphillStepsTest);

TEST_P(UphillStepsTest, CutAcrossACurvedValley) {
  double bold[] = {-1.2, 1}, careful[] = {-1.2, 1};
  EXPECT_LT(Minimize(Rosenbrock{}, bold, 1).iterations[2].cost, 1e-12);
  EXPECT_GT(Minimize(Rosenbrock{}, careful, 0).iterations[10].cost, 0.1);
}

TEST_P(UphillStepsTest, ASolveThatEndsUphillGivesItsBestPoint) {
  double x[] = {-1.2, 1};
  EXPECT_EQ(Minimize(Rosenbrock{}, x, 1, 1).termination, Termination::kMaxIterations);
  EXPECT_THAT(x, ::testing::ElementsAre(-1.2, 1));
}

TEST_P(UphillStepsTest, AreTakenBackIfTheyLeadNowhere) {
  for (const int steps : {1, 3}) {
    double x[] = {2};
    EXPECT_EQ(Minimize(Arctangent{}, x, steps).termination, Termination::kConverged);
    EXPECT_NEAR(x[0], 0, 1e-8);
  }
}

TEST(CheckpointTest, TakesOverAnEmptyFileAndResumesFromIt) {
  const testing::ScratchFolder folder;
  Options options;
  options.checkpoint = {folder.Write("run", ""), 60, true};
  for (const int done : {0, 3}) {
    double x[] = {-1.2, 1};
    Problem problem;
    problem.AddResidual(Rosenbrock{}, problem.AddVariable<2>(x));
    options.max_iterations = done + 3;
    const Result<Summary> summary = Solve(problem, options);
    ASSERT_OK(summary);
    EXPECT_EQ(summary->iterations.front().index, done);
  }
}

TEST(CheckpointTest, RefusesACountThatNoRunCouldReach) {
  const testing::ScratchFolder folder;
  const Context context;
  const internal::Checkpoint checkpoint(internal::Ranks(context), {folder.Path("run")}, 1);
  internal::Progress progress;
  progress.state.iteration = -1;
  checkpoint.Write<double>(progress, {}, {});
  EXPECT_THAT([&] { checkpoint.ReadAny<double>(progress, {}, {}); },
              ::testing::ThrowsMessage<Failure>(::testing::HasSubstr("damaged")));
}

struct Decay {
  static constexpr int kResiduals = 1, kData = 2;
  template <typename S, typename T>
  void operator()(const S* sample, const T* x, T* residual) const {
    residual[0] = 1e3 * (x[0] * exp(-x[1] * sample[0]) + x[2] - sample[1]);
  }
};

using ExactFitTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(ExactFitTest);

TEST_P(ExactFitTest, EndsAtOnceButNotBeforeTheLastDigits) {
  std::vector<double> samples;
  for (int i = 0; i < 200; ++i) {
    const long double time = i / 64.0L;
    samples.push_back(static_cast<double>(time));
    samples.push_back(static_cast<double>(730.1L * std::exp(-0.7L * time) + 91.3L));
  }
  const std::vector<int32_t> zeros(200);
  for (const double offset : {0.0, 1e-10}) {
    std::vector<double> x = {730.1 + offset, 0.7, 91.3 - offset};
    Problem problem;
    problem.AddResiduals(Decay{}, samples, problem.AddVariables<3>(x).At(zeros));
    Options options;
    options.device = device();
    const Summary summary = *Solve(problem, options, testing::SharedContext());
    EXPECT_EQ(summary.termination, Termination::kConverged);
    EXPECT_LE(summary.iterations.size(), offset == 0 ? 3 : 5) << summary.message;
    EXPECT_NEAR(x[0], 730.1, 1e-12);
  }
}

}  // namespace
}  // namespace piazzi
