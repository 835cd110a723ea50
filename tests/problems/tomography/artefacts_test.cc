#include <gmock/gmock.h>

#include <numeric>

#include "tests/problems/tomography/scenes.h"

namespace piazzi::tomography {
namespace {

class ArtefactsTest : public testing::OnEachDevice {
 protected:
  static constexpr int kColumns = 48;

  // The mean of the field's middle over the truth, for a rod that is so many fields wide.
  static double Level(const Orbit& orbit, double fields, Method method) {
    Geometry geometry = *MakeGeometry(orbit);
    geometry.grid.size = {kColumns / 2, kColumns / 2, 1};
    const double radius = fields * kColumns / 2, value = 1 / radius;
    Phantom phantom = {{value, {1, -1, 0}, {radius, radius, 5000}},
                       {-value, {6, 4, 0}, {3, 3, 5000}},
                       {value, {-0.6 * radius, 9, 0}, {4, 4, 5000}}};
    const std::vector<float> volume =
        Reconstruct(ScanOf(phantom, geometry), {method, device()}, SharedContext())->volume;
    const std::vector<float> truth = *SamplePhantom(phantom, geometry.grid, 2, SharedContext());
    return std::accumulate(volume.begin(), volume.end(), 0.0) /
           std::accumulate(truth.begin(), truth.end(), 0.0);
  }
};
PIAZZI_ON_EACH_DEVICE(ArtefactsTest);

TEST_P(ArtefactsTest, WideSamplesKeepTheirLevelInEveryMethod) {
  const Orbit orbit = MakeOrbit(Beam::kParallel, kColumns, 1, 60, 180);
  for (int k = 0; k <= static_cast<int>(Method::kSartTv); ++k) {
    const auto method = static_cast<Method>(k);
    EXPECT_NEAR(Level(orbit, 1.5, method), 1, 0.05) << Name(method);
    EXPECT_NEAR(Level(orbit, 3, method), 1, 0.1) << Name(method);
  }
}

TEST_P(ArtefactsTest, WideSamplesKeepTheirLevelInEveryBeam) {
  std::vector<Orbit> orbits = {
      MakeOrbit(Beam::kFan, kColumns, 1, 90), MakeOrbit(Beam::kFan, kColumns, 1, 60, 210),
      MakeOrbit(Beam::kCone, kColumns, 3, 60), MakeOrbit(Beam::kParallel, kColumns, 1, 90)};
  orbits[0].centre_column = 24.1;
  orbits[3].centre_column = 12.3;
  for (size_t k = 0; k < orbits.size(); ++k) {
    for (const double fields : {1.1, 2.0, 3.0}) {
      EXPECT_NEAR(Level(orbits[k], fields, Method::kFbp), 1, 0.08) << k << " " << fields;
    }
    EXPECT_NEAR(Level(orbits[k], 3, Method::kLeastSquares), 1, 0.1) << k;
  }
}

TEST_P(ArtefactsTest, ShortArcsStopWhenTheVolumeHasSettled) {
  const Geometry geometry = *MakeGeometry(MakeOrbit(Beam::kFan, 64, 1, 30, 60));
  Scan scan = ScanOf(HeadPhantom(geometry.grid, 0.08), geometry);
  ASSERT_TRUE(AddPhotonNoise(scan, 1e5, 1).ok());
  ReconstructOptions options{Method::kLeastSquares, device()};
  const Reconstruction result = *Reconstruct(scan, options, SharedContext());
  EXPECT_EQ(result.summary.termination, Termination::kConverged);
  options.function_tolerance = 1e-5;
  EXPECT_LT(RelativeError(result.volume, Reconstruct(scan, options, SharedContext())->volume),
            0.01);
}

}  // namespace
}  // namespace piazzi::tomography
