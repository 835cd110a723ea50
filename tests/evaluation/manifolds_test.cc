// One suite for every ready manifold.
#include "piazzi/evaluation/manifolds.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace piazzi {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Values = std::vector<double>;

Values Plus(const Manifold& manifold, const Values& x, const Values& delta) {
  Values result(x.size());
  manifold.Plus(x.data(), delta.data(), result.data());
  return result;
}

Values Minus(const Manifold& manifold, const Values& y, const Values& x) {
  Values delta(manifold.tangent_size());
  EXPECT_TRUE(manifold.Minus(y.data(), x.data(), delta.data(), nullptr));
  return delta;
}

struct Case {
  const char* name;
  std::shared_ptr<const Manifold> manifold;
  Values origin;
  int positions = 0;  // How many of the first values are a position.
};

class ManifoldTest : public ::testing::TestWithParam<Case> {
 protected:
  Values Step(double size) {
    Values delta(manifold_.tangent_size());
    for (double& entry : delta) entry = std::uniform_real_distribution(-size, size)(random_);
    return delta;
  }
  Values Point() { return Plus(manifold_, GetParam().origin, Step(2)); }

  const Manifold& manifold_ = *GetParam().manifold;
  std::mt19937 random_{1};
};

constexpr int kFixed[] = {2, 0};
using Product = ProductManifold<EuclideanManifold<2>, SO3Manifold, SphereManifold<3>>;

INSTANTIATE_TEST_SUITE_P(
    , ManifoldTest,
    ::testing::Values(Case{"SO2", MakeManifold(SO2Manifold{}), {0}},
                      Case{"SE2", MakeManifold(SE2Manifold{}), {0, 0, 0}, 2},
                      Case{"SO3", MakeManifold(SO3Manifold{}), {0, 0, 0, 1}},
                      Case{"SE3", MakeManifold(SE3Manifold{}), {0, 0, 0, 0, 0, 0, 1}, 3},
                      Case{"Sim3", MakeManifold(Sim3Manifold{}), {0, 0, 0, 0, 0, 0, 1, 1}, 3},
                      Case{"Sphere", MakeManifold(SphereManifold<3>{}), {0, 0, -9.81}},
                      Case{"Subset", MakeManifold(SubsetManifold<4, 2, 0>{}), {1, 2, 3, 4}, 4},
                      Case{"RunTimeSubset", *MakeSubsetManifold(4, kFixed), {1, 2, 3, 4}, 4},
                      Case{"Product", MakeManifold(Product{}), {0, 0, 0, 0, 0, 1, 1, 0, 0}, 2}),
    [](const auto& test) { return test.param.name; });

TEST_P(ManifoldTest, MinusUndoesPlus) {
  for (const double size : {0.0, 1e-12, 1e-3, 0.1, 1.0, 1.7}) {
    const Values x = Point(), delta = Step(size);
    EXPECT_THAT(Plus(manifold_, x, Step(0)), Pointwise(DoubleNear(1e-15), x));
    EXPECT_THAT(Minus(manifold_, Plus(manifold_, x, delta), x),
                Pointwise(DoubleNear(1e-13), delta));
  }
}

TEST_P(ManifoldTest, StepsAreTheSameFarFromTheOrigin) {
  const Values x = Point(), delta = Step(1);
  Values far = x, expected = Plus(manifold_, x, delta);
  for (int a = 0; a < GetParam().positions; ++a) {
    far[a] += 6.4e6;
    expected[a] += 6.4e6;
  }
  EXPECT_THAT(Plus(manifold_, far, delta), Pointwise(DoubleNear(2e-9), expected));
  EXPECT_THAT(Minus(manifold_, expected, far), Pointwise(DoubleNear(2e-8), delta));
}

TEST_P(ManifoldTest, JacobiansMatchFiniteDifferences) {
  constexpr double kStep = 1e-6;
  const int ambient = manifold_.ambient_size(), tangent = manifold_.tangent_size();
  for (const double size : {0.0, 1.0}) {
    const Values x = Point(), y = Plus(manifold_, x, Step(size));
    Values jacobian(static_cast<size_t>(ambient) * tangent), differences = jacobian;
    manifold_.PlusJacobian(x.data(), jacobian.data());
    for (int t = 0; t < tangent; ++t) {
      Values up = Step(0), down = up;
      up[t] = kStep;
      down[t] = -kStep;
      const Values high = Plus(manifold_, x, up), low = Plus(manifold_, x, down);
      for (int a = 0; a < ambient; ++a) differences[a * tangent + t] = (high[a] - low[a]) / 2e-6;
    }
    EXPECT_THAT(jacobian, Pointwise(DoubleNear(1e-8), differences));

    ASSERT_TRUE(manifold_.Minus(y.data(), x.data(), Step(0).data(), jacobian.data()));
    for (int a = 0; a < ambient; ++a) {
      Values up = y, down = y;
      up[a] += kStep;
      down[a] -= kStep;
      const Values high = Minus(manifold_, up, x), low = Minus(manifold_, down, x);
      for (int t = 0; t < tangent; ++t) differences[t * ambient + a] = (high[t] - low[t]) / 2e-6;
    }
    EXPECT_THAT(jacobian, Pointwise(DoubleNear(1e-7), differences));
  }
}

TEST(SphereManifoldTest, KeepsTheLengthAndReachesTheOppositePoint) {
  const auto sphere = MakeManifold(SphereManifold<3>{});
  const Values x = {0, 0, 2}, opposite = {0, 0, -2}, y = Plus(*sphere, x, {0.3, -2});
  EXPECT_NEAR(std::hypot(y[0], y[1], y[2]), 2, 1e-15);
  EXPECT_THAT(Plus(*sphere, x, Minus(*sphere, opposite, x)),
              Pointwise(DoubleNear(1e-15), opposite));
}

TEST(SubsetManifoldTest, MovesOnlyWhatIsFreeAndRefusesBadIndices) {
  const Values x = {1, 2, 3, 4}, moved = {1, 12, 3, 24};
  EXPECT_EQ(Plus(*MakeManifold(SubsetManifold<4, 2, 0>{}), x, {10, 20}), moved);
  EXPECT_EQ(Plus(**MakeSubsetManifold(4, kFixed), x, {10, 20}), moved);
  EXPECT_THAT(MakeSubsetManifold(2, kFixed).status().message(), HasSubstr("index 2"));
  EXPECT_THAT(MakeSubsetManifold(1, {kFixed + 1, 1}).status().message(), HasSubstr("SetConstant"));
}

}  // namespace
}  // namespace piazzi
