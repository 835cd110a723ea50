// One suite for every group.
#include "piazzi/math/lie_groups.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace piazzi {
namespace {

using internal::kPi;

// The groups inline everything, so each operation is compiled once here and then called.
template <template <typename> class Group, int kFirstAngle>
struct Case {
  using G = Group<double>;
  static constexpr int kSize = G::kTangent, kAngles = G::kSpace == 2 ? 1 : 3;
  using Tangent = Vector<double, kSize>;
  using Point = Vector<double, G::kSpace>;
  using Stored = Vector<double, G::kAmbient>;
  using Square = Matrix<double, kSize, kSize>;

  [[gnu::noinline]] static G Exp(const Tangent& tangent) { return G::Exp(tangent); }
  [[gnu::noinline]] static Tangent Log(const G& x) { return x.Log(); }
  [[gnu::noinline]] static G Times(const G& a, const G& b) { return a * b; }
  [[gnu::noinline]] static Point Apply(const G& a, const Point& point) { return a * point; }
  [[gnu::noinline]] static double Distance(const G& a, const G& b) {
    const Tangent difference = Log(a.Between(b));
    return sqrt(Dot(difference, difference));
  }

  template <typename T>
  [[gnu::noinline]] static Vector<T, kSize> RoundTrip(const Vector<T, kSize>& tangent) {
    return Group<T>::Exp(tangent).Log();
  }

  // Random tangent vectors that turn by each of the angles.
  static std::vector<Tangent> Tangents(const std::vector<double>& angles) {
    std::mt19937 random(1);
    std::uniform_real_distribution<double> uniform(-2, 2);
    std::vector<Tangent> tangents;
    for (const double angle : angles) {
      for (const double size : {1.0, 1.0, 1e-7, 0.0}) {
        Tangent tangent;
        for (double& entry : tangent.entries) entry = uniform(random);
        const auto axis = Vector<double, kAngles>::Load(&tangent[kFirstAngle]);
        tangent = size * tangent;
        tangent.SetBlock(kFirstAngle, 0, (angle / sqrt(Dot(axis, axis))) * axis);
        tangents.push_back(tangent);
      }
    }
    return tangents;
  }
  // On both sides of every switch to a series.
  static std::vector<Tangent> Tangents() {
    return Tangents({0, 1e-12, 1e-5, 0.0199, 0.0201, 0.099, 0.101, 0.199, 0.201, 1, 3});
  }
};

template <int kRows, int kColumns>
double Gap(const Matrix<double, kRows, kColumns>& a, const Matrix<double, kRows, kColumns>& b) {
  double sum = 0;
  for (int i = 0; i < kRows * kColumns; ++i) sum += std::abs(a[i] - b[i]);
  return sum;
}

template <typename>
using LieGroupTest = ::testing::Test;
using Groups =
    ::testing::Types<Case<SO2, 0>, Case<SE2, 2>, Case<SO3, 0>, Case<SE3, 3>, Case<Sim3, 3>>;
TYPED_TEST_SUITE(LieGroupTest, Groups);

TYPED_TEST(LieGroupTest, ObeysTheGroupLaws) {
  using C = TypeParam;
  const auto tangents = C::Tangents();
  const auto point = C::Point::Load(std::vector{0.3, -1.1, 2.0}.data());
  for (size_t i = 0; i < tangents.size(); ++i) {
    const auto a = C::Exp(tangents[i]), b = C::Exp(tangents[tangents.size() - 4 - i % 4 * 3]);
    EXPECT_LT(C::Distance(C::Times(a, a.Inverse()), C::G::Identity()), 1e-13);
    EXPECT_LT(C::Distance(C::Times(a, a.Between(b)), b), 1e-13);
    EXPECT_LT(Gap(C::Apply(C::Times(a, b), point), C::Apply(a, C::Apply(b, point))), 1e-12);
    EXPECT_LT(Gap(a.Local(C::Apply(a, point)), point), 1e-13);
    typename C::Stored stored;
    a.Store(stored.entries);
    EXPECT_LT(C::Distance(C::G::Load(stored.entries), a), 1e-15);
  }
}

// Exp(d) is the limit of many small steps along d, which do not use the closed forms.
TYPED_TEST(LieGroupTest, ExpIsAOneParameterSubgroup) {
  using C = TypeParam;
  for (const auto& tangent : C::Tangents()) {
    auto power = C::Exp((1.0 / 256) * tangent);
    for (int i = 0; i < 8; ++i) power = C::Times(power, power);
    EXPECT_LT(C::Distance(power, C::Exp(tangent)), 1e-11);
  }
}

TYPED_TEST(LieGroupTest, LogUndoesExpWithExactDerivatives) {
  using C = TypeParam;
  auto tangents = C::Tangents();
  for (const auto& tangent : C::Tangents({kPi - 1e-9})) tangents.push_back(tangent);
  for (const auto& tangent : tangents) {
    for (int column = 0; column < C::kSize; ++column) {
      auto seeded = Vector<Dual<double, 1>, C::kSize>::Load(tangent.entries);
      seeded[column] = Dual<double, 1>(tangent[column], 0);
      const auto result = C::RoundTrip(seeded);
      for (int row = 0; row < C::kSize; ++row) {
        EXPECT_NEAR(result[row].value, tangent[row], 2e-16 + 1e-14 * sqrt(Dot(tangent, tangent)));
        EXPECT_NEAR(result[row].partial[0], row == column ? 1 : 0, 1e-12);
      }
    }
  }
}

TYPED_TEST(LieGroupTest, HalfATurnRoundTripsWithFiniteDerivatives) {
  using C = TypeParam;
  for (const auto& tangent : C::Tangents({kPi})) {
    EXPECT_LT(C::Distance(C::Exp(C::Log(C::Exp(tangent))), C::Exp(tangent)), 1e-14);
    auto seeded = Vector<Dual<double, 1>, C::kSize>::Load(tangent.entries);
    for (auto& entry : seeded.entries) entry = Dual<double, 1>(entry.value, 0);
    for (const auto& entry : C::RoundTrip(seeded).entries) EXPECT_LT(abs(entry.partial[0]), 100);
  }
}

TYPED_TEST(LieGroupTest, AdjointAndLogJacobianMatchTheirDefinitions) {
  using C = TypeParam;
  for (const auto& tangent : C::Tangents()) {
    const auto x = C::Exp(tangent);
    typename C::Square differences;
    for (int column = 0; column < C::kSize; ++column) {
      typename C::Tangent step{};
      step[column] = 1e-5;
      differences.SetBlock(
          0, column,
          5e4 * (C::Log(C::Times(x, C::Exp(step))) - C::Log(C::Times(x, C::Exp(-step)))));
      step[column] = 0.7;
      EXPECT_LT(C::Distance(C::Times(x, C::Exp(step)), C::Times(C::Exp(x.Adjoint() * step), x)),
                1e-13);
    }
    EXPECT_LT(Gap(x.LogJacobian(), differences), 1e-8);
  }
}

TYPED_TEST(LieGroupTest, LanesTakeTheirOwnBranches) {
  using C = TypeParam;
  const auto tangents = C::Tangents();
  const auto at = [&](size_t first, size_t lane) {
    return tangents[(first + 17 * lane) % tangents.size()];
  };
  for (size_t first = 0; first < tangents.size(); ++first) {
    Vector<Lanes, C::kSize> lanes{};
    for (int i = 0; i < C::kSize; ++i) {
      for (int lane = 0; lane < kLanes; ++lane) lanes[i].vector[lane] = at(first, lane)[i];
    }
    const auto result = C::RoundTrip(lanes);
    for (int i = 0; i < C::kSize; ++i) {
      for (int lane = 0; lane < kLanes; ++lane) {
        EXPECT_NEAR(result[i].vector[lane], at(first, lane)[i], 1e-13);
      }
    }
  }
}

TEST(RotationTest, TurnsAnticlockwise) {
  const Vector<double, 3> x{1, 0, 0}, y{0, 1, 0};
  EXPECT_LT(Gap(SO3<double>::Exp({0, 0, kPi / 2}) * x, y), 1e-15);
  EXPECT_LT(Gap(SO2<double>{kPi / 2} * Vector<double, 2>{1, 0}, {0, 1}), 1e-15);
  EXPECT_NEAR(SO2<double>{7 * kPi + 0.5}.Log()[0], 0.5 - kPi, 1e-14);
}

TEST(RotationTest, AnyMultipleOfAQuaternionIsTheSameRotation) {
  using C = Case<SO3, 0>;
  for (const auto& tangent : C::Tangents({0, 1e-12, 1, kPi - 1e-9})) {
    C::Stored q;
    C::Exp(tangent).Store(q.entries);
    for (const double factor : {-1.0, 3.0}) {
      EXPECT_LT(Gap(C::Log(SO3<double>::Load((factor * q).entries)), tangent), 1e-14);
    }
  }
}

TEST(RotationTest, ConvertsToAndFromMatrices) {
  using C = Case<SO3, 0>;
  const C::Point point{0.3, -1.1, 2};
  for (const auto& tangent : C::Tangents({0, 1e-12, 1, 2.5, 3, kPi - 1e-9, kPi})) {
    const SO3<double> rotation = C::Exp(tangent);
    EXPECT_LT(Gap(rotation.ToMatrix() * point, rotation * point), 1e-14);
    EXPECT_LT(C::Distance(SO3<double>::FromMatrix(rotation.ToMatrix()), rotation), 1e-14);
  }
}

TEST(PoseTest, BetweenLosesNothingFarFromTheOrigin) {
  const SE3<double> a{{0.5, 0.25, 2}, SO3<double>::Exp({0.3, 1, -2})};
  const SE3<double> b{{1.5, -4, 0.125}, SO3<double>::Exp({1, 0.1, 0.2})};
  const SE3<double> far{{6.4e6, -6.4e6, 6.4e6}, SO3<double>::Identity()};
  EXPECT_EQ(Gap((far * a).Between(far * b).translation, a.Between(b).translation), 0);
}

}  // namespace
}  // namespace piazzi
