// The forms that problem.h allows a functor to take.
#include <gmock/gmock.h>

#include <cmath>
#include <vector>

#include "piazzi/solver/check_jacobians.h"
#include "piazzi/solver/solve.h"
#include "tests/solver/namesakes.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

struct Rail {
  static constexpr int kAmbient = 2, kTangent = 1;
  template <typename T>
  void Plus(const T* x, const T* delta, T* result) const {
    result[0] = x[0];
    result[1] = x[1] + delta[0];
  }
};

struct Pull {
  static constexpr int kResiduals = 2;
  template <typename T>
  void operator()(const T* x, T* residual) const {
    for (int i = 0; i < 2; ++i) residual[i] = x[i] - 3.0;
  }
};

TEST(FunctorFormsTest, TypesOfOneNameInTwoFilesStayApart) {
  std::vector<double> x(4);
  Problem problem;
  const Variable<2> along_x = testing::AddOnRailAlongX(problem, x.data());
  testing::PullToOne(problem, along_x);
  problem.AddResidual(Pull{}, along_x);
  problem.AddResidual(Pull{}, problem.AddVariable(&x[2], Rail{}));
  ASSERT_TRUE(Solve(problem).ok());
  EXPECT_THAT(x, Pointwise(DoubleNear(1e-3), {2, 0, 0, 3}));
}

// log x, which writes nothing where it is not defined.
struct AnalyticLogarithm {
  static constexpr int kResiduals = 2;
  template <typename T>
  bool operator()(const T* x, T* residual) const {
    if (x[0] <= 0.0) return false;
    residual[0] = residual[1] = log(x[0]);
    return true;
  }
  template <typename S>
  bool Linearize(const S* x, S* residual, S* by_x) const {
    by_x[0] = by_x[1] = 1 / x[0];
    residual[0] = residual[1] = 0;
    return (*this)(x, residual);
  }
};

TEST(FunctorFormsTest, LinearizeFailsByReturningFalse) {
  double x = -1;
  Problem problem;
  const ResidualId residual = problem.AddResidual(AnalyticLogarithm{}, problem.AddVariable<1>(&x));
  EXPECT_THAT(Solve(problem).status().message(), HasSubstr("is not finite"));
  EXPECT_THAT(problem.Evaluate(residual)->residual, ::testing::Each(::testing::IsNan()));
  x = 10;
  ASSERT_TRUE(Solve(problem).ok());
  EXPECT_NEAR(x, 1, 1e-8);
}

// As a functor is left while its Linearize is taken out, to compare with dual numbers.
template <int N>
struct PullWithTangentSizes : Pull {
  static constexpr int kTangentSizes[] = {N};
};

// Its array of sizes has no bound, and lies in a class template.
template <int N>
struct PullAlongY : PullWithTangentSizes<N> {
  template <typename S>
  void Linearize(const S* x, S* residual, S* by_step) const {
    (*this)(x, residual);
    by_step[0] = 0;
    by_step[1] = 1;
  }
};

TEST(FunctorFormsTest, TangentSizesConcernOnlyAnalyticJacobians) {
  std::vector<double> x(4);
  Problem problem;
  problem.AddResidual(PullWithTangentSizes<1>{}, problem.AddVariable(x.data(), Rail{}));
  problem.AddResidual(PullAlongY<1>{}, problem.AddVariable(&x[2], Rail{}));
  EXPECT_EQ(CheckJacobians(problem).message(), "");
  ASSERT_TRUE(Solve(problem).ok());
  EXPECT_THAT(x, Pointwise(DoubleNear(1e-3), {0, 3, 0, 3}));
}

struct Welsch {
  double scale;
  template <typename T>
  T operator()(const T& square) const {
    return -scale * scale * expm1(square / (-scale * scale));
  }
};

struct Offset {
  static constexpr int kResiduals = 1, kData = 1;
  template <typename S, typename T>
  void operator()(const S* sample, const T* x, T* residual) const {
    residual[0] = x[0] - sample[0];
  }
};

struct OwnOffset {
  static constexpr int kResiduals = 1;
  double sample;
  template <typename T>
  void operator()(const T* x, T* residual) const {
    residual[0] = x[0] - sample;
  }
};

TEST(FunctorFormsTest, EitherFormTakesALossOfItsOwn) {
  const std::vector<double> samples = {0.9, 1.1, 50};
  const std::vector<int32_t> zeros(3);
  for (const bool batched : {false, true}) {
    double x[] = {1.3};
    Problem problem;
    const Variables<1> mean = problem.AddVariables<1>(x);
    if (batched) {
      const Residuals batch =
          problem.AddResiduals(WithLoss<Offset, Welsch>{{}, {2}}, samples, mean.At(zeros));
      ASSERT_TRUE(problem.SetLoss(batch, {LossKind::kHuber}).ok());  // It has no effect.
    } else {
      for (const double sample : samples) {
        problem.AddResidual(WithLoss<OwnOffset, Welsch>{{sample}, {2}}, mean[0]);
      }
    }
    const Result<Summary> summary = Solve(problem);
    ASSERT_OK(summary);
    EXPECT_NEAR(x[0], 1, 1e-4);
    EXPECT_NEAR(summary->final_cost, 4 * (1 - std::exp(-0.01 / 4)) + 2, 1e-8);
  }
}

}  // namespace
}  // namespace piazzi
