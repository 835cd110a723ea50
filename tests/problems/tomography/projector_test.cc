#include "problems/tomography/operators/projector.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>

#include "tests/problems/tomography/scenes.h"

namespace piazzi::tomography {
namespace {

using ::testing::HasSubstr;
using ProjectorTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(ProjectorTest);

Geometry WithVoxels(Geometry geometry, const Point& scale) {
  for (int k = 0; k < 3; ++k) {
    geometry.grid.voxel[k] *= scale[k];
    geometry.grid.size[k] = static_cast<int>(std::ceil(geometry.grid.size[k] / scale[k]));
  }
  return geometry;
}

// Between them these reach every kernel, tap count and load width. Eight views include 0, 45 and 90
// degrees.
std::map<std::string, Geometry> AwkwardGeometries() {
  std::map<std::string, Geometry> all;
  const Orbit cone = MakeOrbit(Beam::kCone, 37, 29, 8);
  all["cone"] = *MakeGeometry(cone);
  all["tall cone"] = *MakeGeometry(MakeOrbit(Beam::kCone, 21, 300, 7));
  all["tall cone, fine"] =
      WithVoxels(*MakeGeometry(MakeOrbit(Beam::kCone, 13, 135, 5)), {1, 1, 0.45});
  all["flat cone"] = *MakeGeometry(MakeOrbit(Beam::kCone, 37, 3, 8));
  all["parallel"] = *MakeGeometry(MakeOrbit(Beam::kParallel, 33, 19, 8));
  all["parallel slices"] = *MakeGeometry(MakeOrbit(Beam::kParallel, 67, 2, 16));
  all["fan"] = *MakeGeometry(MakeOrbit(Beam::kFan, 75, 1, 24));
  all["stack of fans"] = *MakeGeometry(MakeOrbit(Beam::kFan, 31, 18, 8));
  for (const double scale : {0.25, 0.6, 1.7, 2.5, 4.0}) {
    all["cone, voxel " + std::to_string(scale)] =
        WithVoxels(*MakeGeometry(MakeOrbit(Beam::kCone, 17, 50, 5)), {scale, scale, scale});
    all["fan, voxel " + std::to_string(scale)] = WithVoxels(all["fan"], {scale, scale, 1});
  }
  all["flat voxels"] = WithVoxels(all["cone"], {0.7, 2.1, 1.3});
  Orbit changed = cone;
  changed.rise_per_turn = 25;
  changed.centre_column = 9.3;
  all["offset helix"] = *MakeGeometry(changed);
  changed = cone;
  changed.tilt = 0.1;
  changed.slant = -0.15;
  changed.yaw = 0.2;
  all["tilted"] = *MakeGeometry(changed);
  all["rows downwards"] = all["cone"];
  for (View& view : all["rows downwards"].views) view.row_step = -1 * view.row_step;
  all["on its side"] = all["cone"];
  for (View& view : all["on its side"].views) {
    for (Point* point : {&view.source, &view.centre, &view.column_step, &view.row_step}) {
      *point = Turn(1, kPi / 2, *point);
    }
    std::swap(view.column_step, view.row_step);
  }
  all["laminography"] = *MakeGeometry(MakeOrbit(Beam::kParallel, 30, 24, 8));
  for (View& view : all["laminography"].views) {
    view.source = view.source + Point{0, 0, 0.5};
    view.row_step = Unit(Cross(view.source, view.column_step));
  }
  all["GE"] = Coarsened(GeTomosynthesis(), 31);
  all["Hologic"] = Coarsened(HologicTomosynthesis(), 40);
  return all;
}

// The gap between <Ax, y> and <x, A'y>, over the size that such products have.
double Mismatch(const Geometry& geometry, Device device) {
  const std::vector<float> x = RandomValues(geometry.grid.count(), 1);
  const std::vector<float> y = RandomValues(geometry.pixel_count(), 2);
  const std::vector<float> ax = Forward(geometry, x, device);
  return std::abs(Inner(ax, y) - Inner(x, Backward(geometry, y, device))) /
         std::sqrt(Inner(ax, ax) / 3);
}

TEST_P(ProjectorTest, BackProjectionIsTheTranspose) {
  for (const auto& [name, geometry] : AwkwardGeometries()) {
    EXPECT_LT(Mismatch(geometry, device()), 2e-6) << name;
  }
}

TEST_P(ProjectorTest, TransposeHoldsOnLongDetectors) {
  EXPECT_LT(Mismatch(*MakeGeometry(MakeOrbit(Beam::kFan, 2049, 1, 3)), device()), 5e-6);
  Orbit tall = MakeOrbit(Beam::kCone, 9, 4099, 3);
  tall.source_to_axis *= 50;
  tall.source_to_detector *= 50;
  EXPECT_LT(Mismatch(*MakeGeometry(tall), device()), 5e-6);
}

TEST(Projector, GpuAgreesWithCpu) {
  PIAZZI_SKIP_WITHOUT_GPU();
  for (const auto& [name, geometry] : AwkwardGeometries()) {
    const std::vector<float> x = RandomValues(geometry.grid.count(), 3);
    EXPECT_LT(RelativeError(Forward(geometry, x, Device::kGpu), Forward(geometry, x, Device::kCpu)),
              2e-5)
        << name;
  }
}

// This also runs, on the host, the gathers that the GPU uses for thin volumes and tilted detectors.
TEST(Projector, VectorKernelsAgreeWithPlainGathers) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  Backend& host = SharedContext().host();
  for (const char* name : {"cone", "flat cone", "fan", "stack of fans", "flat voxels"}) {
    const Geometry geometry = AwkwardGeometries()[name];
    const ProjectorPlan plan(geometry);
    const auto [nx, ny, nz] = geometry.grid.size;
    const int view = 0;
    ASSERT_EQ(plan.slab_axis[view], 1);
    SlabPass pass = plan.pass;
    pass.end_slab = ny;
    pass.end_cell = nx;
    pass.cell_stride = nz;
    pass.slab_stride = int64_t{nx} * nz;
    pass.weights = BackWeights::kFiltered;
    const auto x = RandomValues(geometry.grid.count(), 4),
               y = RandomValues(geometry.pixels_per_view(), 5);
    std::vector<ColumnRays> rays;
    std::vector<float> ax, aty;
    for (int n = 0; n < pass.columns; ++n) {
      rays.push_back(RaysOf(pass, plan.views[view], n));
      for (int m = 0; m < pass.rows; ++m) ax.push_back(ProjectPixel(pass, rays[n], m, x.data()));
    }
    for (int i = 0; i < geometry.grid.count(); ++i) {
      aty.push_back(BackProjectVoxel(pass, plan.views[view], rays.data(), i / nz / nx, i / nz % nx,
                                     i % nz, y.data()));
    }
    Array<float> volume(host, x), image(host, y);
    Projector projector(host, geometry, 0);
    projector.Forward({&view, 1}, {0, ny}, volume.data(), image.data(), false);
    EXPECT_LT(RelativeError(image.ToVector(), ax), 1e-5) << name;
    image.Upload(y.data());
    projector.Back({&view, 1}, {0, ny}, pass.weights, image.data(), volume.data(), false);
    EXPECT_LT(RelativeError(volume.ToVector(), aty), 1e-5) << name;
  }

  const ProjectorPlan tilted(AwkwardGeometries()["tilted"]);
  const WarpShape& shape = tilted.warp_shape;
  const std::vector<float> image = RandomValues(shape.pixels(), 6);
  std::vector<float> scattered(shape.aligned_pixels()), gathered(shape.aligned_pixels());
  host.kernels<ProjectorKernels>().Unwarp(shape, tilted.warps.data(), 1, image.data(),
                                          scattered.data());
  for (int i = 0; i < shape.aligned_pixels(); ++i) {
    gathered[i] = UnwarpPixel(shape, tilted.warps[0], i / shape.aligned_rows,
                              i % shape.aligned_rows, image.data());
  }
  EXPECT_LT(RelativeError(gathered, scattered), 1e-5);
}

double AnalyticError(const Geometry& geometry, Device device) {
  const Point half = CornerOf(geometry.grid, 7) - geometry.grid.centre;
  const double height = geometry.grid.size[2] == 1 ? 1e6 * half[2] : half[2];
  const Phantom phantom = {
      {1, geometry.grid.centre + 0.08 * half, {0.7 * half[0], 0.6 * half[1], 0.75 * height}, 0.2},
      {1, geometry.grid.centre - 0.2 * half, {0.3 * half[0], 0.35 * half[1], 0.4 * height}}};
  return RelativeError(
      Forward(geometry, *SamplePhantom(phantom, geometry.grid, 3, SharedContext()), device),
      ScanOf(phantom, geometry, 3).projections);
}

TEST_P(ProjectorTest, EllipsoidsProjectWithinOnePercent) {
  Orbit orbit = MakeOrbit(Beam::kCone, 97, 81, 8);
  EXPECT_LT(AnalyticError(*MakeGeometry(orbit), device()), 0.01);
  orbit.tilt = 0.05;
  orbit.slant = orbit.yaw = 0.1;
  orbit.centre_column = 44.5;
  orbit.rise_per_turn = 10;
  EXPECT_LT(AnalyticError(*MakeGeometry(orbit), device()), 0.01);
  EXPECT_LT(AnalyticError(*MakeGeometry(MakeOrbit(Beam::kParallel, 97, 64, 8)), device()), 0.01);
  for (const double scale : {0.25, 0.5, 1.0, 2.0, 4.0}) {
    const Geometry fan = *MakeGeometry(MakeOrbit(Beam::kFan, scale > 1 ? 601 : 151, 1, 16));
    EXPECT_LT(AnalyticError(WithVoxels(fan, {scale, scale, 1}), device()), 0.01) << scale;
  }
}

// At this size the error is that of the coarse voxels. A wrong sign or axis gives far more.
TEST_P(ProjectorTest, EveryGeometryProjectsAnalyticShapes) {
  auto all = AwkwardGeometries();
  for (const char* name : {"rows downwards", "on its side", "laminography", "tilted",
                           "offset helix", "stack of fans", "GE", "Hologic", "flat voxels"}) {
    EXPECT_LT(AnalyticError(all[name], device()), 0.05) << name;
  }
}

TEST_P(ProjectorTest, UniformVolumeGivesExactLengthsWithoutStripes) {
  Orbit orbit = MakeOrbit(Beam::kParallel, 15, 1, 1);
  for (const double degrees : {0.0, 1e-6, 30.0, 45.0 - 1e-6, 45.0, 45.0 + 1e-6, 90.0, 180.0}) {
    orbit.angles = {degrees * kDegree};
    Geometry geometry = *MakeGeometry(orbit);
    geometry.grid.size = {64, 64, 1};
    const double cosine = std::abs(std::cos(orbit.angles[0])), sine = std::sin(orbit.angles[0]);
    const std::vector<float> lengths = Forward(geometry, std::vector<float>(4096, 1), device());
    for (int n = 0; n < 15; ++n) {
      const bool diagonal = std::abs(degrees - 45) < 1;
      const double expected = 64 / std::max(cosine, sine) - (diagonal ? 2 * std::abs(n - 7) : 0);
      EXPECT_NEAR(lengths[n], expected, diagonal ? (n == 7 ? 0.6 : 0.15) : 1e-4)
          << degrees << " " << n;
    }
  }
}

TEST_P(ProjectorTest, UnitOfLengthDoesNotMatter) {
  const Geometry geometry = AwkwardGeometries()["tilted"];
  const std::vector<float> x = RandomValues(geometry.grid.count(), 7);
  for (const double unit : {1e-6, 1e3}) {
    std::vector<float> projections = Forward(Scaled(geometry, unit), x, device());
    for (float& value : projections) value /= static_cast<float>(unit);
    EXPECT_LT(RelativeError(projections, Forward(geometry, x, device())), 1e-5) << unit;
  }
}

TEST_P(ProjectorTest, EachFieldActsInBothDirections) {
  const Geometry base = AwkwardGeometries()["cone"];
  const std::vector<float> x = RandomValues(base.grid.count(), 8),
                           y = RandomValues(base.pixel_count(), 9);
  for (int field = 0; field < 18; ++field) {
    Geometry geometry = base;
    View& view = geometry.views[1];
    Point* points[] = {&view.source,   &view.centre,         &view.column_step,
                       &view.row_step, &geometry.grid.voxel, &geometry.grid.centre};
    (*points[field / 3])[field % 3] += field < 6 ? 0.5 : 0.05;
    EXPECT_GT(RelativeError(Forward(geometry, x, device()), Forward(base, x, device())), 0.01)
        << field;
    EXPECT_GT(RelativeError(Backward(geometry, y, device()), Backward(base, y, device())), 0.01)
        << field;
  }
}

TEST_P(ProjectorTest, TakesSubsetsAndRefusesBadViews) {
  const Geometry geometry = AwkwardGeometries()["tilted"];
  const int64_t pixels = geometry.pixels_per_view();
  std::vector<float> x = RandomValues(geometry.grid.count(), 10), some(3 * pixels);
  const std::vector<float> all = Forward(geometry, x, device());
  int views[] = {6, 0, 3};
  ASSERT_TRUE(Project(geometry, x, some, {views, device()}, SharedContext()).ok());
  std::vector<float> others_zero(all.size());
  for (int k = 0; k < 3; ++k) {
    EXPECT_TRUE(std::equal(&some[k * pixels], &some[k * pixels] + pixels, &all[views[k] * pixels]));
    std::copy_n(&some[k * pixels], pixels, &others_zero[views[k] * pixels]);
  }
  ASSERT_TRUE(BackProject(geometry, some, x, {views, device()}, SharedContext()).ok());
  EXPECT_LT(RelativeError(x, Backward(geometry, others_zero, device())), 1e-6);

  for (const int bad : {8, -1}) {
    views[1] = bad;
    EXPECT_THAT(Project(geometry, x, some, {views}).message(),
                HasSubstr("no view " + std::to_string(bad)));
    EXPECT_FALSE(BackProject(geometry, some, x, {views}).ok());
  }
  EXPECT_THAT(Project(geometry, x, some).message(), HasSubstr("8584 are needed"));
}

TEST_P(ProjectorTest, TakesSixteenThousandViews) {
  const Geometry geometry = *MakeGeometry(MakeOrbit(Beam::kCone, 6, 13, 16385));
  EXPECT_LT(Mismatch(geometry, device()), 1e-5);
}

TEST_P(ProjectorTest, SplittingToFitMemoryChangesNothing) {
  ContextOptions small;
  small.memory_limit = 100'000;
  const Context context(small);
  auto all = AwkwardGeometries();
  for (const char* name : {"cone", "tilted", "fan, voxel 0.250000", "Hologic"}) {
    const Geometry& geometry = all.at(name);
    const auto x = RandomValues(geometry.grid.count(), 11),
               y = RandomValues(geometry.pixel_count(), 12);
    EXPECT_LT(
        RelativeError(Forward(geometry, x, device(), context), Forward(geometry, x, device())),
        1e-6)
        << name;
    EXPECT_LT(
        RelativeError(Backward(geometry, y, device(), context), Backward(geometry, y, device())),
        1e-6)
        << name;
  }
}

TEST(Projector, RepeatsAtAnyThreadCount) {
  ContextOptions one, five;
  one.threads = 1;
  five.threads = 5;
  for (const auto& [name, geometry] : AwkwardGeometries()) {
    const std::vector<float> y = RandomValues(geometry.pixel_count(), 13);
    const std::vector<float> x = Backward(geometry, y, Device::kCpu, Context(one));
    EXPECT_EQ(x, Backward(geometry, y, Device::kCpu, Context(five))) << name;
    EXPECT_EQ(Forward(geometry, x, Device::kCpu, Context(one)),
              Forward(geometry, x, Device::kCpu, Context(five)))
        << name;
  }
}

// The volume is address space, and only the pages along a few rays are ever touched.
TEST(Projector, ReachesTheLastOfEightBillionVoxels) {
  constexpr int kSide = 2049;
  Orbit orbit = MakeOrbit(Beam::kParallel, 1, 1, 2, 180);
  Geometry geometry = *MakeGeometry(orbit);
  geometry.grid = {{kSide, kSide, kSide}, {1, 1, 1}, {-1024, -1024, -1024}};
  const int64_t bytes = 4 * geometry.grid.count() + internal::Backend::kSlack;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) GTEST_SKIP() << "no room for 32 GiB of addresses";
  auto* volume = static_cast<float*>(memory);
  volume[geometry.grid.count() - 1] = 7;
  const std::vector<int> views = {0, 1};
  std::vector<float> projections(2);
  internal::Projector(SharedContext().host(), geometry, 0)
      .Forward(views, {0, kSide}, volume, projections.data(), false);
  munmap(memory, bytes);
  EXPECT_THAT(projections, ::testing::Each(::testing::FloatNear(7, 0.01F)));
}

TEST(Projector, GpuReachesTheLastOfEightBillionVoxelsBothWays) {
  PIAZZI_SKIP_WITHOUT_GPU();
  if (std::getenv("PIAZZI_HUGE_TESTS") == nullptr) {
    GTEST_SKIP() << "it takes 35 GB of the GPU's memory; set PIAZZI_HUGE_TESTS=1";
  }
  constexpr int kSide = 2049;
  Geometry geometry = *MakeGeometry(MakeOrbit(Beam::kParallel, 1, 1, 2, 180));
  geometry.grid = {{kSide, kSide, kSide}, {1, 1, 1}, {-1024, -1024, -1024}};
  Context context;
  ASSERT_TRUE(context.OpenGpu().ok());
  internal::Backend& gpu = context.gpu();
  internal::Array<float> volume(gpu, geometry.grid.count()), projections(gpu, 2);
  float* last = volume.data() + volume.size() - 1;
  float value = 7;
  volume.Zero();
  gpu.Upload(last, &value, sizeof(value));
  const std::vector<int> views = {0, 1};
  internal::Projector projector(gpu, geometry, 0);
  projector.Forward(views, {0, kSide}, volume.data(), projections.data(), false);
  EXPECT_THAT(projections.ToVector(), ::testing::Each(::testing::FloatNear(7, 0.01F)));
  projector.Back(views, {0, kSide}, internal::BackWeights::kTranspose, projections.data(),
                 volume.data(), false);
  gpu.Download(&value, last, sizeof(value));
  EXPECT_NEAR(value, 14, 0.04);
}

TEST(Projector, ExplainsWhatItCannotProject) {
  const auto message = [](const Geometry& geometry) {
    std::vector<float> x(geometry.grid.count()), y(geometry.pixel_count());
    return Project(geometry, x, y).message();
  };
  Geometry geometry = AwkwardGeometries()["cone"];
  geometry.grid.voxel = {20, 20, 20};
  EXPECT_THAT(message(geometry), HasSubstr("reaches back to its source"));
  geometry.grid.voxel = {1e-3, 1e-3, 1e-3};
  EXPECT_THAT(message(geometry), HasSubstr("check the units"));
  geometry.views[2].row_step = geometry.views[2].column_step;
  EXPECT_THAT(message(geometry), HasSubstr("view 2"));
  geometry.views[1].source[0] = NAN;
  EXPECT_THAT(message(geometry), HasSubstr("view 1 has a coordinate that is not finite"));
}

void ExpectView(const View& view, const View& expected) {
  EXPECT_LT(Norm(view.source - expected.source), 1e-9);
  EXPECT_LT(Norm(view.centre - expected.centre), 1e-9);
  EXPECT_LT(Norm(view.column_step - expected.column_step), 1e-9);
  EXPECT_LT(Norm(view.row_step - expected.row_step), 1e-9);
}

TEST(Geometry, TigreAndAstraDescribeTheSameOrbit) {
  const double angle = 0.7, sine = std::sin(angle), cosine = std::cos(angle);
  Orbit orbit{Beam::kCone, {angle}, 512, 400, 0.8, 0.5, 1000, 1536, {}, {}};
  const std::vector<double> row = {1000 * sine,
                                   -1000 * cosine,
                                   0,
                                   -536 * sine,
                                   536 * cosine,
                                   0,
                                   0.8 * cosine,
                                   0.8 * sine,
                                   0,
                                   0,
                                   0,
                                   0.5};
  const Geometry plain = *MakeGeometry(orbit);
  ExpectView(FromAstra(Beam::kCone, row, 512, 400, plain.grid)->views[0], plain.views[0]);

  TigreGeometry tigre;
  tigre.n_detector = {512, 400};
  tigre.d_detector = {0.8, 0.5};
  tigre.angles = {{angle - kPi / 2, 0, 0}};
  tigre.off_detector = {8, -2};
  Orbit offset = orbit;
  offset.centre_column = 255.5 - 10;
  offset.centre_row = 199.5 + 4;
  ExpectView(MakeGeometry(tigre)->views[0], MakeGeometry(offset)->views[0]);

  tigre.off_detector = {};
  tigre.rot_detector = {0.02, 0, 0};
  tigre.cor = 3;
  orbit.tilt = 0.02;
  View moved = MakeGeometry(orbit)->views[0];
  moved.source = moved.source + 3 * Point{cosine, sine, 0};
  moved.centre = moved.centre + 3 * Point{cosine, sine, 0};
  ExpectView(MakeGeometry(tigre)->views[0], moved);
}

TEST(Geometry, TomosynthesisPresetsSwingAboutTheirPivots) {
  const double tube = 12.5 * kDegree;
  const Geometry ge = *MakeGeometry(GeTomosynthesis());
  ExpectView(ge.views.back(), {{0, -620 * std::sin(tube), 40 + 620 * std::cos(tube)},
                               {-119.7, 0, 0},
                               {0.1, 0, 0},
                               {0, 0.1, 0}});
  EXPECT_LT(Norm(CornerOf(ge.grid, 0) - Point{-105.8, -98.9, 22}), 1e-9);
  const View last = MakeGeometry(HologicTomosynthesis())->views.back();
  EXPECT_NEAR(std::atan2(last.row_step[2], last.row_step[1]) / kDegree, 2.1, 1e-9);
}

}  // namespace
}  // namespace piazzi::tomography
