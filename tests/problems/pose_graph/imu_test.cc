#include "piazzi/problems/pose_graph/imu.h"

#include <gmock/gmock.h>

#include <random>

#include "piazzi/solver/check_jacobians.h"
#include "tests/support/environment.h"

namespace piazzi {
namespace {

using ::testing::HasSubstr;
using Vector3 = Vector<double, 3>;
using Bias = Vector<double, 6>;

constexpr ImuModel kModel{2e-3, 2e-4, 3e-3, 2e-5};
constexpr Bias kBias{0.05, -0.1, 0.02, 0.003, -0.002, 0.001};
constexpr int kSamples = 200;

// One second of a climbing turn, known in closed form, with the IMU mounted askew.
struct Flight {
  static SO3<double> Attitude(double t) {
    return SO3<double>::Exp({0, 0, t}) * SO3<double>::Exp({0.4, -0.7, 0.2});
  }
  static Vector<double, 7> Pose(double t) {
    Vector<double, 7> pose;
    SE3<double>{{3 * cos(t), 3 * sin(t), t * t}, Attitude(t)}.Store(pose.entries);
    return pose;
  }
  static Vector3 Velocity(double t) { return {-3 * sin(t), 3 * cos(t), 2 * t}; }

  static ImuPreintegration Integrate(const Bias& assumed, std::mt19937* random = nullptr) {
    ImuPreintegration sum(kModel, assumed.entries);
    for (int i = 0; i < kSamples; ++i) {
      const double t = (i + 0.5) / kSamples;
      Bias sample;
      sample.SetBlock(0, 0, Attitude(t).Local({-3 * cos(t), -3 * sin(t), 2 + 9.80665}));
      sample.SetBlock(3, 0, Attitude(t).Local({0, 0, 1}));
      sample = sample + kBias;
      for (int k = 0; random != nullptr && k < 6; ++k) {
        const double density = k < 3 ? kModel.accelerometer_noise : kModel.gyroscope_noise;
        sample[k] += std::normal_distribution(0.0, density * sqrt(kSamples))(*random);
      }
      EXPECT_TRUE(sum.Add(&sample[0], &sample[3], 1.0 / kSamples).ok());
    }
    return sum;
  }

  static double SquaredError(const ImuPreintegration& sum, const Bias& last_bias = kBias) {
    Vector<double, 15> residual;
    (*sum.Residual())(Pose(0).entries, Velocity(0).entries, kBias.entries, Pose(1).entries,
                      Velocity(1).entries, last_bias.entries, residual.entries);
    return Dot(residual, residual);
  }
};

TEST(ImuTest, PredictsAKnownFlightAndCorrectsForTheBias) {
  for (const auto& [assumed, tolerance] : {std::pair{kBias, 1e-5}, std::pair{Bias{}, 3e-4}}) {
    Vector<double, 7> pose;
    Vector3 velocity;
    Flight::Integrate(assumed).Predict(Flight::Pose(0).entries, Flight::Velocity(0).entries,
                                       kBias.entries, pose.entries, velocity.entries);
    for (int i = 0; i < 7; ++i) EXPECT_NEAR(pose[i], Flight::Pose(1)[i], tolerance);
    for (int i = 0; i < 3; ++i) EXPECT_NEAR(velocity[i], Flight::Velocity(1)[i], tolerance);
  }
}

TEST(ImuTest, WhitenedErrorsHaveUnitVariance) {
  constexpr int kFlights = 300;
  std::mt19937 random(1);
  double sum = 0;
  for (int i = 0; i < kFlights; ++i) sum += Flight::SquaredError(Flight::Integrate(kBias, &random));
  EXPECT_NEAR(sum / kFlights, 9, 0.75);  // Three standard deviations.

  const Bias walked =
      kBias + Bias{kModel.accelerometer_bias_walk, 0, 0, 0, 0, 2 * kModel.gyroscope_bias_walk};
  EXPECT_NEAR(Flight::SquaredError(Flight::Integrate(kBias), walked), 1 + 4, 1e-3);
}

TEST(ImuTest, JacobiansMatchFiniteDifferences) {
  Vector<double, 7> poses[] = {Flight::Pose(0.1), Flight::Pose(1.7)};
  Vector3 velocities[] = {{1, 2, 3}, {-2, 0.5, 1}};
  Bias biases[] = {30 * kBias, -kBias};
  Problem problem;
  problem.AddResidual(
      *Flight::Integrate(kBias).Residual(), problem.AddVariable(poses[0].entries, SE3Manifold{}),
      problem.AddVariable<3>(velocities[0].entries), problem.AddVariable<6>(biases[0].entries),
      problem.AddVariable(poses[1].entries, SE3Manifold{}),
      problem.AddVariable<3>(velocities[1].entries), problem.AddVariable<6>(biases[1].entries));
  EXPECT_EQ(CheckJacobians(problem).message(), "");
}

TEST(ImuTest, RefusesBadSamplesAndWorksWithOne) {
  const Vector3 zero{}, broken{0, NAN, 0};
  ImuPreintegration sum(kModel, kBias.entries);
  EXPECT_THAT(sum.Add(zero.entries, zero.entries, 0).message(), HasSubstr("lasts 0 s"));
  EXPECT_THAT(sum.Add(zero.entries, broken.entries, 1).message(), HasSubstr("not finite"));
  EXPECT_THAT(sum.Residual().status().message(), HasSubstr("at least one sample"));
  EXPECT_TRUE(sum.Add(zero.entries, zero.entries, 0.005).ok());
  EXPECT_TRUE(sum.Residual().ok());
  EXPECT_THAT(ImuPreintegration({}, kBias.entries).Residual().status().message(),
              HasSubstr("accelerometer_noise"));
}

}  // namespace
}  // namespace piazzi
