// Scenes that break other solvers, on each device and route.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

constexpr size_t kCameraSize = BalScene::kCameraSize;
constexpr double kLevelCamera[kCameraSize] = {0, 0, 0, 0, 0, 0, 500, 0, 0};

void Observe(BalScene& scene, int32_t camera, int32_t point, double x = 1, double y = 1) {
  scene.camera_indices.push_back(camera);
  scene.point_indices.push_back(point);
  scene.pixels.insert(scene.pixels.end(), {x, y});
}

void MakePixelsExact(BalScene& scene) {
  for (size_t i = 0; i < scene.camera_indices.size(); ++i) {
    const double origin[2] = {};
    BalReprojection()(origin, &scene.cameras[kCameraSize * scene.camera_indices[i]],
                      &scene.points[size_t{3} * scene.point_indices[i]], &scene.pixels[2 * i]);
  }
}

void Disturb(std::vector<double>& values, double sigma) {
  std::mt19937 random(1);
  for (double& value : values) value += std::normal_distribution<double>(0, sigma)(random);
}

double PointDistance(const BalScene& scene, size_t a, size_t b) {
  const double *p = &scene.points[3 * a], *q = &scene.points[3 * b];
  return std::hypot(p[0] - q[0], p[1] - q[1], p[2] - q[2]);
}

class HardSceneTest : public testing::OnEachDevice {
 protected:
  // Calls check(result, summary) after a solve on each route, in each precision.
  template <typename Check>
  void SolveEachWay(const BalScene& start, const Check& check) {
    options_.device = device();
    for (const Evaluation evaluate : {Evaluation::kHost, Evaluation::kDevice}) {
      if (evaluate == Evaluation::kDevice && device() != Device::kGpu) continue;
      for (const Precision precision : {Precision::kDouble, Precision::kMixed}) {
        SCOPED_TRACE(::testing::Message() << Name(evaluate) << ", " << Name(precision));
        options_.evaluate = evaluate;
        options_.precision = precision;
        BalScene scene = start;
        const Result<Summary> summary = Solve(scene, options_, testing::SharedContext());
        ASSERT_OK(summary);
        check(scene, *summary);
      }
    }
  }

  Options options_;
};
PIAZZI_ON_EACH_DEVICE(HardSceneTest);

TEST_P(HardSceneTest, AnEarthCentredSceneGetsItsShapeToAMicrometre) {
  BalScene truth = *GenerateScene({SceneKind::kPhotos, 12, 200, 1200});
  MakePixelsExact(truth);
  BalScene start = truth;
  Disturb(start.points, 0.01);
  const double origin[] = {-4e6, 3e6, -4e6};
  for (size_t i = 0; i < start.points.size(); ++i) start.points[i] -= origin[i % 3];
  for (size_t i = 0; i < start.cameras.size(); i += kCameraSize) {
    ToBalCameraFrame(&truth.cameras[i], origin, &start.cameras[i + 3]);
  }
  SolveEachWay(start, [&](const BalScene& scene, const Summary& /*summary*/) {
    const double scale = PointDistance(truth, 0, 1) / PointDistance(scene, 0, 1);
    double worst = 0;
    for (size_t a = 0; a < 200; ++a) {
      for (size_t b = 0; b < a; ++b) {
        const double error = scale * PointDistance(scene, a, b) - PointDistance(truth, a, b);
        worst = std::max(worst, std::abs(error));
      }
    }
    EXPECT_LT(worst, 1e-6);
  });
}

TEST_P(HardSceneTest, DegenerateGeometryStaysFiniteAndWhatIsUnseenStays) {
  for (const double depth : {-1.0, 1e-12}) {
    BalScene start = *GenerateScene({SceneKind::kPhotos, 20, 300, 1200});
    for (int i = 0; i < 3; ++i) {  // A pair without a baseline, and one that sees nothing.
      start.cameras.insert(start.cameras.end(), kLevelCamera, kLevelCamera + kCameraSize);
    }
    start.points.insert(start.points.end(), {0.1, 0.1, -3, 0.2, 0.1, -4, 0, 0, -depth, 7, 8, 9});
    Observe(start, 20, 300);
    for (const int32_t camera : {20, 21}) {
      for (const int32_t point : {301, 302}) Observe(start, camera, point);
    }
    SolveEachWay(start, [&](const BalScene& scene, const Summary& summary) {
      EXPECT_LT(summary.final_cost, 0.01 * summary.initial_cost) << depth;
      const auto finite = ::testing::Each(::testing::DoubleNear(0, 1e100));
      EXPECT_THAT(scene.cameras, finite);
      EXPECT_THAT(scene.points, finite);
      EXPECT_TRUE(std::equal(scene.cameras.end() - kCameraSize, scene.cameras.end(), kLevelCamera));
      EXPECT_TRUE(std::equal(scene.points.end() - 3, scene.points.end(), start.points.end() - 3));
    });
  }
}

TEST_P(HardSceneTest, TakesTracksOfTenThousandViews) {
  // The short tracks give the points more columns than the cameras, so that they are eliminated.
  constexpr int kCameras = 10000, kLong = 6, kPoints = 31000;
  BalScene start;
  std::mt19937 random(2);
  std::normal_distribution<double> normal;
  for (int camera = 0; camera < kCameras; ++camera) {
    start.cameras.insert(start.cameras.end(),
                         {0, 0, 0, normal(random), normal(random), normal(random) - 10, 500, 0, 0});
    for (int point = 0; point < kLong; ++point) Observe(start, camera, point);
  }
  for (int k = 2 * kLong; k < 2 * kPoints; ++k) Observe(start, k % kCameras, k / 2);
  for (int i = 0; i < 3 * kPoints; ++i) start.points.push_back(normal(random));
  MakePixelsExact(start);
  Disturb(start.points, 0.05);
  options_.max_iterations = 3;
  options_.linear_solver = LinearSolver::kIterativeSchur;
  SolveEachWay(start, [](const BalScene& /*scene*/, const Summary& summary) {
    EXPECT_LT(summary.final_cost, 1e-3 * summary.initial_cost);
  });
}

TEST_P(HardSceneTest, ShuffledAndRepeatedObservationsTakeTheSameStep) {
  BalScene once = *GenerateScene({SceneKind::kPhotos, 20, 300, 1200}), twice = once;
  std::vector<size_t> order(2 * once.camera_indices.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = i / 2;
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  twice.camera_indices = twice.point_indices = {};
  twice.pixels = {};
  for (const size_t i : order) {
    Observe(twice, once.camera_indices[i], once.point_indices[i], once.pixels[2 * i],
            once.pixels[2 * i + 1]);
  }
  options_.max_iterations = 1;
  options_.initial_radius = 10;
  options_.linear_tolerance = 1e-12;
  const double expected = 2 * Solve(once, options_)->final_cost;
  for (const auto solver : {LinearSolver::kIterativeSchur, LinearSolver::kDenseSchur,
                            LinearSolver::kSparseSchur, LinearSolver::kCgnr}) {
    options_.linear_solver = solver;
    SolveEachWay(twice, [&](const BalScene& /*scene*/, const Summary& summary) {
      EXPECT_NEAR(summary.final_cost, expected, 1e-4 * expected) << Name(solver);
    });
  }
}

}  // namespace
}  // namespace piazzi
