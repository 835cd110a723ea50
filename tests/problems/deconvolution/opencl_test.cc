// The OpenCL kernels agree with the CPU's, which other tests hold to the formulas.
#include <gmock/gmock.h>

#include <cmath>

#include "piazzi/problems/bundle_adjustment/generate.h"
#include "piazzi/problems/deconvolution/dct.h"
#include "piazzi/problems/deconvolution/deconvolve.h"
#include "piazzi/problems/tomography/operators.h"
#include "problems/deconvolution/blur_device.h"
#include "tests/problems/deconvolution/reference.h"
#include "tests/support/environment.h"

namespace piazzi::imaging {
namespace {

using ::testing::HasSubstr;
using testing::RandomPixels;
using testing::SharedContext;

constexpr auto kDirect = GaussianMethod::kDirect, kRecursive = GaussianMethod::kRecursive;
constexpr ImageSize kSizes[] = {{1, 1}, {70, 1}, {1, 70}, {2, 3, 2}, {500, 19}, {67, 330}};

class OpenClTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const Result<internal::OpenClInfo> device = internal::FindOpenClDevice();
    if (!device.ok()) GTEST_SKIP() << "no OpenCL: " << device.status().message();
  }

  // `run` fills an image on a device.
  template <typename Run>
  static void ExpectAlike(const ImageSize& size, const Run& run) {
    std::vector<float> expected(size.count()), found(size.count(), NAN);
    const Status reference = run(Device::kCpu, expected), status = run(Device::kOpenCl, found);
    ASSERT_TRUE(reference.ok() && status.ok()) << reference.message() << status.message();
    EXPECT_LT(testing::LargestDifference(found, {expected.begin(), expected.end()}), 1e-5);
  }

  static void CheckBlurs(PointSpread spread, const ImageSize& size) {
    const std::vector<float> image = RandomPixels(size.count(), 1);
    for (const Edge edge : {Edge::kReflect, Edge::kReplicate}) {
      spread.edge = edge;
      for (const auto apply : {Blur, BlurTransposed}) {
        SCOPED_TRACE(::testing::Message() << size.width << " x " << size.height << ", sigma "
                                          << spread.sigma << ", edge " << static_cast<int>(edge)
                                          << (apply == Blur ? "" : ", transposed"));
        ExpectAlike(size, [&](Device device, std::vector<float>& result) {
          Status status = apply(spread, size, image, result, {device}, SharedContext());
          // What falls outside adds up in the corners.
          const float peak = *std::max_element(result.begin(), result.end());
          for (float& value : result) value /= std::max(peak, 1.0F);
          return status;
        });
      }
    }
  }
};

TEST_F(OpenClTest, DirectBlur) {
  for (const double sigma : {0.1, 1.0, 4.0, 32.0}) {
    for (const ImageSize& size : kSizes) CheckBlurs(Gaussian(sigma, {}, kDirect), size);
  }
}

TEST_F(OpenClTest, RecursiveBlur) {
  for (const double sigma : {0.5, 8.0, 40.0}) {
    for (const ImageSize& size : kSizes) CheckBlurs(Gaussian(sigma, {}, kRecursive), size);
  }
}

TEST_F(OpenClTest, MeasuredBlur) {
  CheckBlurs(testing::RandomSpread(1, 1, {}), {1, 1});
  CheckBlurs(testing::RandomSpread(21, 14, {}), {21, 14, 2});
  CheckBlurs(testing::RandomSpread(6, 3, {}), {4400, 5});
}

TEST_F(OpenClTest, RichardsonLucyWithDampingAndUnusablePixels) {
  const ImageSize size{150, 41, 2};
  std::vector<float> observed = RandomPixels(size.count(), 1, 0.05F);
  observed[0] = observed[149] = observed[500] = NAN;
  observed[900] = 0;
  observed[901] = -1;
  observed[8000] = INFINITY;
  DeconvolveOptions options;
  options.method = Method::kRichardsonLucy;
  options.max_iterations = 10;
  for (const PointSpread& spread : {Gaussian(1), Gaussian(4, Edge::kReplicate),
                                    Gaussian(2, {}, kRecursive), testing::RandomSpread(4, 5, {})}) {
    for (const double damping : {0.0, 0.3}) {
      SCOPED_TRACE(::testing::Message() << "sigma " << spread.sigma << ", damping " << damping);
      options.damping = damping;
      std::vector<double> costs;
      ExpectAlike(size, [&](Device device, std::vector<float>& restored) {
        const auto result =
            Deconvolve(spread, size, observed, restored, options, {device}, SharedContext());
        if (!result.ok()) return result.status();
        EXPECT_EQ(result->unusable_pixels, 6);
        EXPECT_EQ(result->summary.plan.device, device);
        costs.push_back(result->summary.final_cost);
        return Status();
      });
      ASSERT_EQ(costs.size(), 2);
      EXPECT_NEAR(costs[1], costs[0], 1e-5 * costs[0]);
    }
  }
}

TEST_F(OpenClTest, KeepsToTheMemoryLimit) {
  std::vector<float> image(10000), blurred(image);
  EXPECT_EQ(
      Blur(Gaussian(1), {100, 100}, image, blurred, {Device::kOpenCl}, Context({1, 50000})).code(),
      StatusCode::kOutOfMemory);
}

TEST(OpenClChoiceTest, OtherJobsRefuseItByName) {
  std::vector<float> image(400, 1), result(400);
  const Location location{Device::kOpenCl};
  Options options;
  options.device = Device::kOpenCl;
  BalScene scene = *GenerateScene({});
  for (const Status& status :
       {Deconvolve(Gaussian(1), {20, 20}, image, result, {}, location).status(),
        EstimateSigma({20, 20}, image, location).status(),
        Dct({400}, Span<const float>(image), Span<float>(result), {}, location),
        tomography::DenoiseTv({20, 20, 1}, image, 1, 1, Device::kOpenCl),
        Solve(scene, options).status()}) {
    EXPECT_EQ(status.code(), StatusCode::kUnavailable);
    EXPECT_THAT(status.message(), HasSubstr("cannot run on the device opencl"));
  }
}

TEST(OpenClChoiceTest, PaysOnAGpuWithRoomForLongWork) {
  const auto pays = [](const internal::OpenClInfo& device, const ImageSize& size) {
    const internal::Work work(internal::Operation::kPixelPass,
                              200.0 * static_cast<double>(size.count()));
    return OpenClPays(device, {}, size, work);
  };
  constexpr int64_t kGib = 1 << 30;
  constexpr ImageSize kPhoto{6000, 4000, 3};
  EXPECT_TRUE(pays({"", true, 40, 8 * kGib, 2 * kGib}, kPhoto));
  EXPECT_FALSE(pays({"", true, 40, 8 * kGib, 2 * kGib}, {640, 480}));
  EXPECT_FALSE(pays({"", false, 40, 8 * kGib, 2 * kGib}, kPhoto));
  EXPECT_FALSE(pays({"", true, 40, kGib, kGib}, kPhoto));
  EXPECT_FALSE(pays({"", true, 2, 8 * kGib, 2 * kGib}, kPhoto));
}

}  // namespace
}  // namespace piazzi::imaging
