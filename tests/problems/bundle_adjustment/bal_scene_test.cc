#include "piazzi/problems/bundle_adjustment/bal_scene.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "tests/problems/bundle_adjustment/shifted_scene.h"
#include "tests/support/environment.h"
#include "tests/support/scratch_folder.h"

namespace piazzi {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::ScratchFolder;

double CostOf(const BalScene& scene) {
  const SceneStatistics statistics = *Inspect(scene);
  return std::pow(statistics.rms_error, 2) * static_cast<double>(statistics.observations) / 2;
}

bool Same(const BalScene& a, const BalScene& b) {
  return a.cameras == b.cameras && a.points == b.points && a.pixels == b.pixels &&
         a.camera_indices == b.camera_indices && a.point_indices == b.point_indices;
}

TEST(BalFileTest, ReadsARealFile) {
  const std::string path = testing::DataPath("bal/problem-49-7776-pre.txt.bz2");
  PIAZZI_SKIP_WITHOUT_FILE(path);
  const Result<BalScene> scene = ReadBal(path);
  ASSERT_OK(scene);
  EXPECT_NEAR(CostOf(*scene), 8.509125e5, 0.1);
  EXPECT_EQ(Inspect(*scene)->observations_behind, 31);
}

TEST(BalFileTest, KeepsEveryDigitAtAnyThreadCount) {
  const ScratchFolder folder;
  const BalScene scene = *GenerateScene({SceneKind::kStreet, 100, 9000, 40000});
  for (const int threads : {1, 2, 5}) {
    const Context context({threads});
    const std::string path = folder.Path(threads == 2 ? "scene.txt.zst" : "scene.txt");
    ASSERT_TRUE(WriteBal(scene, path, context).ok());
    EXPECT_TRUE(Same(*ReadBal(path, context), scene));
  }
}

TEST(BalFileTest, ReadsAnUntidyFile) {
  const ScratchFolder folder;
  const Result<BalScene> scene = ReadBal(
      folder.Write("a",
                   "\xEF\xBB\xBF# A scene\r\n\r\n1 2 2\r\n0\t1 +1.5 1E3 \r\n#\n0 0 3 4 # again\n"
                   "1 2 3 4 5 6 7 8\n9 10\n\n11 12\n13 14 15"));
  ASSERT_OK(scene);
  EXPECT_THAT(scene->point_indices, ElementsAre(1, 0));
  EXPECT_THAT(scene->pixels, ElementsAre(1.5, 1000, 3, 4));
  EXPECT_THAT(scene->cameras, ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
  EXPECT_THAT(scene->points, ElementsAre(10, 11, 12, 13, 14, 15));
}

TEST(BalFileTest, ErrorsGiveFileLineAndCause) {
  const ScratchFolder folder;
  const std::string values = "0 0 0 0 0 0 1 0 0\n0 0 -1\n";
  const std::pair<std::string, const char*> cases[] = {
      {"", ":1: the file is empty"},
      {"# A\r1 1 1\r", ":1: a comment runs on (end lines with LF or CRLF"},
      {"1 1\n", ":1: the line ends before the number of observations"},
      {"1 1 1000000000000\n", ":1: the number of observations is 1000000000000"},
      {"2000000000 2000000000 2000000000\n0 0 1 1\n", ":2: the file ends after 1 of its"},
      {"1 1 1\n0 0 0,5 1\n" + values, ":2: expected a finite number for the observation's x"},
      {"1 1 1\n0 0 1\n" + values, ":2: the line ends before the observation's y"},
      {"1 1 1\n0 1 1 1\n" + values, ":2: the observation's point is 1, but there are 1"},
      {"1 1 1\n0 0 1 1\n0 0 0 0 0 0 nan 0 0\n0 0 1", ":3: expected a finite number"},
      {"1 2 1\n0 0 1 1\n" + values, ":4: the file ends 3 values short"},
      {"1 1 1\n0 0 1 1\n" + values + "\n7\n", ":6: the file goes on after"}};
  for (const auto& [text, error] : cases) {
    const std::string path = folder.Write("a", text);
    EXPECT_THAT(ReadBal(path).status().message(), HasSubstr(path + error));
  }
}

TEST(BalFileTest, GivesTheFirstErrorOfALongFile) {
  const ScratchFolder folder;
  std::string text = "1 1 200000\n";
  for (int line = 2; line < 200000; ++line) text += line < 150000 ? "0 0 1 1\n" : "0 0 x 1\n";
  const std::string path = folder.Write("a", text);
  for (const int threads : {1, 4}) {
    EXPECT_THAT(ReadBal(path, Context({threads})).status().message(), HasSubstr(":150000: "));
  }
}

TEST(BalFileTest, RefusesToWriteWhatItCouldNotRead) {
  const ScratchFolder folder;
  BalScene scene = *GenerateScene({});
  scene.points[7] = NAN;
  EXPECT_THAT(WriteBal(scene, folder.Write("a", "old")).message(), HasSubstr("point 2 has"));
  scene.pixels.pop_back();
  EXPECT_THAT(WriteBal(scene, folder.Path("a")).message(), HasSubstr("pixel coordinates"));
  EXPECT_EQ(folder.Read("a"), "old");
}

TEST(GenerateTest, GivesTheBenchmarkScenes) {
  EXPECT_NEAR(CostOf(*GenerateScene({SceneKind::kPhotos, 257, 65132, 225911})), 1.544768e7, 5);
  EXPECT_NEAR(CostOf(*GenerateScene({SceneKind::kPhotos, 257, 65132, 225911, 1, 8})), 8.534199e8,
              50);
}

TEST(GenerateTest, RefusesImpossibleRecipes) {
  EXPECT_THAT(GenerateScene({SceneKind::kStreet, 2, 10, 20}).status().message(),
              HasSubstr("too few"));
  EXPECT_FALSE(GenerateScene({SceneKind::kPhotos, 40, 10, 19}).ok());
  EXPECT_FALSE(GenerateScene({SceneKind::kPhotos, 40, 0, 0}).ok());
}

TEST(BalCameraTest, RayDistanceIsTheDistanceFromTheRay) {
  const double camera[] = {0, 0, 0, 1, 2, 3, 100, 0, 0}, pixel[] = {30, -40};
  const double p[] = {2, 1, -7}, point[] = {p[0] - 1, p[1] - 2, p[2] - 3};
  const double along = (0.3 * p[0] - 0.4 * p[1] - p[2]) / std::sqrt(1.25);
  double offset[2];
  BalRayDistance{}(pixel, camera, point, offset);
  EXPECT_NEAR(std::hypot(offset[0], offset[1]), std::sqrt(54 - along * along), 1e-12);
}

using BalSolveTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(BalSolveTest);

TEST_P(BalSolveTest, EarthCentredSceneReachesTheSameCost) {
  BalScene near = *GenerateScene({SceneKind::kPhotos, 20, 300, 1200}),
           far = testing::Shifted(near, 6.4e6);
  Options options;
  options.device = device();
  const double best = Solve(near, options, testing::SharedContext())->final_cost;
  options.update_values_for_callback = true;
  options.callback = [&](const Iteration& step) {
    EXPECT_NEAR(CostOf(far) / step.cost, 1, 1e-6);
    return Action::kContinue;
  };
  EXPECT_NEAR(Solve(far, options, testing::SharedContext())->final_cost / best, 1, 1e-4);
}

TEST_P(BalSolveTest, ErrorLeavesTheScene) {
  for (const double distance : {0.0, 6.4e6}) {
    BalScene scene =
        testing::Shifted(*GenerateScene({SceneKind::kPhotos, 20, 300, 1200}), distance);
    scene.camera_indices[5] = 20;
    const BalScene before = scene;
    Options options;
    options.device = device();
    EXPECT_THAT(Solve(scene, options, testing::SharedContext()).status().message(),
                HasSubstr("20"));
    EXPECT_TRUE(Same(scene, before));
  }
}

}  // namespace
}  // namespace piazzi
