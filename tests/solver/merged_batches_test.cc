// A batch for each frame gives what one batch for all does.
#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <vector>

#include "piazzi/solver/solve.h"
#include "solver/problem/problem_data.h"
#include "tests/solver/affine_residuals.h"
#include "tests/support/environment.h"

namespace piazzi::internal {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Plain = testing::Affine<2, 9, 3>;

using MergedBatchesTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(MergedBatchesTest);

// Each frame has its own gain, and a loss that undoes it.
struct Scaled : Plain {
  struct Undo {
    double gain;
    template <typename T>
    T operator()(const T& square) const {
      return square / (gain * gain);
    }
  } loss;
  using Guess = Plain;

  template <typename S, typename T>
  void operator()(const S* data, const T* camera, const T* point, T* residual) const {
    Plain::operator()(data, camera, point, residual);
    for (int row = 0; row < 2; ++row) residual[row] = residual[row] * loss.gain;
  }
};

struct Frames {
  static constexpr int kFrames = 80, kEach = 20, kCount = kFrames * kEach, kPoints = 5 * kFrames;

  // functor(call) serves that one of `calls` equal batches.
  template <typename Functor>
  Frames(int calls, const Functor& functor) : each(kCount / calls) {
    std::mt19937 random(1);
    for (double& value : data) value = static_cast<double>(random() % 64) / 16 - 2;
    for (int i = 0; i < kCount; ++i) {
      frame.push_back(i / kEach);
      point.push_back((5 * (i / kEach) + i % kEach) % kPoints);
    }
    const auto cameras = problem.AddVariables<9>({values.data(), 9 * kFrames});
    const auto points = problem.AddVariables<3>({values.data() + 9 * kFrames, 3 * kPoints});
    for (size_t first = 0; first < kCount; first += each) {
      batches.push_back(problem.AddResiduals(
          functor(batches.size()), {&data[first * Plain::kData], int64_t{each} * Plain::kData},
          cameras.At({&frame[first], each}), points.At({&point[first], each})));
    }
  }
  explicit Frames(int calls) : Frames(calls, [](size_t) { return Plain{}; }) {}

  ResidualId operator[](int i) const { return batches[i / each][i % each]; }
  size_t CompiledBatches() { return CompileProgram(problem.data())->batches.size(); }
  Result<Summary> SolveOn(Device device, Polish polish = Polish::kAuto) {
    Options options;
    options.device = device;
    options.linear_solver = LinearSolver::kSparseSchur;
    options.precision = Precision::kDouble;
    options.function_tolerance = 1e-13;
    options.polish = polish;
    return Solve(problem, options, testing::SharedContext());
  }

  int each;
  std::vector<double> values = std::vector<double>(9 * kFrames + 3 * kPoints);
  std::vector<double> data = std::vector<double>(size_t{kCount} * Plain::kData);
  std::vector<int32_t> frame, point;
  Problem problem;
  std::vector<Residuals> batches;
};

TEST_P(MergedBatchesTest, ChangesBetweenSolvesTakeEffect) {
  Frames many(Frames::kFrames);
  EXPECT_EQ(many.CompiledBatches(), 1);
  const auto change = [](Frames& frames, int step) {
    constexpr double kMatrix[] = {2, 1, 0, 3};
    const Loss loss{LossKind::kSoftL1, 3};
    Problem& problem = frames.problem;
    if (step == 1) frames.data[500 * Plain::kData + 12] = 40;
    if (step == 2) return problem.SetWeight(frames[333], 9);
    if (step == 3) return problem.SetSqrtInformation(frames[1234], {kMatrix, 4});
    if (step == 4) return problem.SetLoss(frames[500], loss);
    for (const Residuals& batch : frames.batches) {
      if (step == 5) PIAZZI_RETURN_IF_ERROR(problem.SetLoss(batch, loss));
    }
    return Status();
  };
  for (int step = 0; step <= 5; ++step) {
    ASSERT_TRUE(change(many, step).ok());
    Frames one(1);
    for (int earlier = 0; earlier <= step; ++earlier) ASSERT_TRUE(change(one, earlier).ok());
    const double cost = many.SolveOn(device())->final_cost;
    EXPECT_NEAR(cost, one.SolveOn(Device::kCpu)->final_cost, 1e-9 * cost) << step;
    EXPECT_THAT(many.values, Pointwise(DoubleNear(1e-3), one.values)) << step;
  }
}

TEST_P(MergedBatchesTest, EachBatchKeepsItsOwnLoss) {
  Frames many(Frames::kFrames), one(1);
  const Loss loss{LossKind::kHuber, 0.5};
  ASSERT_TRUE(many.problem.SetLoss(many.batches[7], loss).ok());
  for (int i = 0; i < Frames::kEach; ++i) {
    ASSERT_TRUE(one.problem.SetLoss(one[7 * Frames::kEach + i], loss).ok());
  }
  EXPECT_NEAR(many.SolveOn(device())->final_cost, one.SolveOn(Device::kCpu)->final_cost, 1e-7);
}

TEST_P(MergedBatchesTest, EachBatchKeepsItsOwnFunctor) {
  Frames one(1);
  Frames many(Frames::kFrames, [](size_t call) {
    return Scaled{{}, {1.0 + static_cast<double>(call)}};
  });
  EXPECT_EQ(many.CompiledBatches(), 1);
  EXPECT_EQ(CompileProgram(many.problem.data(), {}, true)->batches.size(), Frames::kFrames);
  EXPECT_NEAR(many.SolveOn(device(), Polish::kAlways)->final_cost,
              one.SolveOn(Device::kCpu)->final_cost, 1e-7);
  EXPECT_THAT(many.values, Pointwise(DoubleNear(1e-5), one.values));
}

TEST(MergedBatchesOnHostTest, ACallbackMayChangeMeasurements) {
  Frames many(Frames::kFrames), one(1);
  for (Frames* frames : {&many, &one}) {
    Options options;
    options.device = Device::kCpu;
    options.function_tolerance = 1e-13;
    options.callback = [&](const Iteration& iteration) {
      if (iteration.index == 1) frames->data[12] = 0;
      return Action::kContinue;
    };
    frames->data[12] = 50;
    ASSERT_TRUE(Solve(frames->problem, options, testing::SharedContext()).ok());
  }
  EXPECT_THAT(many.values, Pointwise(DoubleNear(1e-5), one.values));
}

TEST_P(MergedBatchesTest, ErrorsNameTheCallersBatch) {
  Frames not_finite(Frames::kFrames), bad_index(Frames::kFrames);
  not_finite.data[(31 * Frames::kEach + 4) * Plain::kData] = NAN;
  EXPECT_THAT(not_finite.SolveOn(device()).status().message(), HasSubstr("residual 4 of batch 31"));
  bad_index.point[79 * Frames::kEach] = Frames::kPoints;
  EXPECT_THAT(bad_index.SolveOn(device()).status().message(), HasSubstr("residual 0 of batch 79"));
}

}  // namespace
}  // namespace piazzi::internal
