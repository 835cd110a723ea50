#include "piazzi/problems/deconvolution/blur.h"

#include <gmock/gmock.h>

#include <cmath>

#include "base/array.h"
#include "base/launch_shapes.h"
#include "tests/problems/deconvolution/reference.h"
#include "tests/support/environment.h"

namespace piazzi::imaging {
namespace {

using ::testing::HasSubstr;
using testing::LargestDifference;
using testing::RandomPixels;

constexpr auto kDirect = GaussianMethod::kDirect, kRecursive = GaussianMethod::kRecursive;
// They cross the tiles, bundles and segments of both back ends.
constexpr ImageSize kSizes[] = {{1, 1},   {70, 1},    {1, 70},  {2, 3, 2},
                                {33, 64}, {1100, 19}, {67, 150}};

class BlurTest : public testing::OnEachDevice {
 protected:
  static std::vector<float> Blurred(const PointSpread& spread, const ImageSize& size,
                                    const std::vector<float>& image, bool transposed = false) {
    std::vector<float> result(image.size(), NAN);
    const Status status = (transposed ? BlurTransposed : Blur)(
        spread, size, image, result, {device()}, testing::SharedContext());
    EXPECT_TRUE(status.ok()) << status.message();
    return result;
  }

  static void Check(const PointSpread& spread, const ImageSize& size) {
    SCOPED_TRACE(::testing::Message()
                 << size.width << " x " << size.height << ", sigma " << spread.sigma << ", edge "
                 << static_cast<int>(spread.edge));
    const std::vector<float> x = RandomPixels(size.count(), 1);
    const testing::Pixels expected = testing::PlainBlur(spread, size, {x.begin(), x.end()});
    EXPECT_LT(LargestDifference(Blurred(spread, size, x), expected), 1e-5);

    // <G x, y> = <x, G' y>, with zero means so that the edges count.
    const std::vector<float> u = RandomPixels(size.count(), 2, -0.5F);
    const std::vector<float> y = RandomPixels(size.count(), 3, -0.5F);
    const std::vector<float> forward = Blurred(spread, size, u),
                             back = Blurred(spread, size, y, true);
    double gap = 0, scale = 0;
    for (size_t i = 0; i < y.size(); ++i) {
      gap += double{forward[i]} * y[i] - double{u[i]} * back[i];
      scale += std::pow(forward[i] * y[i], 2) + std::pow(u[i] * back[i], 2);
    }
    EXPECT_LT(std::abs(gap), 2e-5 * std::sqrt(scale));
  }

  static void CheckGaussians(GaussianMethod method, std::initializer_list<double> sigmas) {
    for (const Edge edge : {Edge::kReplicate, Edge::kReflect}) {
      for (const double sigma : sigmas) {
        for (const ImageSize& size : kSizes) Check(Gaussian(sigma, edge, method), size);
      }
    }
  }
};
PIAZZI_ON_EACH_DEVICE(BlurTest);

TEST_P(BlurTest, DirectMatchesTheSampledGaussian) {
  CheckGaussians(kDirect, {0.1, 1, 2.3, 5, 7, 8, 32});
}

TEST_P(BlurTest, RecursiveMatchesAnEndlessLine) {
  CheckGaussians(kRecursive, {0.5, 2, 2.5, 8, 40});
}

TEST_P(BlurTest, RecursiveStaysAccurateAtItsLargestSigma) {
  Check(Gaussian(200, Edge::kReplicate, kRecursive), {700, 20});
  Check(Gaussian(200, Edge::kReflect, kRecursive), {20, 700});
}

TEST_P(BlurTest, FourierMatchesThePlainSum) {
  for (const Edge edge : {Edge::kReplicate, Edge::kReflect}) {
    for (const ImageSize& size : kSizes) {
      Check(testing::RandomSpread(std::min(size.width, 6), std::min(size.height, 9), edge), size);
    }
    Check(testing::RandomSpread(21, 14, edge), {21, 14});
  }
}

TEST_P(BlurTest, TheDefaultIsTheSampledGaussianAtAnySigma) {
  CheckGaussians(GaussianMethod::kAuto, {12, 33, 200});
}

TEST(BlurBitsTest, DoNotDependOnTheThreads) {
  const ImageSize size{1300, 300};
  const std::vector<float> x = RandomPixels(size.count(), 1);
  for (const PointSpread& spread : {Gaussian(2), Gaussian(30), testing::RandomSpread(5, 4, {})}) {
    std::vector<float> one(x.size()), three(x.size());
    ASSERT_TRUE(Blur(spread, size, x, one, {}, Context({1})).ok());
    ASSERT_TRUE(Blur(spread, size, x, three, {}, Context({3})).ok());
    EXPECT_TRUE(one == three);
  }
}

TEST(BlurBitsTest, DoNotDependOnTheLaunchShapeOrOnWhereTheArraysAre) {
  PIAZZI_SKIP_WITHOUT_GPU();
  Context& context = testing::SharedContext();
  auto& shapes = context.gpu().gpu_kernels<internal::LaunchShapes>();
  const ImageSize size{701, 90};
  const std::vector<float> x = RandomPixels(size.count(), 1);
  const internal::Array<float> source(context.gpu(), x);
  for (const double sigma : {1.0, 6.0}) {
    std::vector<std::pair<std::string, std::string>> choices;
    shapes.observer = [&](auto kernel, auto names, auto launch) {
      for (const std::string_view name : names) choices.emplace_back(kernel, name);
      launch();
    };
    std::vector<float> expected(x.size());
    ASSERT_TRUE(BlurTransposed(Gaussian(sigma), size, x, expected, {Device::kGpu}, context).ok());
    shapes.observer = nullptr;
    EXPECT_GT(choices.size(), 1U);
    for (const auto& [kernel, name] : choices) {
      shapes.choices[kernel] = name;
      internal::Array<float> target(context.gpu(), size.count());
      target.Zero();
      ASSERT_TRUE(BlurTransposed(Gaussian(sigma), size, source, target, {{}, true}, context).ok());
      EXPECT_TRUE(target.ToVector() == expected) << name;
    }
  }
  shapes.choices.clear();
}

TEST(BlurErrorTest, NamesTheCause) {
  std::vector<float> image(12), result(12);
  const auto error = [&](const PointSpread& spread, const ImageSize& size = {4, 3}) {
    const Status status = Blur(spread, size, image, result);
    EXPECT_EQ(status.code(), StatusCode::kInvalidInput);
    return status.message();
  };
  for (const double sigma : {0.0, -1.0, double{NAN}}) {
    EXPECT_THAT(error(Gaussian(sigma)), HasSubstr("must be above 0"));
  }
  EXPECT_THAT(error(Gaussian(HUGE_VAL)), HasSubstr("takes at most 200"));
  EXPECT_THAT(error(Gaussian(33, {}, kDirect)), HasSubstr("at most 32"));
  EXPECT_THAT(error({0, {}, 2, 1, {1, -1}}), HasSubstr("sums to zero"));
  EXPECT_THAT(error({0, {}, 2, 1, {0, 0}}), HasSubstr("sums to zero"));
  EXPECT_THAT(error({0, {}, 2, 1, {1, NAN}}), HasSubstr("not finite"));
  EXPECT_THAT(error({0, {}, 2, 2, {1, 1}}), HasSubstr("has 2 values"));
  EXPECT_THAT(error({1, {}, 2, 1, {1, 1}}), HasSubstr("not both"));
  EXPECT_THAT(error({0, {}, 1, 4, {1, 1, 1, 1}}), HasSubstr("(1 x 4) exceeds the image (4 x 3)"));
  EXPECT_THAT(error(Gaussian(1), {4, 0}), HasSubstr("at least one"));
  EXPECT_THAT(error(Gaussian(1), {4, 4}), HasSubstr("has 12 values, but its shape has 16"));
  EXPECT_THAT(Blur(Gaussian(1), {4, 3}, image, image).message(), HasSubstr("overlap"));
  EXPECT_THAT(Blur(Gaussian(1), {4, 3}, image, result, {Device::kCpu, true}).message(),
              HasSubstr("the device is the CPU"));
}

}  // namespace
}  // namespace piazzi::imaging
