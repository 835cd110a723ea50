// Whole solves of generated scenes on each device, against the CPU in FP64.
#include <gmock/gmock.h>

#include <algorithm>

#include "piazzi/problems/bundle_adjustment/generate.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

using ::testing::HasSubstr;

class RouteTest : public testing::OnEachDevice {
 protected:
  static constexpr double kRadius = 1e4;  // The automatic one depends on the route.

  RouteTest() {
    options_.device = device();
    options_.initial_radius = kRadius;
  }
  Result<Summary> Run(BalScene scene, const Context& context = testing::SharedContext()) const {
    return Solve(scene, options_, context);
  }
  static Options Reference(int iterations) {
    Options options;
    options.device = Device::kCpu;
    options.linear_solver = LinearSolver::kSparseSchur;
    options.precision = Precision::kDouble;
    options.max_iterations = iterations;
    options.initial_radius = kRadius;
    return options;
  }

  Options options_;
};
PIAZZI_ON_EACH_DEVICE(RouteTest);

// The scene's observations are sorted by point.
BalScene FirstPoints(BalScene scene, int32_t count) {
  const auto kept =
      std::lower_bound(scene.point_indices.begin(), scene.point_indices.end(), count) -
      scene.point_indices.begin();
  scene.points.resize(3 * size_t{1} * count);
  scene.camera_indices.resize(kept);
  scene.point_indices.resize(kept);
  scene.pixels.resize(2 * kept);
  return scene;
}

TEST_P(RouteTest, EveryPointCountAgreesAndMemoryStaysFlat) {
  const BalScene whole = *GenerateScene({SceneKind::kPhotos, 6, 1025, 3200});
  options_.linear_solver = LinearSolver::kIterativeSchur;
  options_.precision = Precision::kDouble;
  options_.linear_tolerance = 1e-12;
  options_.max_iterations = 1;
  ASSERT_TRUE(Run(whole).ok());
  const int64_t in_use = backend().used_bytes();
  for (int32_t count = 1; count <= 1025; ++count) {
    if (testing::Brief() && count > 3 && (count + 1) % 128 > 2) continue;
    BalScene scene = FirstPoints(whole, count);
    const Result<Summary> summary = Run(scene);
    ASSERT_OK(summary);
    ASSERT_NEAR(summary->final_cost, Solve(scene, Reference(1))->final_cost,
                1e-7 * summary->initial_cost)
        << count << " points";
  }
  EXPECT_EQ(backend().used_bytes(), in_use);
}

TEST_P(RouteTest, EachFailedAllocationIsAnErrorAndTheNextSolveWorks) {
  const BalScene start = *GenerateScene({SceneKind::kPhotos, 8, 300, 1100});
  options_.max_iterations = 2;
  options_.polish = Polish::kAlways;
  for (const auto solver :
       {LinearSolver::kIterativeSchur, LinearSolver::kDenseSchur, LinearSolver::kCgnr}) {
    options_.linear_solver = solver;
    const double expected = Run(start)->final_cost;
    const int64_t in_use = backend().used_bytes();
    for (int failing = 0;; ++failing) {
      int count = 0;
      backend().refuse_allocation = [&] { return count++ == failing; };
      BalScene scene = start;
      const Result<Summary> summary = Solve(scene, options_, testing::SharedContext());
      backend().refuse_allocation = nullptr;
      EXPECT_EQ(backend().used_bytes(), in_use);
      if (summary.ok()) {
        EXPECT_GT(failing, 10);
        EXPECT_EQ(summary->final_cost, expected);
        break;
      }
      EXPECT_THAT(summary.status().message(), HasSubstr("bytes are needed"));
      EXPECT_EQ(scene.points, start.points);
    }
  }
}

TEST_P(RouteTest, AMemoryLimitIsKeptAndChangesLittle) {
  const BalScene scene = *GenerateScene({SceneKind::kPhotos, 30, 8000, 40000});
  const auto peak = [](const Summary& summary) {
    return device() == Device::kGpu ? summary.peak_device_bytes : summary.peak_host_bytes;
  };
  options_.linear_solver = LinearSolver::kIterativeSchur;
  options_.max_iterations = 4;
  const Summary stored = *Run(scene);
  const int64_t limit = peak(stored) * 3 / 4;
  const Result<Summary> paged = Run(scene, Context({0, limit}));
  ASSERT_OK(paged);
  EXPECT_THAT(paged->plan.reason, HasSubstr("pages"));
  EXPECT_LE(peak(*paged), limit);
  EXPECT_NEAR(paged->final_cost, stored.final_cost, 1e-4 * stored.final_cost);
  EXPECT_THAT(Run(scene, Context({0, 1000})).status().message(), HasSubstr("bytes"));
}

TEST_P(RouteTest, ALongChainNeverReachesTheCapOfCg) {
  BalScene scene = *GenerateScene({SceneKind::kStreet, 400, 12000, 52000});
  const Result<Summary> summary = Run(scene);
  ASSERT_OK(summary);
  for (const Iteration& step : summary->iterations) {
    EXPECT_LT(step.linear_iterations, options_.max_linear_iterations);
  }
  EXPECT_NEAR(summary->final_cost, Solve(scene, Reference(100))->final_cost,
              1e-4 * summary->final_cost);
}

TEST_P(RouteTest, ARoughStartEndsWhereAGoodOneDoesWithTheSameBitsEachTime) {
  SceneRecipe recipe{SceneKind::kPhotos, 40, 6000, 24000};
  const double best = Run(*GenerateScene(recipe))->final_cost;
  recipe.roughness = 8;
  const BalScene start = *GenerateScene(recipe);
  for (const Evaluation evaluate : {Evaluation::kAuto, Evaluation::kHost}) {
    options_.evaluate = evaluate;
    BalScene first = start;
    EXPECT_NEAR(Solve(first, options_, Context({1}))->final_cost, best, 1e-3 * best);
    for (const int threads : {2, 16}) {
      BalScene again = start;
      ASSERT_TRUE(Solve(again, options_, Context({threads})).ok());
      EXPECT_EQ(again.points, first.points);
    }
  }
}

TEST_P(RouteTest, MixedAndDoubleAgreeAtTightTolerances) {
  const BalScene scene = *GenerateScene({SceneKind::kPhotos, 20, 500, 4000});
  options_.function_tolerance = 1e-10;
  for (const auto solver :
       {LinearSolver::kIterativeSchur, LinearSolver::kDenseSchur, LinearSolver::kCgnr}) {
    options_.linear_solver = solver;
    options_.precision = Precision::kDouble;
    const double expected = Run(scene)->final_cost;
    options_.precision = Precision::kMixed;
    EXPECT_NEAR(Run(scene)->final_cost, expected, 1e-6 * expected) << Name(solver);
  }
}

TEST(Route, AContextForManySolvesTakesTheGpuIfThereIsOne) {
  const BalScene start = *GenerateScene({SceneKind::kPhotos, 20, 10000, 40000});
  BalScene once = start, often = start;
  const Summary expected = *Solve(once, Options(), Context());
  ContextOptions resources;
  resources.many_solves = true;
  Context context(resources);
  const Summary summary = *Solve(often, Options(), context);
  EXPECT_EQ(expected.plan.device, Device::kCpu);
  EXPECT_EQ(summary.plan.device, context.OpenGpu().ok() ? Device::kGpu : Device::kCpu);
  EXPECT_NEAR(summary.final_cost, expected.final_cost, 1e-5 * expected.final_cost);
}

}  // namespace
}  // namespace piazzi
