#include <gmock/gmock.h>

#include <map>
#include <string>

#include "tests/problems/tomography/scenes.h"

namespace piazzi::tomography {
namespace {

using FourierTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(FourierTest);

constexpr ProjectorKind kFourier = ProjectorKind::kFourier, kDirect = ProjectorKind::kDirect;

std::vector<float> Apply(const Geometry& geometry, const std::vector<float>& values, bool back,
                         ProjectorKind kind, Device device) {
  std::vector<float> result(back ? geometry.grid.count() : geometry.pixel_count(), NAN);
  const ProjectOptions options{{}, device, false, kind};
  const auto call = back ? BackProject : Project;
  EXPECT_EQ(call(geometry, values, result, options, SharedContext()).message(), "");
  return result;
}

std::map<std::string, Geometry> ParallelBeams() {
  std::map<std::string, Geometry> all;
  all["even"] = *MakeGeometry(MakeOrbit(Beam::kParallel, 128, 1, 120, 180));
  all["odd, many slices"] = *MakeGeometry(MakeOrbit(Beam::kParallel, 67, 37, 48));
  Orbit orbit = MakeOrbit(Beam::kParallel, 101, 3, 1);
  orbit.angles.clear();
  for (const float value : RandomValues(90, 7)) orbit.angles.push_back(4 * value);
  orbit.centre_column = 41.3;
  all["any angles and axis"] = *MakeGeometry(orbit);
  Grid& oblong = (all["oblong, off the axis"] = all["even"]).grid;
  oblong = {{71, 46, 1}, {1, 1, 1}, {9.2, -17.5, 0}};
  (all["coarse"] = all["even"]).grid = {{64, 64, 1}, {2, 2, 1}};
  return all;
}

TEST_P(FourierTest, BackProjectionIsTheTranspose) {
  std::map<std::string, Geometry> all = ParallelBeams();
  (all["fine"] = all["even"]).grid = {{200, 200, 1}, {0.6, 0.6, 1}};
  all["tiny"] = *MakeGeometry(MakeOrbit(Beam::kParallel, 2, 2, 3));
  all["wide"] = *MakeGeometry(MakeOrbit(Beam::kParallel, testing::Brief() ? 300 : 2048, 1, 30));
  for (const auto& [name, geometry] : all) {
    const std::vector<float> x = RandomValues(geometry.grid.count(), 1),
                             y = RandomValues(geometry.pixel_count(), 2),
                             ax = Apply(geometry, x, false, kFourier, device());
    const double gap = Inner(ax, y) - Inner(x, Apply(geometry, y, true, kFourier, device()));
    EXPECT_LT(std::abs(gap) / std::sqrt(Inner(ax, ax) / 3), 1e-5) << name;
    EXPECT_LT(RelativeError(ax, Apply(geometry, x, false, kFourier, Device::kCpu)), 1e-4) << name;
  }
}

TEST_P(FourierTest, ProjectsAPhantomAsWellAsTheDirectProjector) {
  for (const auto& [name, geometry] : ParallelBeams()) {
    const Phantom head = HeadPhantom(geometry.grid);
    const std::vector<float> volume = *SamplePhantom(head, geometry.grid, 4, SharedContext());
    const auto error = [&, &geometry = geometry, exact = ScanOf(head, geometry, 4)](auto kind) {
      return RelativeError(Apply(geometry, volume, false, kind, device()), exact.projections);
    };
    EXPECT_LT(error(kFourier), 1.01 * error(kDirect)) << name;
  }
}

TEST_P(FourierTest, ServesEveryMethodThatTakesAllViewsAtOnce) {
  const Geometry geometry = *MakeGeometry(MakeOrbit(Beam::kParallel, 64, 1, 100, 180));
  const Phantom head = HeadPhantom(geometry.grid, 0.1);
  const Scan scan = ScanOf(head, geometry, 4);
  const std::vector<float> truth = *SamplePhantom(head, geometry.grid, 4, SharedContext());
  for (const Method method :
       {Method::kFbp, Method::kLeastSquares, Method::kCgls, Method::kSirt, Method::kMlem}) {
    const auto error = [&](ProjectorKind kind) {
      ReconstructOptions options{method, device()};
      options.projector = kind;
      return RelativeError(Reconstruct(scan, options, SharedContext())->volume, truth);
    };
    EXPECT_LT(error(kFourier), 1.1 * error(kDirect)) << Name(method);
  }
}

TEST(Fourier, RefusesAFan) {
  const Geometry fan = *MakeGeometry(MakeOrbit(Beam::kFan, 16, 1, 8));
  std::vector<float> volume(fan.grid.count()), views(fan.pixel_count());
  EXPECT_THAT(Project(fan, volume, views, {{}, Device::kCpu, false, kFourier}).message(),
              ::testing::HasSubstr("parallel beam"));
}

}  // namespace
}  // namespace piazzi::tomography
