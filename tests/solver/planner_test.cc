#include "solver/planning/planner.h"

#include <gmock/gmock.h>

namespace piazzi::internal {
namespace {

using ::testing::HasSubstr;
constexpr int64_t kMebi = 1 << 20;

ProblemShape BundleShape(int64_t cameras, int64_t points, int64_t observations) {
  ProblemShape shape;
  shape.values = shape.columns = 9 * cameras + 3 * points;
  shape.blocks = cameras + points;
  shape.residuals = shape.track_residuals = shape.gpu_residuals = observations;
  shape.rows = shape.cells = shape.indices = 2 * observations;
  shape.jacobian_entries = 24 * observations;
  shape.diagonal_entries = 81 * cameras + 9 * points;
  shape.data_bytes = 16 * observations;
  shape.max_slots = 2;
  shape.tracks = points;
  shape.track_batches = 1;
  shape.track_triangles = 3 * observations;
  shape.eliminated_width = 3;
  return shape;
}

Hardware WithGpu(int64_t bytes) { return {GpuInfo{"GPU", 90, 132, 2}, "", bytes}; }

class PlannerTest : public ::testing::Test {
 protected:
  Result<SolvePlan> PlanOn(const Hardware& hardware) const {
    return MakePlan(shape_, hardware, options_);
  }

  ProblemShape shape_ = BundleShape(4585, 1324582, 9125125);
  Options options_;
};

TEST_F(PlannerTest, SmallProblemsDoNotOpenTheGpu) {
  EXPECT_TRUE(WantsGpu(shape_, {}, options_));
  shape_ = BundleShape(5, 200, 800);
  EXPECT_FALSE(WantsGpu(shape_, {}, options_));
  EXPECT_EQ(PlanOn({})->linear_solver, LinearSolver::kDenseSchur);
  EXPECT_EQ(PlanOn({})->precision, Precision::kDouble);
}

TEST_F(PlannerTest, TheGpuMustRepayItsOpening) {
  shape_ = BundleShape(93, 61203, 287451);
  EXPECT_FALSE(WantsGpu(shape_, {}, options_));
  EXPECT_TRUE(WantsGpu(shape_, WithGpu(80000 * kMebi), options_));
}

TEST(CostModelTest, PricesFp64ByTheCard) {
  const Work factor(Operation::kDenseFlop, 1e12);
  Hardware hardware = WithGpu(kMebi);
  EXPECT_EQ(ChooseDevice(factor, factor, hardware), Device::kGpu);
  hardware.gpu = GpuInfo{"Small", 86, 20, 64};
  EXPECT_EQ(ChooseDevice(factor, factor, hardware), Device::kCpu);
}

TEST(CostModelTest, NeitherThreadsNorEarlierCallsChooseTheDevice) {
  for (const double pixels : {1e6, 1e8, 1e9, 2e9, 1e10, 1e12}) {
    const Work work(Operation::kPixelPass, pixels);
    Context one({1}), many({64});
    const Device first = ChooseDevice(one, Device::kAuto, work);
    static_cast<void>(many.OpenGpu());
    EXPECT_EQ(ChooseDevice(many, Device::kAuto, work), first);
  }
}

TEST_F(PlannerTest, ManySolvesTakeTheGpuForSmallerProblemsThatItCanEvaluate) {
  Hardware hardware = WithGpu(80000 * kMebi);
  shape_ = BundleShape(10, 1500, 6000);
  Hardware closed;
  EXPECT_FALSE(WantsGpu(shape_, closed, options_));
  closed.free_to_open = true;
  EXPECT_TRUE(WantsGpu(shape_, closed, options_));
  EXPECT_EQ(PlanOn(hardware)->evaluate, Evaluation::kDevice);
  --shape_.gpu_residuals;
  EXPECT_EQ(PlanOn(hardware)->device, Device::kCpu);
  shape_ = BundleShape(5, 200, 800);
  EXPECT_EQ(PlanOn(hardware)->device, Device::kCpu);
}

TEST_F(PlannerTest, TallFitsOfOneVariableStayInFp64) {
  shape_ = {};
  shape_.blocks = 1;
  shape_.values = shape_.columns = 12;
  shape_.residuals = shape_.gpu_residuals = shape_.rows = shape_.cells = 1000000;
  shape_.jacobian_entries = shape_.rows * shape_.columns;
  EXPECT_EQ(PlanOn({})->precision, Precision::kDouble);
  options_.device = Device::kGpu;
  EXPECT_EQ(PlanOn(WithGpu(80000 * kMebi))->linear_solver, LinearSolver::kIterativeSchur);
  EXPECT_EQ(PlanOn(WithGpu(80000 * kMebi))->precision, Precision::kDouble);
}

TEST_F(PlannerTest, RecomputesThenStreamsThenUsesTheCpu) {
  const SolvePlan roomy = *PlanOn(WithGpu(80000 * kMebi));
  EXPECT_EQ(roomy.evaluate, Evaluation::kDevice);
  EXPECT_EQ(roomy.precision, Precision::kMixed);
  EXPECT_EQ(roomy.layout.pages, 1);

  const SolvePlan tight = *PlanOn(WithGpu(1024 * kMebi));
  EXPECT_GT(tight.layout.pages, 1);
  EXPECT_EQ(tight.evaluate, Evaluation::kDevice);
  EXPECT_LE(tight.bytes, 1024 * kMebi);
  EXPECT_EQ(PlanOn(WithGpu(520 * kMebi))->evaluate, Evaluation::kHost);
  EXPECT_EQ(PlanOn(WithGpu(100 * kMebi))->device, Device::kCpu);

  options_.device = Device::kGpu;
  EXPECT_EQ(PlanOn(WithGpu(100 * kMebi)).status().code(), StatusCode::kOutOfMemory);
}

TEST_F(PlannerTest, FunctorsWithoutGpuCodeRunOnTheHost) {
  shape_.gpu_residuals = 0;
  EXPECT_EQ(PlanOn(WithGpu(80000 * kMebi))->evaluate, Evaluation::kHost);
  options_.evaluate = Evaluation::kDevice;
  EXPECT_THAT(PlanOn(WithGpu(80000 * kMebi)).status().message(),
              HasSubstr("PIAZZI_COMPILE_RESIDUAL"));
}

TEST_F(PlannerTest, DistantScenesAreSolvedInFp64) {
  shape_.far_from_origin = true;
  EXPECT_EQ(PlanOn(WithGpu(80000 * kMebi))->precision, Precision::kDouble);
}

TEST_F(PlannerTest, ARequestThatCannotBeMetIsAnError) {
  const Hardware none{{}, "there is none"};
  EXPECT_THAT(PlanOn(none)->reason, HasSubstr("there is none"));
  options_.device = Device::kGpu;
  EXPECT_THAT(PlanOn(none).status().message(), HasSubstr("there is none"));
  options_.linear_solver = LinearSolver::kDenseQr;
  EXPECT_EQ(PlanOn(WithGpu(kMebi)).status().code(), StatusCode::kUnavailable);
  options_ = {};
  options_.device = Device::kCpu;
  options_.evaluate = Evaluation::kDevice;
  EXPECT_EQ(PlanOn(none).status().code(), StatusCode::kInvalidInput);
}

}  // namespace
}  // namespace piazzi::internal
