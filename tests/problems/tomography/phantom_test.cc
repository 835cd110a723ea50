#include "piazzi/problems/tomography/phantom.h"

#include <gtest/gtest.h>

#include <cmath>

namespace piazzi::tomography {
namespace {

TEST(PhotonNoise, HasPoissonsMeanAndVarianceAtAnyDoseAndThreadCount) {
  constexpr int kPixels = 200000;
  for (const double photons : {3.0, 200.0, 1e5, 2e9, 1e12}) {
    Scan scan;
    scan.projections.assign(kPixels, 1);
    Scan alone = scan;
    ASSERT_TRUE(AddPhotonNoise(scan, photons, 1, Context({3})).ok());
    ASSERT_TRUE(AddPhotonNoise(alone, photons, 1, Context({1})).ok());
    EXPECT_EQ(scan.weights, alone.weights);

    const double expected = photons * std::exp(-1.0F);
    double mean = 0, variance = 0;
    for (const float count : scan.weights) {
      const double deviation = (count - expected) / std::sqrt(expected);
      mean += deviation / kPixels;
      variance += deviation * deviation / kPixels;
    }
    EXPECT_NEAR(mean, 0, 0.01) << photons;
    EXPECT_NEAR(variance, 1, 0.02) << photons;
  }
}

}  // namespace
}  // namespace piazzi::tomography
