// The ways to solve a bundle's reduced system agree, whatever the shape of its blocks.
#include <gmock/gmock.h>

#include <array>
#include <numeric>

#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "piazzi/solver/solve.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

// A BAL camera as a pose and a lens.
class SplitCamera final : public ResidualFunction {
 public:
  explicit SplitCamera(const double* pixel) : pixel_(pixel) {}
  int residual_size() const override { return 2; }

  bool Evaluate(const double* const* variables, double* residuals,
                double** jacobians) const override {
    using Number = Dual<double, 12>;
    constexpr int kFirst[] = {0, 6, 9, 12};
    Number x[12], error[2];
    for (int slot = 0; slot < 3; ++slot) {
      for (int k = kFirst[slot]; k < kFirst[slot + 1]; ++k)
        x[k] = Number(variables[slot][k - kFirst[slot]], k);
    }
    BalReprojection()(pixel_, x, x + 9, error);
    for (int row = 0; row < 2; ++row) {
      residuals[row] = error[row].value;
      for (int slot = 0; jacobians != nullptr && slot < 3; ++slot) {
        const int size = kFirst[slot + 1] - kFirst[slot];
        for (int k = 0; jacobians[slot] != nullptr && k < size; ++k)
          jacobians[slot][row * size + k] = error[row].partial[kFirst[slot] + k];
      }
    }
    return true;
  }

 private:
  const double* pixel_;
};

BalScene Street(int cameras, int points) {
  SceneRecipe recipe;
  recipe.kind = SceneKind::kStreet;
  recipe.cameras = cameras;
  recipe.points = points;
  recipe.observations = 4 * points;
  return *GenerateScene(recipe);
}

// Camera k has the lens k % lenses, or with `reversed` the poses come after the lenses.
Summary SolveSplit(BalScene scene, int lenses, const Options& options, bool reversed = false) {
  Problem problem;
  std::vector<VariableId> pose_ids, lens_ids;
  for (const bool poses : {!reversed, reversed}) {
    for (int64_t k = 0; k < (poses ? scene.camera_count() : lenses); ++k) {
      double* camera = &scene.cameras[9 * k];
      (poses ? pose_ids : lens_ids)
          .push_back(poses ? problem.AddVariable(camera, 6) : problem.AddVariable(camera + 6, 3));
    }
  }
  const auto points = problem.AddVariables<3>(scene.points);
  for (int64_t i = 0; i < scene.observation_count(); ++i) {
    const int32_t camera = scene.camera_indices[i];
    const std::array<VariableId, 3> read{pose_ids[camera], lens_ids[camera % lenses],
                                         points[scene.point_indices[i]]};
    problem.AddResidual(std::make_shared<SplitCamera>(&scene.pixels[2 * i]), read);
  }
  return *Solve(problem, options, testing::SharedContext());
}

class ReducedSystemTest : public testing::OnEachDevice {
 protected:
  Options OneStep(LinearSolver solver) const {
    Options options;
    options.device = device();
    options.linear_solver = solver;
    options.precision = Precision::kDouble;
    options.polish = Polish::kNever;
    options.initial_radius = 1e4;
    options.max_iterations = 1;
    return options;
  }
};
PIAZZI_ON_EACH_DEVICE(ReducedSystemTest);

// Left in two blocks, it would have another preconditioner, and so other steps of CG.
TEST_P(ReducedSystemTest, ACameraInTwoBlocksGoesTheWayOfOneInOne) {
  const BalScene scene = Street(20, 600);
  for (const LinearSolver solver : {LinearSolver::kIterativeSchur, LinearSolver::kDenseSchur,
                                    LinearSolver::kSparseSchur, LinearSolver::kSparseCholesky}) {
    for (const Strategy strategy : {Strategy::kLevenbergMarquardt, Strategy::kDogleg}) {
      Options options = OneStep(solver);
      options.strategy = strategy;
      BalScene whole = scene;
      const Summary expected = *Solve(whole, options, testing::SharedContext());
      const Summary split = SolveSplit(scene, 20, options, strategy == Strategy::kDogleg);
      EXPECT_NEAR(split.final_cost / expected.final_cost, 1, 1e-5) << Name(solver);
      EXPECT_EQ(split.iterations[1].linear_iterations, expected.iterations[1].linear_iterations);
    }
  }
}

// The larger scene is assembled with its shared blocks apart.
TEST_P(ReducedSystemTest, SharedLensesAreAssembledAsCgMultipliesByThem) {
  for (const BalScene& scene : {Street(40, 1000), Street(600, 23000)}) {
    for (const int lenses : {1, 2}) {
      Options options = OneStep(LinearSolver::kIterativeSchur);
      options.initial_radius = 10;
      options.linear_tolerance = 1e-12;
      const double expected = SolveSplit(scene, lenses, options).final_cost;
      options.linear_solver = LinearSolver::kSparseSchur;
      EXPECT_NEAR(SolveSplit(scene, lenses, options, lenses == 2).final_cost / expected, 1, 1e-6);
    }
  }
}

TEST_P(ReducedSystemTest, APointThatEveryCameraSeesFillsNothing) {
  BalScene plain = Street(500, 5000), scene = plain;
  const auto point = static_cast<int32_t>(scene.point_count());
  scene.points.insert(scene.points.end(), {30, 40, 5000});
  for (int32_t camera = 0; camera < scene.camera_count(); ++camera) {
    const double origin[2] = {};
    double pixel[2];
    BalReprojection()(origin, &scene.cameras[9 * int64_t{camera}],
                      &scene.points[3 * int64_t{point}], pixel);
    if (std::hypot(pixel[0], pixel[1]) > 1e4) continue;
    scene.pixels.insert(scene.pixels.end(), pixel, pixel + 2);
    scene.camera_indices.push_back(camera);
    scene.point_indices.push_back(point);
  }
  ASSERT_GT(scene.observation_count(), plain.observation_count() + 250);
  Options options = OneStep(LinearSolver::kAuto);
  options.strategy = Strategy::kDogleg;  // It factors from the first step on.
  const auto bytes = [](const Summary& of) { return of.peak_host_bytes + of.peak_device_bytes; };
  BalScene copy = scene;
  const Summary summary = *Solve(scene, options, testing::SharedContext());
  EXPECT_LT(bytes(summary), 1.2 * bytes(*Solve(plain, options, testing::SharedContext())));
  options.linear_solver = LinearSolver::kDenseSchur;
  EXPECT_NEAR(summary.final_cost / Solve(copy, options, testing::SharedContext())->final_cost, 1,
              0.01);
}

}  // namespace
}  // namespace piazzi
