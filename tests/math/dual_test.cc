// Dual numbers, on doubles and on lanes, against central differences; and the losses' formulas.
#include "piazzi/math/dual.h"

#include <gtest/gtest.h>

#include "piazzi/base/lanes.h"
#include "piazzi/math/loss.h"

namespace piazzi {
namespace {

template <typename Function>
void ExpectDerivative(const char* name, const Function& function, double x) {
  constexpr double kStep = 1e-6;
  SCOPED_TRACE(::testing::Message() << name << " at " << x);
  const double slope = (function(x + kStep) - function(x - kStep)) / (2 * kStep);
  const Dual<double, 1> scalar = function(Dual<double, 1>(x, 0));
  EXPECT_NEAR(scalar.value, function(x), 1e-14);
  EXPECT_NEAR(scalar.partial[0], slope, 1e-7);
  const Dual<Lanes, 1> wide = function(Dual<Lanes, 1>(Lanes(x), 0));
  double value[kLanes], partial[kLanes];
  StoreLanes(wide.value, value);
  StoreLanes(wide.partial[0], partial);
  EXPECT_NEAR(value[kLanes - 1], scalar.value, 1e-14);
  EXPECT_NEAR(partial[kLanes - 1], scalar.partial[0], 1e-13);
}

#define EXPECT_DERIVATIVE(expression)      \
  for (const double at : {0.05, 0.4, 0.9}) \
  ExpectDerivative(                        \
      #expression, [](auto x) { return expression; }, at)

TEST(DualTest, MatchesDifferences) {
  EXPECT_DERIVATIVE((x * x - 2.0) / (1.0 + x) - 3.0 / (2.0 - x));
  EXPECT_DERIVATIVE(sqrt(x) * abs(x - 0.5));
  EXPECT_DERIVATIVE(sin(7.0 * x) + cos(-9.0 * x) + tan(x));
  EXPECT_DERIVATIVE(asin(x) - 2.0 * acos(x) + atan(3.0 * x));
  EXPECT_DERIVATIVE(atan2(x, x * x - 0.5));
  EXPECT_DERIVATIVE(exp(x) + log(x) + log1p(x));
  EXPECT_DERIVATIVE(pow(x, 2.5) + pow(x, x));
  EXPECT_DERIVATIVE(Select(x > 0.5, x * x, -x));
}

TEST(LossTest, HasItsFormulaAndItsSlope) {
  constexpr double kScale = 2, kSquare = 9;
  const std::pair<LossKind, double> values[] = {{LossKind::kSquared, 9},
                                                {LossKind::kHuber, 8},
                                                {LossKind::kSoftL1, 8 * (std::sqrt(3.25) - 1)},
                                                {LossKind::kCauchy, 4 * std::log(3.25)},
                                                {LossKind::kArctan, 4 * std::atan(2.25)},
                                                {LossKind::kTukey, 4.0 / 3},
                                                {LossKind::kGemanMcClure, 36.0 / 13}};
  for (const auto& [kind, value] : values) {
    const Loss loss{kind, kScale};
    EXPECT_NEAR(loss(kSquare), value, 1e-14);
    EXPECT_NEAR(loss(1e-9), 1e-9, 1e-17);
    for (const double at : {1.0, kSquare}) ExpectDerivative("a loss", loss, at);
  }
}

}  // namespace
}  // namespace piazzi
