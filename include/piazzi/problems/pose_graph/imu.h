// Sums an IMU's samples between two keyframes into one residual, after Forster, Carlone, Dellaert
// and Scaramuzza's preintegration on the manifold. Units are metres, radians and seconds.
//
// A keyframe has three variables: the IMU's SE3 pose, its velocity in the world, and six biases
// (the accelerometer's, then the gyroscope's), which are what a sensor adds to the truth.
#pragma once

#include <array>

#include "piazzi/base/status.h"
#include "piazzi/evaluation/manifolds.h"

namespace piazzi {

// The noise of an IMU, and gravity in the world's frame.
struct ImuModel {
  // Noise densities, as data sheets give them. All four must be set.
  double accelerometer_noise = 0;      // m / s^2 / sqrt(Hz)
  double gyroscope_noise = 0;          // rad / s / sqrt(Hz)
  double accelerometer_bias_walk = 0;  // m / s^3 / sqrt(Hz)
  double gyroscope_bias_walk = 0;      // rad / s^2 / sqrt(Hz)
  std::array<double, 3> gravity = {0, 0, -9.80665};
};

namespace internal {

// The motion since the first keyframe, in that keyframe's frame and without gravity. Its errors
// are in the order position, rotation, velocity.
struct ImuMotion {
  double seconds = 0;
  Vector<double, 3> gravity{}, position{}, velocity{};
  SO3<double> rotation = SO3<double>::Identity();
  Vector<double, 6> bias{};  // That it was integrated with.
  Matrix<double, 9, 6> by_bias{};
};

}  // namespace internal

// Variables: pose, velocity and biases of the first keyframe, then of the second. Residual: the
// errors of position, rotation and velocity, and the change of the biases, all whitened. The
// samples are not integrated again when the biases change: the sum is corrected to first order.
class ImuResidual {
 public:
  static constexpr int kResiduals = 15;
  static constexpr int kTangentSizes[] = {6, 3, 6, 6, 3, 6};

  void operator()(const double* pose_a, const double* velocity_a, const double* bias_a,
                  const double* pose_b, const double* velocity_b, const double* bias_b,
                  double* residual) const {
    Evaluate({pose_a, velocity_a, bias_a, pose_b, velocity_b, bias_b}, residual, {});
  }
  // Gives the residual and its Jacobian by each variable's tangent vector.
  template <typename S>
  void Linearize(const S* pose_a, const S* velocity_a, const S* bias_a, const S* pose_b,
                 const S* velocity_b, const S* bias_b, S* residual, S* by_pose_a, S* by_velocity_a,
                 S* by_bias_a, S* by_pose_b, S* by_velocity_b, S* by_bias_b) const {
    Evaluate({pose_a, velocity_a, bias_a, pose_b, velocity_b, bias_b}, residual,
             {by_pose_a, by_velocity_a, by_bias_a, by_pose_b, by_velocity_b, by_bias_b});
  }

 private:
  friend class ImuPreintegration;
  ImuResidual() = default;

  void Evaluate(const std::array<const double*, 6>& variables, double* residual,
                const std::array<double*, 6>& jacobians) const;

  internal::ImuMotion motion_;
  Matrix<double, 15, 15> whitening_{};  // Lower triangular.
};

// Collects the samples between two keyframes, and makes their ImuResidual.
class ImuPreintegration {
 public:
  // `bias` is the best estimate so far of the first keyframe's six biases.
  ImuPreintegration(const ImuModel& model, const double* bias);

  // Adds a sample, which is taken as the mean over an interval of `seconds`. An accelerometer at
  // rest reads minus gravity. A refused sample changes nothing.
  Status Add(const double* acceleration, const double* angular_velocity, double seconds);

  // Where the samples lead from the first keyframe: a starting value for the second.
  void Predict(const double* pose, const double* velocity, const double* bias, double* next_pose,
               double* next_velocity) const;

  // Makes the residual of the samples so far. It is an error if there is no sample, or if a noise
  // density is not positive.
  Result<ImuResidual> Residual() const;

 private:
  ImuModel model_;
  internal::ImuMotion motion_;
  Matrix<double, 9, 9> covariance_{};
};

}  // namespace piazzi
