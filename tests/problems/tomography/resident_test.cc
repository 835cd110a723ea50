// Scans that lie on the GPU, and the passes that look them over where they lie.
#include <gmock/gmock.h>

#include <cfloat>

#include "problems/tomography/operators/borrowed_scan.h"
#include "tests/problems/tomography/scenes.h"

namespace piazzi::tomography {
namespace {

using internal::Array;

using ResidentArrayTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(ResidentArrayTest);

TEST_P(ResidentArrayTest, FindsAndSums) {
  std::vector<float> values(60000, 0.5F);
  values[41000] = -1;
  values[50000] = INFINITY;
  values[55000] = NAN;
  const Array<float> array(backend(), values);
  const auto part = [&](int first, int count) {
    return array.view().Slice({first, first + count});
  };
  EXPECT_EQ(FindBelow(part(0, 60000), 0), 41000);
  EXPECT_EQ(FindBelow(part(0, 60000), -FLT_MAX), 50000);
  EXPECT_EQ(FindBelow(part(50001, 9999), -FLT_MAX), 4999);
  EXPECT_EQ(FindBelow(part(0, 41000), 0), -1);
  EXPECT_EQ(Sum(part(0, 41001)), 20499);
  EXPECT_THAT(SumLines(part(40997, 6), {{{1, 2, 3}}, {0, 1, 2}}), ::testing::ElementsAre(1.5, 0));
}

std::string Path(const Summary& summary) {
  std::string text = summary.plan.reason;
  for (const Iteration& step : summary.iterations) {
    text += ", " + std::to_string(step.cost) + " by " + std::to_string(step.linear_iterations);
  }
  return text;
}

void ExpectEveryMethodAndPlanToAgreeWithHostArrays(Scan scan, int steps = 3) {
  scan.geometry.grid.size[0] = 20;  // So that it is padded and cropped.
  for (size_t i = 0; i < scan.projections.size(); ++i) scan.weights.push_back(i % 97 == 0 ? 0 : 2);

  std::vector<ReconstructOptions> plans(10, {Method::kLeastSquares, Device::kGpu, steps});
  for (int method = 0; method < 7; ++method) plans[method].method = static_cast<Method>(method);
  plans[7].device = Device::kCpu;
  plans[8].calibration.centre = true;
  ContextOptions little;
  little.memory_limit = 2 << 20;
  for (const ReconstructOptions& options : plans) {
    Context context = &options == &plans.back() ? Context(little) : SharedContext();
    const Reconstruction expected = *Reconstruct(scan, options, context);
    internal::Backend& owner = SharedContext().gpu();
    const Array<float> projections(owner, scan.projections), weights(owner, scan.weights);
    Array<float> volume(owner, scan.geometry.grid.count());
    owner.Synchronize();
    const auto result =
        internal::Reconstruct({scan.geometry,
                               {projections.view().span(), &context.gpu()},
                               {weights.view().span(), &context.gpu()},
                               scan.centre_known},
                              options, context, {volume.view().span(), &context.gpu()});
    ASSERT_OK(result);
    context.gpu().Synchronize();
    EXPECT_LT(RelativeError(volume.ToVector(), expected.volume), 1e-3)
        << "plan " << &options - plans.data() << ": " << Path(result->summary) << " against "
        << Path(expected.summary);
  }
}

TEST(ResidentScanTest, EveryMethodAndPlanAgreesWithHostArrays) {
  PIAZZI_SKIP_WITHOUT_GPU();
  const Geometry geometry = *MakeGeometry(MakeOrbit(Beam::kCone, 40, 24, 48));
  Scan scan = ScanOf(HeadPhantom(geometry.grid, 0.15), geometry);
  scan.centre_known = false;
  ExpectEveryMethodAndPlanToAgreeWithHostArrays(scan);
}

// It is so ill-conditioned that from the second step on, rounding can change where CG stops.
TEST(ResidentScanTest, SoDoesAWideSample) {
  PIAZZI_SKIP_WITHOUT_GPU();
  const Geometry geometry = *MakeGeometry(MakeOrbit(Beam::kCone, 40, 8, 48));
  ExpectEveryMethodAndPlanToAgreeWithHostArrays(
      ScanOf({{0.02, {2, 1, 0}, {60, 55, 500}}, {0.02, {6, -5, 0}, {4, 4, 3}}}, geometry), 1);
}

}  // namespace
}  // namespace piazzi::tomography
