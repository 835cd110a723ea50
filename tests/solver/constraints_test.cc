// Constraints through the C++ interface. Hock and Schittkowski's problems are among Python's tests.
#include <gmock/gmock.h>

#include <cmath>

#include "piazzi/problems/pose_graph/residuals.h"
#include "piazzi/solver/covariance.h"
#include "piazzi/solver/incremental.h"
#include "piazzi/solver/marginalize.h"
#include "piazzi/solver/solve.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// a . x
struct Along {
  static constexpr int kResiduals = 1, kData = 2;

  template <typename S, typename T>
  void operator()(const S* a, const T* x, T* value) const {
    value[0] = a[0] * x[0] + a[1] * x[1];
  }
};

struct Length {
  static constexpr int kResiduals = 1;

  template <typename T>
  void operator()(const T* x, T* value) const {
    value[0] = sqrt(x[0] * x[0] + x[1] * x[1]);
  }
};

// The nearest point to (3, 4).
class ConstraintsTest : public testing::OnEachDevice {
 protected:
  ConstraintsTest() { problem_.AddResidual(VectorPrior<2>{}, {3, 4}, point_); }

  Summary Solved(Options options = {}) {
    options.device = device();
    return *Solve(problem_, options, testing::SharedContext());
  }
  void ExpectAt(double x, double y) const {
    EXPECT_THAT(x_, ElementsAre(DoubleNear(x, 1e-4), DoubleNear(y, 1e-4)));
  }

  double x_[2] = {1, 0};
  Problem problem_;
  Variables<2> points_ = problem_.AddVariables<2>(x_);
  Variable<2> point_ = points_[0];
};
PIAZZI_ON_EACH_DEVICE(ConstraintsTest);

TEST_P(ConstraintsTest, GivesTheProjectionItsCostAndItsMultiplier) {
  const ResidualId disc = problem_.AddConstraint(Limits::AtMost(1), Length{}, point_);
  const Summary summary = Solved();
  EXPECT_EQ(summary.termination, Termination::kConverged);
  ExpectAt(0.6, 0.8);
  EXPECT_LT(summary.violation, 1e-8);
  EXPECT_NEAR(summary.final_cost, 8, 1e-6);
  EXPECT_EQ(*problem_.Cost(), summary.final_cost);
  EXPECT_THAT(problem_.Evaluate(disc)->residual, ElementsAre(DoubleNear(1, 1e-8)));
  ASSERT_EQ(summary.multipliers.size(), 1);
  EXPECT_EQ(summary.multipliers[0].constraint, disc);
  EXPECT_THAT(summary.multipliers[0].values, ElementsAre(DoubleNear(4, 1e-3)));

  // Only the tangent of the circle is uncertain.
  EXPECT_THAT(*EstimateCovariance(problem_)->Marginal(point_),
              ::testing::Pointwise(DoubleNear(1e-3), {0.64, -0.48, -0.48, 0.36}));
  EXPECT_THAT(Marginalize(problem_, point_).status().message(), HasSubstr("is a constraint"));
  ASSERT_TRUE(problem_.SetLimits(disc, Limits::Between(6, 10)).ok());
  EXPECT_THAT(Solved().multipliers[0].values, ElementsAre(DoubleNear(-1, 1e-3)));
  ASSERT_TRUE(problem_.SetEnabled(disc, false).ok());
  Solved();
  ExpectAt(3, 4);
}

TEST_P(ConstraintsTest, ABatchHasLimitsForEachMember) {
  const double normals[] = {1, 0, 0, 1, 1, 1};
  const int32_t zeros[3] = {};
  problem_.AddConstraints({{-HUGE_VAL}, {1, 9, 4}}, Along{}, normals, points_.At(zeros));
  const Summary summary = Solved();
  ExpectAt(1, 3);
  EXPECT_THAT(summary.multipliers.at(0).values,
              ElementsAre(DoubleNear(1, 1e-4), 0, DoubleNear(1, 1e-4)));
}

TEST_P(ConstraintsTest, ResidualsAndConstraintsShareAPool) {
  const ResidualId first = problem_.AddResidual(Along{}, {1, 1}, point_);
  problem_.AddConstraint(Limits::EqualTo(2), Along{}, {1, 0}, point_);
  problem_.AddResidual(Along{}, {0, 1}, point_);
  ASSERT_TRUE(problem_.Remove(first).ok());
  EXPECT_TRUE(Update(problem_)->full_solve);
  ExpectAt(2, 2);
}

TEST_P(ConstraintsTest, ReportsWhatIsInfeasibleAndRefusesBadLimits) {
  EXPECT_FALSE(problem_.AddConstraint(Limits::Between(2, 1), Length{}, point_).ok());
  EXPECT_THAT(problem_.TakeError().message(), HasSubstr("hold no number"));
  EXPECT_EQ(problem_.residual_count(), 1);
  problem_.AddConstraint(Limits::AtMost(0), Along{}, {1, 0}, point_);
  problem_.AddConstraint(Limits::AtLeast(1), Along{}, {1, 0}, point_);
  const Summary summary = Solved();
  EXPECT_EQ(summary.termination, Termination::kInfeasible);
  EXPECT_NEAR(summary.violation, 0.5, 1e-3);
}

TEST_P(ConstraintsTest, AnExceptionLeavesTheValues) {
  problem_.AddConstraint(Limits::AtMost(1), Length{}, point_);
  Options options;
  options.callback = [](const Iteration& round) {
    return round.index < 2 ? Action::kContinue : throw std::logic_error("stop");
  };
  EXPECT_THROW(Solved(options), std::logic_error);
  EXPECT_THAT(x_, ElementsAre(1, 0));
}

}  // namespace
}  // namespace piazzi
