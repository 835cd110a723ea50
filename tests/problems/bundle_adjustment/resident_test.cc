// Scenes and problems whose arrays lie on the GPU. Without one, a second host back end stands in.
#include <gmock/gmock.h>

#include <cmath>

#include "base/array.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "piazzi/solver/solve.h"
#include "problems/bundle_adjustment/bal_view.h"
#include "solver/problem/problem_data.h"
#include "tests/problems/bundle_adjustment/shifted_scene.h"
#include "tests/support/environment.h"

namespace piazzi::internal {
namespace {

using ::testing::HasSubstr;
using testing::SharedContext;

using ResidentTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(ResidentTest);

// An array that begins `skip` elements into its allocation.
template <typename T>
struct Offset {
  Offset(Backend& backend, std::vector<T> values, int skip) : skipped(skip) {
    values.insert(values.begin(), skip, T());
    array = Array<T>(backend, values);
  }
  Span<T> span() { return {array.data() + skipped, array.size() - skipped}; }
  std::vector<T> values() const {
    const std::vector<T> all = array.ToVector();
    return {all.begin() + skipped, all.end()};
  }

  int skipped;
  Array<T> array;
};

struct PlacedScene {
  PlacedScene(Backend& where, const BalScene& scene, int skip = 0)
      : backend(where),
        cameras(where, scene.cameras, skip),
        points(where, scene.points, skip),
        pixels(where, scene.pixels, skip),
        camera_indices(where, scene.camera_indices, skip),
        point_indices(where, scene.point_indices, skip) {}

  Result<Summary> Solve(const Options& options) {
    return SolveBal({cameras.span(), points.span(), camera_indices.span(), point_indices.span(),
                     pixels.span(), &backend},
                    options, SharedContext(), {});
  }

  Backend& backend;
  Offset<double> cameras, points, pixels;
  Offset<int32_t> camera_indices, point_indices;
};

BalScene Scene(double distance = 0) {
  return testing::Shifted(*GenerateScene({SceneKind::kPhotos, 20, 300, 1200}), distance);
}

TEST_P(ResidentTest, EveryPlanGivesTheBitsOfHostArrays) {
  std::vector<Options> plans(4);
  for (Options& options : plans) options.device = device();
  plans[1].device = Device::kCpu;
  plans[2].evaluate = Evaluation::kHost;
  plans[3].linear_solver = LinearSolver::kSparseSchur;
  for (const Options& options : plans) {
    BalScene expected = Scene();
    const double cost = Solve(expected, options, SharedContext())->final_cost;
    for (const int skip : {0, 1}) {
      PlacedScene placed(backend(), Scene(), skip);
      EXPECT_EQ(placed.Solve(options)->final_cost, cost);
      EXPECT_EQ(placed.cameras.values(), expected.cameras);
      EXPECT_EQ(placed.points.values(), expected.points);
    }
  }
}

TEST_P(ResidentTest, EarthCentredSceneIsRecentred) {
  Options options;
  options.device = device();
  BalScene near = Scene(), far = Scene(6.4e6);
  PlacedScene placed(backend(), far);
  const double best = Solve(near, options, SharedContext())->final_cost;
  EXPECT_NEAR(placed.Solve(options)->final_cost / best, 1, 1e-4);
  far.cameras = placed.cameras.values();
  far.points = placed.points.values();
  EXPECT_NEAR(Inspect(far)->rms_error / Inspect(near)->rms_error, 1, 1e-4);
}

TEST_P(ResidentTest, ErrorsNameTheirCauseAndLeaveTheScene) {
  Options options;
  options.device = device();
  for (const double distance : {0.0, 6.4e6}) {
    BalScene bad_index = Scene(distance), bad_pixel = bad_index;
    bad_index.camera_indices[5] = 77;
    bad_pixel.pixels[2 * 9] = NAN;
    for (const auto& [scene, cause] : {std::pair(bad_index, "has index 77 in slot 0"),
                                       std::pair(bad_pixel, "residual 9 of batch 0")}) {
      PlacedScene placed(backend(), scene);
      EXPECT_THAT(placed.Solve(options).status().message(), HasSubstr(cause));
      EXPECT_EQ(placed.points.values(), scene.points);
    }
  }
  options.checkpoint.path = "unused";
  EXPECT_THAT(PlacedScene(backend(), Scene()).Solve(options).status().message(),
              HasSubstr("host memory"));
}

// The cameras and one index array are on the host, and a camera and a point are constant.
TEST_P(ResidentTest, ProblemMayMixTheSides) {
  BalScene scene = Scene();
  PlacedScene placed(backend(), scene);
  Problem problem;
  const auto cameras = problem.AddVariables<9>(scene.cameras);
  const auto points = problem.AddVariables<3>(placed.points.span());
  problem.AddResiduals(BalReprojection{}, placed.pixels.span(), cameras.At(scene.camera_indices),
                       points.At(placed.point_indices.span()));
  ASSERT_TRUE(problem.SetConstant(cameras[0]).ok() && problem.SetConstant(points[0]).ok());
  problem.data().ForEachArray([&](auto& view) {
    const void* array = view.data();
    if (array == scene.cameras.data() || array == scene.camera_indices.data()) return;
    view = {view.span(), &backend()};
  });

  Options options;
  options.device = device();
  for (int turn = 0; turn < 2; ++turn) {
    const Summary summary = *Solve(problem, options, SharedContext());
    EXPECT_LT(summary.final_cost, 0.9 * summary.initial_cost);
    BalScene solved = scene;
    solved.points = placed.points.values();
    Options look;
    look.max_iterations = 0;
    EXPECT_NEAR(Solve(solved, look)->initial_cost / summary.final_cost, 1, 1e-9);
    EXPECT_EQ(placed.points.values()[1], scene.points[1]);
    for (double& pixel : scene.pixels) pixel *= 1.1;  // The next solve reads them anew.
    placed.pixels.array.Upload(scene.pixels.data());
  }
}

}  // namespace
}  // namespace piazzi::internal
