// With default options, "converged" must mean that the optimum has been reached.
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "piazzi/solver/solve.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

class ConvergenceTest : public testing::OnEachDevice {
 protected:
  // Fits one variable to samples of (t, y).
  template <typename F, size_t N>
  Summary Fit(const F& functor, const std::vector<double>& samples, std::array<double, N>& x,
              Options options = {}) {
    const std::vector<int32_t> zeros(samples.size() / 2);
    Problem problem;
    problem.AddResiduals(functor, samples, problem.AddVariables<N>({x.data(), N}).At(zeros));
    options.device = device();
    return *Solve(problem, options, testing::SharedContext());
  }
};
PIAZZI_ON_EACH_DEVICE(ConvergenceTest);

struct Decay {
  static constexpr int kResiduals = 1, kData = 2;
  template <typename S, typename T>
  void operator()(const S* sample, const T* x, T* residual) const {
    const T value = x[0] / units[0] * exp(-x[1] / units[1] * sample[0]) + x[2] / units[2];
    residual[0] = units[3] * (value - sample[1]);
  }
  std::array<double, 4> units = {1, 1, 1, 1};  // Of the parameters, and of the residuals.
};

// The noise alternates in sign, so the optimum is within 1% of the truth.
std::vector<double> DecaySamples(const std::array<double, 3>& truth, double span, int count) {
  std::vector<double> samples;
  for (int i = 0; i < count; ++i) {
    const double t = span * i / count, noise = (i % 2 == 0 ? 1e-3 : -1e-3) * truth[0];
    samples.insert(samples.end(), {t, truth[0] * std::exp(-truth[1] * t) + truth[2] + noise});
  }
  return samples;
}

TEST_P(ConvergenceTest, TheResultIsTheSameInAnyUnits) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> exponent(-15, 15);
  for (const int count : {60, 600}) {  // By QR, and by Cholesky.
    const std::vector<double> samples = DecaySamples({2.5, 0.3, 0.5}, 10, count);
    std::array<double, 3> plain = {1, 1, 0};
    const Summary reference = Fit(Decay{}, samples, plain);
    ASSERT_NEAR(plain[1], 0.3, 0.003);
    for (int draw = 0; draw < 10; ++draw) {
      Decay decay;
      for (double& unit : decay.units) unit = std::pow(10, exponent(random));
      std::array<double, 3> x = {decay.units[0], decay.units[1], 0};
      Options options;
      options.strategy = draw % 2 == 0 ? Strategy::kLevenbergMarquardt : Strategy::kDogleg;
      const Summary summary = Fit(decay, samples, x, options);
      EXPECT_EQ(summary.termination, Termination::kConverged) << summary.message;
      for (int k = 0; k < 3; ++k) EXPECT_NEAR(x[k] / decay.units[k], plain[k], 1e-5);
      if (draw % 2 != 0) continue;
      // The path is the same, but for a last step that is lost in rounding.
      ASSERT_NEAR(summary.iterations.size(), reference.iterations.size(), 1);
      for (size_t i = 0; i + 1 < reference.iterations.size(); ++i) {
        const double share = reference.iterations[i].cost / reference.initial_cost;
        EXPECT_NEAR(summary.iterations[i].cost / summary.initial_cost, share, 1e-6 * share);
      }
    }
  }
}

TEST(SmallFitTest, FindsADecayFromOnes) {
  for (const double span : {1.0, 10.0, 100.0, 300.0}) {
    for (const double height : {0.5, 5.0, 900.0}) {
      const std::array<double, 3> truth = {height, 5 / span, height / 4};
      const std::vector<double> samples = DecaySamples(truth, span, 50);
      const std::vector<int32_t> zeros(50);
      std::vector<double> x = {1, 1, 1};
      Problem problem;
      problem.AddResiduals(Decay{}, samples, problem.AddVariables<3>(x).At(zeros));
      const Summary summary = *Solve(problem, {}, testing::SharedContext());
      EXPECT_EQ(summary.termination, Termination::kConverged) << summary.message;
      EXPECT_NEAR(x[1] / truth[1], 1, 0.01) << "span " << span << ", height " << height;
      EXPECT_NEAR(*problem.Cost() / summary.final_cost, 1, 1e-9);
      for (size_t i = 1; i < summary.iterations.size(); ++i) {
        ASSERT_LE(summary.iterations[i].cost, summary.iterations[i - 1].cost);
      }
    }
  }
}

struct Line {
  static constexpr int kResiduals = 1, kData = 2;
  template <typename S, typename T>
  void operator()(const S* sample, const T* x, T* residual) const {
    residual[0] = x[0] + x[1] * sample[0] - sample[1];
  }
};

// Over a second, J'J has a condition of 1e20.
TEST_P(ConvergenceTest, FitsALineOverTimestamps) {
  for (const int count : {40, 4000}) {
    for (const double span : {86400.0, 60.0, 1.0}) {
      std::vector<double> samples;
      for (int i = 0; i < count; ++i) {
        const double share = static_cast<double>(i - i % 2) / count;
        samples.insert(samples.end(),
                       {1.7e9 + span * share, 6 * share + (i % 2 == 0 ? 0.1 : -0.1)});
      }
      for (const double radius : {0.0, 1e4}) {
        std::array<double, 2> x = {0, 0};
        Options options;
        options.initial_radius = radius;
        const Summary summary = Fit(Line{}, samples, x, options);
        EXPECT_EQ(summary.termination, Termination::kConverged) << summary.message;
        EXPECT_NEAR(x[1] * span, 6, 1e-3) << count << " samples over " << span << " s";
      }
    }
  }
}

// A step of a planar path, by a pose's (x, y, heading).
struct Odometry {
  static constexpr int kResiduals = 3, kData = 1;
  template <typename S, typename T>
  void operator()(const S* turn, const T* from, const T* to, T* residual) const {
    const T x = to[0] - from[0], y = to[1] - from[1];
    residual[0] = cos(from[2]) * x + sin(from[2]) * y - 1.0;
    residual[1] = cos(from[2]) * y - sin(from[2]) * x;
    residual[2] = to[2] - from[2] - turn[0];
  }
};

TEST_P(ConvergenceTest, StraightensALongChainThatHasDrifted) {
  constexpr int kPoses = 4000;
  std::mt19937 random(2);
  std::normal_distribution<double> noise(0, 0.02);
  std::vector<double> turns(kPoses - 1);
  for (double& turn : turns) turn = noise(random);
  const auto walk = [&](double drift) {
    std::vector<double> poses(3);
    for (const double turn : turns) {
      const double x = poses.end()[-3], y = poses.end()[-2], heading = poses.back();
      poses.insert(poses.end(), {x + std::cos(heading), y + std::sin(heading),
                                 heading + turn + drift * noise(random)});
    }
    return poses;
  };
  std::vector<int32_t> from(kPoses - 1), to(kPoses - 1);
  std::iota(from.begin(), from.end(), 0);
  std::iota(to.begin(), to.end(), 1);
  const std::vector<double> truth = walk(0);
  for (const Strategy strategy : {Strategy::kLevenbergMarquardt, Strategy::kDogleg}) {
    std::vector<double> poses = walk(0.5);
    Problem problem;
    const auto variables = problem.AddVariables<3>(poses);
    problem.AddResiduals(Odometry{}, turns, variables.At(from), variables.At(to));
    ASSERT_TRUE(problem.SetConstant(variables[0]).ok());
    Options options;
    options.device = device();
    options.strategy = strategy;
    const Summary summary = *Solve(problem, options, testing::SharedContext());
    EXPECT_EQ(summary.termination, Termination::kConverged) << summary.message;
    EXPECT_LE(summary.iterations.size(), 20);
    EXPECT_THAT(poses, ::testing::Pointwise(::testing::DoubleNear(1e-5), truth));
  }
}

struct Square {
  static constexpr int kResiduals = 1;
  template <typename T>
  void operator()(const T* x, T* residual) const {
    residual[0] = x[0] * x[0] - target;
  }
  double target = 0;
};

TEST(SmallFitTest, TellsADoubleRootFromAFarStart) {
  for (const double target : {0.0, 1.0}) {
    double x = 1e10;
    Problem problem;
    problem.AddResidual(Square{target}, problem.AddVariable<1>(&x));
    EXPECT_EQ(Solve(problem)->termination, Termination::kConverged);
    EXPECT_NEAR(std::abs(x), target, 1e-5);
  }
}

class WrongSlope final : public ResidualFunction {
 public:
  int residual_size() const override { return 1; }
  bool Evaluate(const double* const* x, double* residual, double** jacobians) const override {
    *residual = x[0][0] - 3;
    if (jacobians != nullptr) jacobians[0][0] = -1;
    return true;
  }
};

TEST(SmallFitTest, AWrongDerivativeIsNoConvergence) {
  double x = 1;
  Problem problem;
  const VariableId variable = problem.AddVariable(&x, 1);
  problem.AddResidual(std::make_shared<WrongSlope>(), {&variable, 1});
  const Summary summary = *Solve(problem);
  EXPECT_EQ(summary.termination, Termination::kStalled) << summary.message;
  EXPECT_EQ(x, 1);
}

struct Offset {
  static constexpr int kResiduals = 2, kData = 1;
  template <typename S, typename T>
  void operator()(const S* value, const T* shared, const T* own, T* residual) const {
    residual[0] = 0.7 * shared[0] + 0.3 * own[0] + 0.1 * own[1] - value[0];
    residual[1] = 0.9 * own[0] - 0.2 * own[1];
  }
};

// Like terms round alike, so the error of a plain FP32 sum grows with their number.
TEST(MixedPrecisionTest, AStepIsAccurateForVariablesWithMillionsOfResiduals) {
  const int count = testing::Brief() ? 200'000 : 3'000'000;
  const std::vector<double> values(count, 1.1);
  std::vector<int32_t> shared_index(count), own_index(count);
  for (int i = 0; i < count; ++i) {
    shared_index[i] = i % 2;
    own_index[i] = i / 4;
  }
  for (const LinearSolver solver : {LinearSolver::kIterativeSchur, LinearSolver::kCgnr}) {
    const auto step = [&](Precision precision) {
      std::vector<double> shared(2), own(count / 2);
      Problem problem;
      const auto first = problem.AddVariables<1>(shared);
      problem.AddResiduals(Offset{}, values, first.At(shared_index),
                           problem.AddVariables<2>(own).At(own_index));
      Options options;
      options.device = Device::kCpu;
      options.linear_solver = solver;
      options.precision = precision;
      options.initial_radius = 10;
      options.linear_tolerance = 1e-3;
      options.max_iterations = 1;
      EXPECT_TRUE(Solve(problem, options, testing::SharedContext()).ok());
      return shared[0];
    };
    EXPECT_NEAR(step(Precision::kMixed) / step(Precision::kDouble), 1, 1e-4) << Name(solver);
  }
}

}  // namespace
}  // namespace piazzi
