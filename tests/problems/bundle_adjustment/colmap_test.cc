// tests/cli/test_colmap.py checks the files, the camera models and the solves against pycolmap.
#include <gmock/gmock.h>

#include "piazzi/evaluation/manifolds.h"
#include "piazzi/problems/bundle_adjustment/colmap_cameras.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "piazzi/solver/solve.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/links.h"
#include "problems/bundle_adjustment/colmap/residuals.h"
#include "tests/support/environment.h"
#include "tests/support/scratch_folder.h"

namespace piazzi::internal::colmap {
namespace {

using ::testing::HasSubstr;
using testing::ScratchFolder;
using Block = std::vector<double>;

const Block kPose = {0.3, -0.2, -4, 0.1, -0.2, 0.05, 0.97},
            kMount = {0.2, 0.1, 0, 0, 0.28, 0, 0.96};
const Block kPoint = {0.9, -0.7, 0.4};

Block LensOf(const LensLayout& layout) {
  Block lens;
  for (const Term term : layout.terms) {
    lens.push_back(term < kK1 || term > kB ? 100.0 + term : (term >= kA ? 8.0 : 0.2) / term);
  }
  return lens;
}

// Compares Jacobians by the tangent vectors with central differences. Blocks of 7 are poses.
template <typename Evaluate>
void ExpectDerivatives(const std::vector<Block>& blocks, const std::vector<Block>& jacobians,
                       int rows, const Evaluate& evaluate) {
  constexpr double kStep = 1e-6;
  for (size_t block = 0; block < blocks.size(); ++block) {
    const size_t width = jacobians[block].size() / rows;
    for (size_t column = 0; column < width; ++column) {
      double residuals[2][3];
      for (const int side : {0, 1}) {
        std::vector<Block> moved = blocks;
        Block step(width);
        step[column] = side == 0 ? kStep : -kStep;
        moved[block][column] += step[column];
        if (width == 6) SE3Manifold().Plus(blocks[block].data(), step.data(), moved[block].data());
        evaluate(moved, residuals[side]);
      }
      for (int row = 0; row < rows; ++row) {
        EXPECT_NEAR(jacobians[block][row * width + column],
                    (residuals[0][row] - residuals[1][row]) / (2 * kStep), 1e-6)
            << "block " << block << ", column " << column;
      }
    }
  }
}

TEST(ColmapResidualTest, JacobiansOfEveryCameraModel) {
  constexpr int kPanorama = static_cast<int>(ColmapCamera::kEquirectangular);  // Its size is fixed.
  for (int id = 0; FindCameraModel(id) != nullptr; ++id) {
    const CameraModel& model = *FindCameraModel(id);
    SCOPED_TRACE(model.name);
    AnyCamera camera{{model.layout}};
    camera.layout.fixed = FixedTerms(true, true, true);
    const Block lens = LensOf(model.layout), pixel = {3, 4};
    std::vector<Block> by = {Block(12), Block(12), Block(32), Block(6)};
    double residual[2];
    camera.Linearize(pixel.data(), kPose.data(), kMount.data(), lens.data(), kPoint.data(),
                     residual, by[0].data(), by[1].data(), by[2].data(), by[3].data());
    ExpectDerivatives({kPose, kMount, lens, kPoint}, by, 2, [&](const auto& x, double* result) {
      camera(pixel.data(), x[0].data(), x[1].data(), (id == kPanorama ? lens : x[2]).data(),
             x[3].data(), result);
    });

    // A point is on the ray of its own pixel.
    const double seen[] = {pixel[0] + residual[0], pixel[1] + residual[1]};
    decltype(camera)::Guess{camera}(seen, kPose.data(), kMount.data(), lens.data(), kPoint.data(),
                                    residual);
    EXPECT_LT(std::hypot(residual[0], residual[1]), 1e-4);
  }
}

TEST(ColmapResidualTest, AFisheyeIsSmoothFromItsAxisToBehindIt) {
  const WideCamera camera{{FindCameraModel("SIMPLE_FISHEYE")->layout}};
  const Block pose = {0, 0, 0, 0, 0, 0, 1}, pixel = {0, 0};
  Block lens(WideCamera::kWidth);
  lens[0] = 100;
  for (const double angle : {0.0, 5e-5, 2e-4, 0.02, kPi / 2, 2.0, 3.0}) {
    const Block point = {3 * std::sin(angle), 4 * std::sin(angle), 5 * std::cos(angle)};
    std::vector<Block> by = {Block(12), Block(24), Block(6)};
    double residual[2];
    camera.Linearize(pixel.data(), pose.data(), lens.data(), point.data(), residual, by[0].data(),
                     by[1].data(), by[2].data());
    EXPECT_NEAR(residual[1], 80 * angle, 1e-10);
    ExpectDerivatives({pose, lens, point}, by, 2, [&](const auto& x, double* result) {
      camera(pixel.data(), x[0].data(), x[1].data(), x[2].data(), result);
    });
  }
}

TEST(ColmapResidualTest, JacobiansOfAPositionPrior) {
  const double prior[] = {1, 2, 3, 4, 0, 0, 1, 2, 0, -1, 0.5, 3};
  std::vector<Block> by = {Block(18), Block(18)};
  double residual[3];
  CentreError().Linearize(prior, kPose.data(), kMount.data(), residual, by[0].data(), by[1].data());
  ExpectDerivatives({kPose, kMount}, by, 3, [&](const auto& x, double* result) {
    CentreError()(prior, x[0].data(), x[1].data(), result);
  });
}

TEST(ColmapResidualTest, APublicResidualCalibratesACamera) {
  using Camera = ColmapReprojection<ColmapCamera::kEucm>;
  Block pose = {0, 0, 0, 0, 0, 0, 1}, lens = {380, 420, 320, 240, 0.5, 1}, points, pixels;
  std::vector<int32_t> first, each;
  for (int32_t i = 0; i < 40; ++i) {
    const double x = 2 * std::sin(i), y = std::cos(3 * i), z = 1 + std::sin(7 * i) / 2;
    const double depth = 0.6 * std::sqrt(1.1 * (x * x + y * y) + z * z) + 0.4 * z;
    points.insert(points.end(), {x, y, z});
    pixels.insert(pixels.end(), {400 * x / depth + 320, 410 * y / depth + 240});
    first.push_back(0);
    each.push_back(i);
  }
  Problem problem;
  const auto poses = problem.AddVariables(pose, SE3Manifold());
  const auto lenses = problem.AddVariables<Camera::kParameters>(lens);
  const auto places = problem.AddVariables<3>(points);
  problem.AddResiduals(Camera(), pixels, poses.At(first), lenses.At(first), places.At(each));
  ASSERT_TRUE(problem.SetConstant(places).ok());
  ASSERT_OK(piazzi::Solve(problem));
  EXPECT_THAT(
      lens, ::testing::Pointwise(::testing::DoubleNear(1e-4), Block{400, 410, 320, 240, 0.6, 1.1}));
}

TEST(ColmapFileTest, ReadsRealModels) {
  for (const auto& [name, rms] : {std::pair("crane_mast", 1.3911), {"vesta", 0}}) {
    const std::string path = testing::DataPath(std::string("colmap/") + name);
    PIAZZI_SKIP_WITHOUT_FILE(path);
    const Result<ColmapModel> model = ReadColmap(path);
    ASSERT_OK(model);
    EXPECT_NEAR(Inspect(*model)->rms_error, rms, 1e-4);
  }
}

using ColmapSolveTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(ColmapSolveTest);

TEST_P(ColmapSolveTest, EveryFunctorReachesPycolmapsCost) {
  const std::string path = testing::DataPath("colmap/crane_mast");
  PIAZZI_SKIP_WITHOUT_FILE(path);
  ColmapModel start = *ReadColmap(path);
  for (ColmapModel::Point& point : start.points) point.position[point.id % 3] += 0.05;
  Options options;
  options.device = device();
  options.evaluate = device() == Device::kGpu ? Evaluation::kDevice : Evaluation::kAuto;
  // Each of these models includes the one before it.
  const std::vector<double>& given = start.cameras[0].parameters;
  for (const char* name : {"SIMPLE_RADIAL", "OPENCV", "FULL_OPENCV"}) {
    ColmapModel model = start;
    ColmapModel::Camera& camera = model.cameras[0];
    if (camera.model != name) camera.parameters.insert(camera.parameters.begin(), given[0]);
    camera.model = name;
    camera.parameters.resize(FindCameraModel(name)->parameter_count());
    const Result<Summary> summary = Solve(model, options, testing::SharedContext());
    ASSERT_OK(summary);
    EXPECT_LT(summary->final_cost, 1.0001 * 5837.89) << name;
  }

  // The rarer projections, from where they are all but pinholes.
  for (const char* name : {"FOV", "DIVISION", "EUCM", "RAD_TAN_THIN_PRISM_FISHEYE"}) {
    ColmapModel model = start;
    model.cameras[0].model = name;
    model.cameras[0].parameters = {given[0], given[0], given[1],
                                   given[2], 0.1,      name[0] == 'E' ? 1.0 : 0};
    model.cameras[0].parameters.resize(FindCameraModel(name)->parameter_count());
    const Result<Summary> summary = Solve(model, options, testing::SharedContext());
    ASSERT_OK(summary);
    const SceneStatistics after = *Inspect(model);
    EXPECT_NEAR(after.rms_error, std::sqrt(2 * summary->final_cost / after.observations), 1e-6)
        << name;
    EXPECT_LT(summary->final_cost, 1.5 * 5837.89) << name;
  }

  // All images as one frame of a rig, which is free to bend.
  ColmapModel model = start;
  model.cameras.clear();
  model.rigs = {{1, {}}};
  model.frames = {{1, 1, model.images[0].camera_from_world, {}}};
  for (ColmapModel::Image& image : model.images) {
    model.cameras.push_back(start.cameras[0]);
    model.cameras.back().id = image.camera_id = image.id;
    const auto mount =
        ToSE3(image.camera_from_world) * ToSE3(model.frames[0].rig_from_world).Inverse();
    model.rigs[0].sensors.push_back({ColmapModel::SensorType::kCamera, image.id, ToPose(mount)});
    model.frames[0].measurements.push_back({ColmapModel::SensorType::kCamera, image.id, image.id});
  }
  ColmapOptions colmap;
  colmap.refine_rigs = true;
  colmap.priors = {{model.images[3].name, {4e6, 3e6, 4e6}}};
  const Result<Summary> summary = Solve(model, options, testing::SharedContext(), colmap);
  ASSERT_OK(summary);
  EXPECT_LT(summary->final_cost, 1.0001 * 5837.89);
  EXPECT_NEAR(ToSE3(model.images[3].camera_from_world).Inverse().translation[1], 3e6, 1e-6);
}

TEST_P(ColmapSolveTest, DivergingRaysAndAWrongPriorDoNoHarm) {
  // Six cameras on a circle, which look along z. The rays of every tenth point meet behind them.
  ColmapModel model;
  model.cameras = {{1, "SIMPLE_PINHOLE", 1000, 1000, {1000, 0, 0}}};
  for (uint32_t j = 0; j < 100; ++j) {
    model.points.push_back(
        {j, {4 * std::sin(j), 4 * std::cos(3 * j), 12 + 3 * std::sin(7 * j)}, {}, -1, {}});
  }
  ColmapOptions colmap;
  colmap.loss = {LossKind::kCauchy, 1};
  colmap.refine_focal_length = false;
  for (uint32_t i = 0; i < 6; ++i) {
    const double x = std::cos(i), y = std::sin(i);
    model.images.push_back({i, 1, {{1, 0, 0, 0}, {-x, -y, 0}}, std::to_string(i), {}});
    colmap.priors.push_back({std::to_string(i), {x, i == 4 ? 50 : y, 0}, 0.01});
    for (ColmapModel::Point& point : model.points) {
      const auto& [px, py, pz] = point.position;
      const double parallax = point.id % 10 == 0 ? -0.1 : 1;
      point.track.push_back({i, static_cast<uint32_t>(point.id)});
      model.images[i].keypoints.push_back(
          {1000 * (px - parallax * x) / pz, 1000 * (py - parallax * y) / pz, point.id});
    }
  }
  Options options = ColmapSolverDefaults();
  options.device = device();
  options.evaluate = device() == Device::kGpu ? Evaluation::kDevice : Evaluation::kAuto;
  options.polish = Polish::kAlways;
  colmap.control_points.push_back({"mast", model.points[1].position});
  colmap.control_points[0].point_id = 1;
  ColmapFindings findings;
  ASSERT_OK(Solve(model, options, testing::SharedContext(), colmap, &findings));
  EXPECT_EQ(Inspect(model)->observations_behind, 0);
  EXPECT_THAT(findings.rejected_priors, ::testing::ElementsAre("4"));
  EXPECT_NEAR(ToSE3(model.images[4].camera_from_world).Inverse().translation[1], std::sin(4), 0.02);
}

class ColmapTextTest : public ::testing::Test {
 protected:
  ColmapTextTest() { Reset(); }
  void Reset() const {
    folder.Write("cameras.txt", "7 SIMPLE_PINHOLE 9 9 1 0 0\n");
    folder.Write("images.txt",
                 "1 1 0 0 0 0 0 0 7 no keypoints 3\n\n"
                 "4000000000 1 0 0 0 0 0 0 7 a#1.jpg\n\n\n0 0 -1 3 4 50000000000\n");
    folder.Write("points3D.txt", "50000000000 0 0 1 1 2 3 -1 4000000000 1\n");
  }
  ScratchFolder folder;
};

TEST_F(ColmapTextTest, KeepsOddNamesAndLargeIdsThroughBothFormats) {
  ColmapModel model = *ReadColmap(folder.Path());
  for (const ColmapFormat format : {ColmapFormat::kText, ColmapFormat::kBinary}) {
    model.format = format;
    ASSERT_TRUE(WriteColmap(model, folder.Path("new/model")).ok());
    model = *ReadColmap(folder.Path("new/model"));
    EXPECT_EQ(model.images[0].name, "no keypoints 3");
    EXPECT_EQ(model.images[1].name, "a#1.jpg");
    EXPECT_EQ(Inspect(model)->rms_error, 5);
  }
  model.format = ColmapFormat::kText;
  EXPECT_THAT(WriteColmap(model, folder.Path("new/model")).message(),
              HasSubstr("cameras.bin is of another model"));
}

TEST_F(ColmapTextTest, ErrorsNameTheFileAndTheRecord) {
  const std::string point = "50000000000 0 0 1 1 2 3 -1 ";
  const std::tuple<const char*, std::string, const char*> cases[] = {
      {"cameras.txt", "", "cameras.txt:1: the file is empty"},
      {"cameras.txt", "7 MAGIC 9 9", "cameras.txt:1: unknown camera model \"MAGIC\""},
      {"cameras.txt", "7 PINHOLE 9 9 1 0 0", "ends before one of the 4 parameters of PINHOLE"},
      {"cameras.txt", "8 FISHEYE 9 9 1 1 0 0", "images.txt: image 1: it refers to camera 7, which"},
      {"images.txt", "1 0 0 0 0 0 0 0 7 a\n", "images.txt: image 1: a pose has a zero quaternion"},
      {"images.txt", "1 1 0 0 0 0 0 0 7 a\n1 2", "images.txt:2: the line ends before"},
      {"images.txt", "", "points3D.txt: point 50000000000: it refers to image 4000000000"},
      {"points3D.txt", "", "images.txt: image 4000000000: it refers to point 50000000000"},
      {"points3D.txt", point, "keypoint 1 is not in the track of its point"},
      {"points3D.txt", point + "\n" + point, "its id is used twice"},
      {"points3D.txt", point + "4000000000 2", "keypoint 2 of image 4000000000, which has 2"},
      {"points3D.txt", point + "4000000000 0", "whose point is -1"},
      {"points3D.txt", point + "4000000000 1 4000000000 1", "4000000000 twice"},
      {"rigs.txt", "1 1 CAMERA 7", "frames.txt: cannot read"},
      {"frames.txt", "1 1 1 0 0 0 0 0 0 1 CAMERA 8 1", "frame 1: camera 8 must be on rig 1"},
      {"frames.txt", "1 1 1 0 0 0 0 0 0 1 CAMERA 7 1", "image 4000000000: it is in no frame"}};
  for (const auto& [file, text, error] : cases) {
    Reset();
    folder.Write(file, text);
    EXPECT_THAT(ReadColmap(folder.Path()).status().message(), HasSubstr(error));
  }
}

TEST_F(ColmapTextTest, EveryTruncationOfABinaryFileIsAnError) {
  ColmapModel model = *ReadColmap(folder.Path());
  model.format = ColmapFormat::kBinary;
  ASSERT_TRUE(WriteColmap(model, folder.Path()).ok());
  for (const char* file : {"cameras.bin", "images.bin", "points3D.bin"}) {
    const std::string bytes = folder.Read(file);
    for (size_t size = 0; size <= bytes.size(); ++size) {
      folder.Write(file, bytes.substr(0, size));
      const Status status = ReadColmap(folder.Path()).status();
      EXPECT_THAT(status.message(), HasSubstr(size < bytes.size() ? file : ""));
      EXPECT_EQ(status.ok(), size == bytes.size());
    }
  }
}

}  // namespace
}  // namespace piazzi::internal::colmap
