#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "tests/problems/tomography/scenes.h"

namespace piazzi::tomography {
namespace {

using ::testing::HasSubstr;

constexpr Method kAllMethods[] = {Method::kLeastSquares, Method::kFbp,  Method::kCgls,
                                  Method::kSirt,         Method::kSart, Method::kMlem,
                                  Method::kSartTv};

class ReconstructTest : public testing::OnEachDevice {
 protected:
  static Reconstruction Run(const Scan& scan, ReconstructOptions options,
                            const Context& context = SharedContext()) {
    options.device = device();
    return *Reconstruct(scan, options, context);
  }
  static Reconstruction Run(const Scan& scan, Method method, std::optional<int> iterations = {},
                            const Context& context = SharedContext()) {
    ReconstructOptions options;
    options.method = method;
    options.max_iterations = iterations;
    return Run(scan, options, context);
  }
};
PIAZZI_ON_EACH_DEVICE(ReconstructTest);

Phantom Head(const Grid& grid) { return HeadPhantom(grid, 6 / (grid.size[0] * grid.voxel[0])); }
Scan HeadScan(const Orbit& orbit) {
  const Geometry geometry = *MakeGeometry(orbit);
  return ScanOf(Head(geometry.grid), geometry);
}
double HeadError(const Reconstruction& result) {
  const Grid& grid = result.geometry.grid;
  return RelativeError(result.volume, *SamplePhantom(Head(grid), grid, 3, SharedContext()));
}

TEST_P(ReconstructTest, EveryMethodRecoversTheHead) {
  for (const Scan& scan : {HeadScan(MakeOrbit(Beam::kFan, 96, 1, 120)),
                           HeadScan(MakeOrbit(Beam::kCone, 40, 24, 48))}) {
    for (const Method method : kAllMethods) {
      EXPECT_LT(HeadError(Run(scan, method)), scan.geometry.rows == 1 ? 0.14 : 0.24)
          << Name(method);
    }
  }
}

// Inside a uniform body, FBP must give its value whichever rays are measured twice.
TEST_P(ReconstructTest, FbpWeighsShortScansAndOffsetDetectors) {
  std::vector<Orbit> orbits = {
      MakeOrbit(Beam::kParallel, 96, 1, 90, 180), MakeOrbit(Beam::kParallel, 96, 1, 135, 270),
      MakeOrbit(Beam::kFan, 96, 1, 180),          MakeOrbit(Beam::kFan, 96, 1, 110, 215),
      MakeOrbit(Beam::kCone, 96, 5, 110, -215),   MakeOrbit(Beam::kCone, 96, 5, 180),
      MakeOrbit(Beam::kCone, 96, 5, 180)};
  orbits[5].centre_column = 15.3;
  orbits[6].tilt = 0.01;
  for (size_t k = 0; k < orbits.size(); ++k) {
    Geometry geometry = *MakeGeometry(orbits[k]);
    geometry.grid.size = {30, 30, 1};
    const Scan scan = ScanOf({{0.02, {4, -3, 0}, {40, 33, 500}, 0.4}}, geometry);
    EXPECT_LT(RelativeError(Run(scan, Method::kFbp).volume, std::vector<float>(900, 0.02F)), 0.01)
        << k;
  }
}

TEST_P(ReconstructTest, LeastSquaresBeatsTheOthersOnFewNoisyViews) {
  Scan scan = HeadScan(MakeOrbit(Beam::kFan, 96, 1, 31));
  ASSERT_TRUE(AddPhotonNoise(scan, 5000, 1).ok());
  const double error = HeadError(Run(scan, Method::kLeastSquares));
  for (const Method method : {Method::kFbp, Method::kCgls, Method::kSirt, Method::kSart}) {
    EXPECT_LT(error, 0.8 * HeadError(Run(scan, method))) << Name(method);
  }
  EXPECT_LT(HeadError(Run(scan, Method::kSartTv)), HeadError(Run(scan, Method::kSart)));
}

// The gradient of the Tikhonov cost is A'(Ax - b) + s L x, with L the Laplacian, for some s > 0.
// Air that reads a little above 0 leaves many voxels just clear of their bound.
TEST_P(ReconstructTest, BoundsSpoilNoStepOnAShortArc) {
  Scan scan = HeadScan(MakeOrbit(Beam::kFan, 128, 1, 40, 50));
  for (float& value : scan.projections) value += 0.02F;
  for (const Penalty penalty : {Penalty::kTotalVariation, Penalty::kTikhonov}) {
    ReconstructOptions options;
    options.penalty = penalty;
    options.regularization = 0.1;
    const Reconstruction result = Run(scan, options);
    EXPECT_EQ(result.summary.termination, Termination::kConverged);
    EXPECT_GE(*std::min_element(result.volume.begin(), result.volume.end()), 0);
    for (const Iteration& iteration : result.summary.iterations) {
      EXPECT_TRUE(iteration.accepted) << iteration.index;
      // Both penalties lie below their model.
      EXPECT_TRUE(iteration.index == 0 || iteration.gain > 0.99) << iteration.gain;
    }
  }
}

TEST_P(ReconstructTest, TikhonovSolutionIsStationary) {
  constexpr int kSide = 32;
  const Scan scan = HeadScan(MakeOrbit(Beam::kFan, kSide, 1, 21));
  ReconstructOptions options;
  options.penalty = Penalty::kTikhonov;
  options.lower_bound = -HUGE_VAL;
  options.pad = false;
  options.function_tolerance = 1e-9;
  const std::vector<float> x = Run(scan, options).volume;
  std::vector<float> misfit = Forward(scan.geometry, x, device()), laplacian(x.size());
  for (size_t i = 0; i < misfit.size(); ++i) misfit[i] = scan.projections[i] - misfit[i];
  const std::vector<float> pull = Backward(scan.geometry, misfit, device());
  for (int i = 0; i < kSide * kSide; ++i) {
    for (const int next :
         {i % kSide + 1 < kSide ? i + 1 : i, i / kSide + 1 < kSide ? i + kSide : i}) {
      laplacian[i] += x[i] - x[next];
      laplacian[next] += x[next] - x[i];
    }
  }
  EXPECT_GT(Inner(pull, laplacian) / std::sqrt(Inner(pull, pull) * Inner(laplacian, laplacian)),
            0.9999);
}

TEST_P(ReconstructTest, WeightsAndRobustLossesShutOutBadPixels) {
  Scan scan = HeadScan(MakeOrbit(Beam::kFan, 64, 1, 60));
  ASSERT_TRUE(AddPhotonNoise(scan, 2e4, 2).ok());
  const double clean = HeadError(Run(scan, Method::kLeastSquares));
  for (size_t i = 0; i < scan.projections.size(); i += 53) scan.projections[i] += 2;
  ReconstructOptions robust;
  robust.loss = {LossKind::kCauchy, 3};
  EXPECT_GT(HeadError(Run(scan, Method::kLeastSquares)), 2 * clean);
  EXPECT_LT(HeadError(Run(scan, robust)), 1.3 * clean);
  for (size_t i = 0; i < scan.projections.size(); i += 53) scan.weights[i] = 0;
  const Reconstruction masked = Run(scan, Method::kLeastSquares);
  EXPECT_LT(HeadError(masked), 1.3 * clean);
  EXPECT_EQ(*std::min_element(masked.volume.begin(), masked.volume.end()), 0);
}

TEST_P(ReconstructTest, CglsResidualNeverRises) {
  Scan scan = HeadScan(MakeOrbit(Beam::kCone, 24, 16, 20));
  scan.projections = RandomValues(scan.geometry.pixel_count(), 3);
  ReconstructOptions options;
  options.method = Method::kCgls;
  options.pad = false;
  double last = Inner(scan.projections, scan.projections) / 2;
  for (int iterations = 1; iterations < 40; iterations += 4) {
    options.max_iterations = iterations;
    const Reconstruction result = Run(scan, options);
    const double cost =
        std::pow(RelativeError(Forward(scan.geometry, result.volume, device()), scan.projections),
                 2) *
        Inner(scan.projections, scan.projections) / 2;
    EXPECT_LT(cost, last);
    EXPECT_NEAR(result.summary.final_cost, cost, 1e-4 * cost);
    last = cost;
  }
}

TEST_P(ReconstructTest, UnitOfLengthDoesNotMatter) {
  const Scan scan = HeadScan(MakeOrbit(Beam::kFan, 32, 1, 30));
  for (const Method method : kAllMethods) {
    const std::vector<float> expected = Run(scan, method, 3).volume;
    for (const double unit : {1e-6, 1e3}) {
      std::vector<float> volume =
          Run({Scaled(scan.geometry, unit), scan.projections}, method, 3).volume;
      for (float& value : volume) value *= static_cast<float>(unit);
      EXPECT_LT(RelativeError(volume, expected), 5e-3) << Name(method) << " " << unit;
    }
  }
}

TEST_P(ReconstructTest, SplittingToFitMemoryChangesNothing) {
  constexpr int64_t kLimit = 60'000;
  const Context small({0, kLimit});
  const Scan scan = HeadScan(MakeOrbit(Beam::kCone, 30, 16, 12));
  for (const Method method : kAllMethods) {
    const Reconstruction split = Run(scan, method, 2, small);
    EXPECT_THAT(split.summary.plan.reason, HasSubstr("slabs"));
    EXPECT_LE(
        device() == Device::kGpu ? split.summary.peak_device_bytes : split.summary.peak_host_bytes,
        kLimit);
    EXPECT_LT(RelativeError(split.volume, Run(scan, method, 2).volume), 1e-3) << Name(method);
  }
  const Status status = Reconstruct(scan, {Method::kSart, device()}, Context({0, 1000})).status();
  EXPECT_EQ(status.code(), StatusCode::kOutOfMemory);
  EXPECT_THAT(status.message(), HasSubstr("needs at least"));
}

TEST_P(ReconstructTest, SartOnAVolumeSmallerThanTheObjectStaysBounded) {
  Geometry geometry = *MakeGeometry(MakeOrbit(Beam::kFan, 96, 1, 90));
  geometry.grid.size = {40, 40, 1};
  const Scan scan = ScanOf({{1, {}, {42, 42, 100}}}, geometry);
  ReconstructOptions options;
  options.method = Method::kSart;
  EXPECT_LT(RelativeError(Run(scan, options).volume, std::vector<float>(1600, 1)), 0.03);
  options.pad = false;  // The grid must then hold all the mass, which is 3.5 times its own.
  const std::vector<float> volume = Run(scan, options).volume;
  EXPECT_LT(*std::max_element(volume.begin(), volume.end()), 60);
}

TEST_P(ReconstructTest, TruncatedScansKeepTheirLevel) {
  Geometry geometry = *MakeGeometry(MakeOrbit(Beam::kParallel, 64, 1, 60, 180));
  geometry.grid.size = {40, 40, 1};
  const Scan scan = ScanOf({{0.02, {}, {40, 38, 100}}}, geometry);
  for (const Method method : {Method::kFbp, Method::kLeastSquares}) {
    EXPECT_LT(RelativeError(Run(scan, method).volume, std::vector<float>(1600, 0.02F)), 0.1)
        << Name(method);
  }
}

TEST_P(ReconstructTest, LeastSquaresTakesAHelix) {
  Orbit orbit = MakeOrbit(Beam::kCone, 32, 10, 90, 3 * 360);
  orbit.rise_per_turn = 8;
  const Scan scan = HeadScan(orbit);
  EXPECT_LT(HeadError(Run(scan, Method::kLeastSquares)), 0.2);
}

TEST_P(ReconstructTest, VerticalRodStaysVerticalInTomosynthesis) {
  for (const Tomosynthesis& machine : {GeTomosynthesis(), HologicTomosynthesis()}) {
    const Geometry geometry = Coarsened(machine, 24);
    const Grid& grid = geometry.grid;
    const Point foot = {-80, 55, grid.centre[2]};
    const Scan scan = ScanOf({{1, foot, {5, 5, 0.5 * grid.size[2] * grid.voxel[2]}}}, geometry);
    const std::vector<float> volume = Run(scan, Method::kSart, 40).volume;
    const int64_t plane = int64_t{grid.size[0]} * grid.size[1];
    for (int z = 2; z + 2 < grid.size[2]; ++z) {
      const float* slice = &volume[z * plane];
      const auto peak = static_cast<int>(std::max_element(slice, slice + plane) - slice);
      const int place[] = {peak % grid.size[0], peak / grid.size[0]};
      for (int k = 0; k < 2; ++k) {
        EXPECT_NEAR(CornerOf(grid, 0)[k] + (place[k] + 0.5) * grid.voxel[k], foot[k], 4) << z;
      }
    }
  }
}

TEST(Reconstruct, FindsTheCentre) {
  for (Orbit orbit :
       {MakeOrbit(Beam::kParallel, 128, 1, 120, 180), MakeOrbit(Beam::kFan, 128, 1, 120),
        MakeOrbit(Beam::kFan, 128, 1, 120, -220), MakeOrbit(Beam::kCone, 128, 7, 91)}) {
    const Geometry nominal = *MakeGeometry(orbit);
    orbit.centre_column = 58.3;
    Scan scan = ScanOf(Head(nominal.grid), *MakeGeometry(orbit));
    ASSERT_TRUE(AddPhotonNoise(scan, 1e4, 4).ok());
    scan.geometry = nominal;
    scan.centre_known = false;
    EXPECT_NEAR(MeasureAlignment(Reconstruct(scan, {Method::kFbp})->geometry).centre_column, 58.3,
                0.15);
  }
  Scan limited = HeadScan(MakeOrbit(Beam::kFan, 64, 1, 30, 60));
  limited.centre_known = false;
  EXPECT_THAT(Reconstruct(limited, {Method::kFbp})->summary.warnings,
              ::testing::Contains(HasSubstr("middle")));
}

// The RMS of what is left of `values` after a least-squares fit by the modes.
double RmsApartFrom(std::vector<std::vector<float>> modes, std::vector<float> values) {
  const auto remove = [](const std::vector<float>& mode, std::vector<float>& from) {
    const double share = Inner(mode, from) / Inner(mode, mode);
    for (size_t i = 0; i < from.size(); ++i) from[i] -= static_cast<float>(share * mode[i]);
  };
  for (size_t k = 0; k < modes.size(); ++k) {
    for (size_t later = k + 1; later < modes.size(); ++later) remove(modes[k], modes[later]);
    remove(modes[k], values);
  }
  return std::sqrt(Inner(values, values) / static_cast<double>(values.size()));
}

TEST_P(ReconstructTest, CalibratesCentreTiltAndJitter) {
  constexpr int kViews = 48;
  Orbit orbit = MakeOrbit(Beam::kCone, 64, 48, kViews);
  const Geometry nominal = *MakeGeometry(orbit);
  orbit.centre_column = 31.5 + 5;
  orbit.tilt = kDegree;
  Geometry actual = *MakeGeometry(orbit);
  std::mt19937 random(5);
  std::normal_distribution<double> jitter;
  for (View& view : actual.views) {
    view.centre = view.centre + jitter(random) * view.column_step;
    view.centre = view.centre + jitter(random) * view.row_step;
  }
  Grid object = nominal.grid;
  object.size = {50, 50, 44};
  Scan scan = ScanOf(Head(object), actual);
  ASSERT_TRUE(AddPhotonNoise(scan, 1e4, 6).ok());
  scan.geometry = nominal;
  ReconstructOptions options;
  options.calibration = {true, true, true};
  const Alignment found = MeasureAlignment(Run(scan, options).geometry),
                  truth = MeasureAlignment(actual);

  // Moving the object shifts the views by a sinusoid across, and by a constant upwards.
  std::vector<float> across, up, sine, cosine;
  for (int v = 0; v < kViews; ++v) {
    across.push_back(static_cast<float>(found.centre_column + found.shifts[v][0] -
                                        truth.centre_column - truth.shifts[v][0]));
    up.push_back(static_cast<float>(found.shifts[v][1] - truth.shifts[v][1]));
    sine.push_back(static_cast<float>(std::sin(orbit.angles[v])));
    cosine.push_back(static_cast<float>(std::cos(orbit.angles[v])));
  }
  const double error = std::hypot(RmsApartFrom({sine, cosine}, across), RmsApartFrom({}, up));
  std::printf("shifts: %.3f pixels RMS, tilt: %.3f degrees\n", error, found.tilt / kDegree);
  EXPECT_LT(error, 0.1);
  EXPECT_NEAR(found.tilt / kDegree, 1, 0.05);
}

TEST(Reconstruct, RepeatsAtAnyThreadCount) {
  const Scan scan = HeadScan(MakeOrbit(Beam::kCone, 48, 20, 16));
  for (const Method method : kAllMethods) {
    const ReconstructOptions options{method, Device::kCpu, 2};
    EXPECT_EQ(Reconstruct(scan, options, Context({1}))->volume,
              Reconstruct(scan, options, Context({3}))->volume)
        << Name(method);
  }
}

TEST_P(ReconstructTest, EmptyScansGiveEmptyVolumes) {
  Scan scan = HeadScan(MakeOrbit(Beam::kCone, 16, 12, 8));
  scan.projections.assign(scan.projections.size(), 0);
  for (const Method method : kAllMethods) {
    EXPECT_THAT(Run(scan, method).volume, ::testing::Each(0)) << Name(method);
  }
}

TEST(Reconstruct, NamesWhatIsWrong) {
  Scan scan = HeadScan(MakeOrbit(Beam::kFan, 16, 2, 8));
  ReconstructOptions options{Method::kSirt};
  options.calibration.tilt = true;
  EXPECT_THAT(Reconstruct(scan, options).status().message(), HasSubstr("need least squares"));
  scan.projections[16 * 2 * 3 + 16 + 5] = NAN;
  EXPECT_THAT(Reconstruct(scan).status().message(), HasSubstr("view 3, row 1, column 5"));
  scan.projections.pop_back();
  EXPECT_THAT(Reconstruct(scan).status().message(), HasSubstr("255 values"));
}

std::vector<float> Denoised(const std::array<int, 3>& size, std::vector<float> volume,
                            double weight, int iterations, Device device,
                            const Context& context = SharedContext()) {
  EXPECT_EQ(DenoiseTv(size, volume, weight, iterations, device, context).message(), "");
  return volume;
}

// Each side of a step moves towards the other by the weight over its length.
TEST_P(ReconstructTest, TvShrinksAStepExactly) {
  for (int axis = 0; axis < 3; ++axis) {
    const std::array<int, 3> size = {70, 12, 36};
    const int stride = axis == 0 ? 1 : axis == 1 ? size[0] : size[0] * size[1];
    std::vector<float> step(70 * 12 * 36), expected(step.size());
    for (int i = 0; i < 70 * 12 * 36; ++i) {
      step[i] = i / stride % size[axis] < 5 ? 1 : 0;
      expected[i] = step[i] == 1 ? 1 - 0.5F / 5 : 0.5F / static_cast<float>(size[axis] - 5);
    }
    EXPECT_LT(RelativeError(Denoised(size, step, 0.5, 1501, device()), expected), 3e-3) << axis;
  }
}

TEST_P(ReconstructTest, TvTakesConstantTinyAndSplitVolumes) {
  const std::vector<float> constant(125, 3);
  EXPECT_EQ(Denoised({5, 5, 5}, constant, 1, 50, device()), constant);
  const std::vector<float> tiny = RandomValues(125, 7);
  const auto mean = static_cast<float>(std::accumulate(tiny.begin(), tiny.end(), 0.0) / 125);
  EXPECT_THAT(Denoised({5, 5, 5}, tiny, 5, 500, device()),
              ::testing::Each(::testing::FloatNear(mean, 0.01F)));

  const std::array<int, 3> size = {67, 9, 150};
  const std::vector<float> noise = RandomValues(67 * 9 * 150, 8);
  const std::vector<float> whole = Denoised(size, noise, 0.2, 9, device());
  EXPECT_LT(RelativeError(whole, Denoised(size, noise, 0.2, 9, Device::kCpu)), 1e-5);
  EXPECT_LT(RelativeError(Denoised(size, noise, 0.2, 9, device(), Context({0, 1'000'000})), whole),
            1e-5);
}

TEST(Reconstruct, AContextForManySolvesTakesTheGpuIfThereIsOne) {
  const Scan scan = HeadScan(MakeOrbit(Beam::kCone, 64, 48, 90));
  ReconstructOptions options;
  options.method = Method::kCgls;
  options.max_iterations = 3;
  ContextOptions resources;
  resources.many_solves = true;
  Context context(resources);
  const Reconstruction once = *Reconstruct(scan, options),
                       often = *Reconstruct(scan, options, context);
  EXPECT_EQ(once.summary.plan.device, Device::kCpu);
  EXPECT_EQ(often.summary.plan.device, context.OpenGpu().ok() ? Device::kGpu : Device::kCpu);
  EXPECT_LT(RelativeError(often.volume, once.volume), 1e-3);
}

}  // namespace
}  // namespace piazzi::tomography
