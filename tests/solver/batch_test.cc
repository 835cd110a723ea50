#include "piazzi/solver/batch.h"

#include <gmock/gmock.h>

#include <cmath>
#include <vector>

#include "piazzi/solver/covariance.h"
#include "piazzi/solver/solve.h"
#include "tests/solver/batch_fits.h"
#include "tests/support/environment.h"

namespace piazzi::testing {
namespace {

constexpr int64_t kFits = 70, kSamples = 12, kEach = 2 * kSamples;

std::vector<double> Curves() {
  std::vector<double> data;
  for (int64_t k = 0; k < kFits * kSamples; ++k) {
    const int64_t fit = k / kSamples;
    const double time = 0.25 * static_cast<double>(k % kSamples),
                 rate = 0.5 + 0.02 * static_cast<double>(fit);
    data.insert(data.end(), {time, 3 * std::exp(-rate * time) + 0.1 * std::sin(k * k)});
  }
  return data;
}

using BatchTest = OnEachDevice;
PIAZZI_ON_EACH_DEVICE(BatchTest);

TEST_P(BatchTest, EachFitEndsWhereItsOwnProblemDoes) {
  const std::vector<double> data = Curves(), upper = {HUGE_VAL, 1.5};
  std::vector<double> weights(kSamples, 2);
  weights[1] = 0.5;
  for (const bool plain : {true, false}) {
    BatchOptions options;
    options.device = device();
    options.function_tolerance = 1e-14;
    options.covariances = true;
    if (!plain) {
      options.loss = {LossKind::kCauchy, 0.1};
      options.weights = weights;
      options.upper = upper;
    }
    std::vector<double> x(2 * kFits, 1);
    const Result<BatchSummary> summary =
        SolveBatch<2>(DecaySample{}, x, data, options, SharedContext());
    ASSERT_OK(summary);
    EXPECT_EQ(summary->device, device());
    EXPECT_THAT(summary->status, ::testing::Each(FitStatus::kConverged));

    for (int64_t fit = 0; fit < kFits; fit += 23) {
      double own[] = {1, 1};
      Problem problem;
      const Variable<2> variable = problem.AddVariable<2>(own);
      for (int64_t k = 0; k < kSamples; ++k) {
        const double* sample = &data[fit * kEach + 2 * k];
        const ResidualId residual =
            problem.AddResidual(DecaySample{}, {sample[0], sample[1]}, variable);
        ASSERT_TRUE(problem.SetLoss(residual, options.loss).ok());
        ASSERT_TRUE(problem.SetWeight(residual, plain ? 1 : weights[k]).ok());
      }
      ASSERT_TRUE(problem.SetBounds(variable, 1, -HUGE_VAL, plain ? HUGE_VAL : upper[1]).ok());
      Options tight;
      tight.function_tolerance = 1e-14;
      EXPECT_NEAR(summary->costs[fit], Solve(problem, tight)->final_cost, 1e-11);
      EXPECT_NEAR(x[2 * fit], own[0], 1e-6);
      EXPECT_NEAR(x[2 * fit + 1], own[1], 1e-6);
      if (!plain) continue;
      const std::vector<double> covariance =
          *EstimateCovariance(problem, {}, SharedContext())->Marginal(variable);
      for (int k = 0; k < 4; ++k)
        EXPECT_NEAR(summary->covariances[4 * fit + k], covariance[k], 1e-6);
    }
  }
}

TEST(Batch, RefusesArraysThatDoNotFit) {
  std::vector<double> x(2 * kFits, 1), data = Curves(), three(3), high = {2, 2}, low = {1, 1};
  const auto message = [&](const BatchOptions& options) {
    return SolveBatch<2>(DecaySample{}, x, data, options).status().message();
  };
  BatchOptions options;
  options.weights = three;
  EXPECT_THAT(message(options), ::testing::HasSubstr("weights has 3 numbers"));
  options = {};
  options.lower = high;
  options.upper = low;
  EXPECT_THAT(message(options), ::testing::HasSubstr("lower bound 0 is above"));
  data.pop_back();
  EXPECT_THAT(message({}), ::testing::HasSubstr("data has"));
  EXPECT_THAT(x, ::testing::Each(1));
}

}  // namespace
}  // namespace piazzi::testing
