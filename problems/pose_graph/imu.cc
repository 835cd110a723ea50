#include "piazzi/problems/pose_graph/imu.h"

#include <absl/strings/str_cat.h>

#include <Eigen/Cholesky>
#include <cmath>
#include <utility>

namespace piazzi {
namespace {

using Vector3 = Vector<double, 3>;
using Matrix3 = Matrix<double, 3, 3>;

// The first rows of the parts of the residual.
constexpr int kPosition = 0, kRotation = 3, kVelocity = 6, kBias = 9;

// For the larger products, which Matrix would unroll.
template <int kRows, int kColumns>
using EigenMatrix =
    Eigen::Matrix<double, kRows, kColumns, kColumns == 1 ? Eigen::ColMajor : Eigen::RowMajor>;
template <int kRows, int kColumns>
auto View(Matrix<double, kRows, kColumns>& matrix) {
  return Eigen::Map<EigenMatrix<kRows, kColumns>>(matrix.entries);
}

Matrix3 RightJacobian(const Vector3& turn) {
  return internal::MeanRotation(Dot(turn, turn)).ToMatrix(-turn);
}

// The motion that other biases would have given.
struct CorrectedMotion {
  CorrectedMotion(const internal::ImuMotion& motion, const double* bias) {
    const auto change = motion.by_bias * (Vector<double, 6>::Load(bias) - motion.bias);
    position = motion.position + Vector3::Load(&change[kPosition]);
    velocity = motion.velocity + Vector3::Load(&change[kVelocity]);
    turn = Vector3::Load(&change[kRotation]);
    rotation = motion.rotation * SO3<double>::Exp(turn);
  }

  Vector3 position{}, velocity{}, turn{};
  SO3<double> rotation{};
};

// result = whitening * matrix, whose many zeros are skipped.
template <int kWidth>
void Whiten(const Matrix<double, 15, 15>& whitening, const Matrix<double, 15, kWidth>& matrix,
            double* result) {
  for (int row = 0; row < 15; ++row) {
    Vector<double, kWidth> sum{};
    for (int k = row < kBias ? 0 : row; k <= row; ++k) {
      sum = sum + whitening(row, k) * Vector<double, kWidth>::Load(&matrix(k, 0));
    }
    sum.Store(result + static_cast<ptrdiff_t>(row) * kWidth);
  }
}

}  // namespace

void ImuResidual::Evaluate(const std::array<const double*, 6>& variables, double* residual,
                           const std::array<double*, 6>& jacobians) const {
  const auto [pose_a, velocity_a, bias_a, pose_b, velocity_b, bias_b] = variables;
  const SE3<double> a = SE3<double>::Load(pose_a), b = SE3<double>::Load(pose_b);
  const double time = motion_.seconds;
  const Vector3 speed = Vector3::Load(velocity_a), fall = time * motion_.gravity;
  const Matrix3 back = a.rotation.ToMatrix().Transposed();
  const Vector3 moved = back * (b.translation - a.translation - time * (speed + 0.5 * fall));
  const Vector3 gained = back * (Vector3::Load(velocity_b) - speed - fall);
  const CorrectedMotion expected(motion_, bias_a);
  const SO3<double> turned = a.rotation.Between(b.rotation);
  const SO3<double> turn_error = expected.rotation.Between(turned);

  Vector<double, 15> error;
  error.SetBlock(kPosition, 0, moved - expected.position);
  error.SetBlock(kRotation, 0, turn_error.Log());
  error.SetBlock(kVelocity, 0, gained - expected.velocity);
  error.SetBlock(kBias, 0, Vector<double, 6>::Load(bias_b) - Vector<double, 6>::Load(bias_a));
  Whiten(whitening_, error, residual);
  if (jacobians[0] == nullptr) return;

  const Matrix3 by_turn = turn_error.LogJacobian(), relative = turned.ToMatrix();
  Matrix<double, 15, 6> by_pose_a{}, by_pose_b{}, by_bias_a{}, by_bias_b{};
  Matrix<double, 15, 3> by_velocity_a{}, by_velocity_b{};
  by_pose_a.SetBlock(kPosition, 0, -Matrix3::Identity());
  by_pose_a.SetBlock(kPosition, 3, CrossMatrix(moved));
  by_pose_a.SetBlock(kRotation, 3, -(by_turn * relative.Transposed()));
  by_pose_a.SetBlock(kVelocity, 3, CrossMatrix(gained));
  by_velocity_a.SetBlock(kPosition, 0, -time * back);
  by_velocity_a.SetBlock(kVelocity, 0, -back);
  by_bias_a.SetBlock(0, 0, -motion_.by_bias);
  by_bias_a.SetBlock(kRotation, 0,
                     by_turn * turn_error.ToMatrix().Transposed() * RightJacobian(expected.turn) *
                         Matrix<double, 3, 6>::Load(&by_bias_a(kRotation, 0)));
  by_bias_a.SetBlock(kBias, 0, -Matrix<double, 6, 6>::Identity());
  by_pose_b.SetBlock(kPosition, 0, relative);
  by_pose_b.SetBlock(kRotation, 3, by_turn);
  by_velocity_b.SetBlock(kVelocity, 0, back);
  by_bias_b.SetBlock(kBias, 0, Matrix<double, 6, 6>::Identity());
  Whiten(whitening_, by_pose_a, jacobians[0]);
  Whiten(whitening_, by_velocity_a, jacobians[1]);
  Whiten(whitening_, by_bias_a, jacobians[2]);
  Whiten(whitening_, by_pose_b, jacobians[3]);
  Whiten(whitening_, by_velocity_b, jacobians[4]);
  Whiten(whitening_, by_bias_b, jacobians[5]);
}

ImuPreintegration::ImuPreintegration(const ImuModel& model, const double* bias) : model_(model) {
  motion_.gravity = Vector3::Load(model.gravity.data());
  motion_.bias = Vector<double, 6>::Load(bias);
}

Status ImuPreintegration::Add(const double* acceleration, const double* angular_velocity,
                              double seconds) {
  if (!(seconds > 0 && std::isfinite(seconds))) {
    return InvalidInput(absl::StrCat("an IMU sample lasts ", seconds, " s; it must be above 0"));
  }
  const Vector3 force = Vector3::Load(acceleration) - Vector3::Load(&motion_.bias[0]);
  const Vector3 turn =
      seconds * (Vector3::Load(angular_velocity) - Vector3::Load(&motion_.bias[3]));
  if (!std::isfinite(Dot(force, force) + Dot(turn, turn))) {
    return InvalidInput("an IMU sample, or the bias, is not finite");
  }
  // The force is applied at the attitude halfway through the interval, which is of second order.
  const SO3<double> half = SO3<double>::Exp(0.5 * turn), whole = half * half;
  const Matrix3 middle = (motion_.rotation * half).ToMatrix();
  const Vector3 push = seconds * (middle * force);

  // How the errors pass from before the sample to after it, and how the sample's own enter.
  const Matrix3 push_by_turn = -seconds * (motion_.rotation.ToMatrix() * CrossMatrix(half * force));
  auto transition = Matrix<double, 9, 9>::Identity();
  transition.SetBlock(kPosition, kRotation, 0.5 * seconds * push_by_turn);
  transition.SetBlock(kPosition, kVelocity, seconds * Matrix3::Identity());
  transition.SetBlock(kRotation, kRotation, whole.ToMatrix().Transposed());
  transition.SetBlock(kVelocity, kRotation, push_by_turn);
  Matrix<double, 3, 6> push_by_sample;
  push_by_sample.SetBlock(0, 0, seconds * middle);
  push_by_sample.SetBlock(
      0, 3, -0.5 * seconds * seconds * (middle * CrossMatrix(force) * RightJacobian(0.5 * turn)));
  Matrix<double, 9, 6> by_sample{};
  by_sample.SetBlock(kPosition, 0, 0.5 * seconds * push_by_sample);
  by_sample.SetBlock(kRotation, 3, seconds * RightJacobian(turn));
  by_sample.SetBlock(kVelocity, 0, push_by_sample);

  View(motion_.by_bias) = (View(transition).lazyProduct(View(motion_.by_bias))).eval();
  View(motion_.by_bias) -= View(by_sample);
  EigenMatrix<9, 6> noise = View(by_sample) / std::sqrt(seconds);
  noise.leftCols<3>() *= model_.accelerometer_noise;
  noise.rightCols<3>() *= model_.gyroscope_noise;
  const EigenMatrix<9, 9> carried = View(transition).lazyProduct(View(covariance_));
  View(covariance_) = carried.lazyProduct(View(transition).transpose());
  View(covariance_) += noise.lazyProduct(noise.transpose());
  // White noise also moves the position in ways that its mean over the interval does not show.
  View(covariance_).diagonal().head<3>().array() +=
      model_.accelerometer_noise * model_.accelerometer_noise * seconds * seconds * seconds / 12;

  motion_.position = motion_.position + seconds * (motion_.velocity + 0.5 * push);
  motion_.velocity = motion_.velocity + push;
  motion_.rotation = motion_.rotation * whole;
  motion_.seconds += seconds;
  return {};
}

void ImuPreintegration::Predict(const double* pose, const double* velocity, const double* bias,
                                double* next_pose, double* next_velocity) const {
  const CorrectedMotion motion(motion_, bias);
  const SE3<double> start = SE3<double>::Load(pose);
  const Vector3 speed = Vector3::Load(velocity), fall = motion_.seconds * motion_.gravity;
  SE3<double> end = start * SE3<double>{motion.position, motion.rotation};
  end.translation = end.translation + motion_.seconds * (speed + 0.5 * fall);
  end.Store(next_pose);
  (speed + fall + start.rotation * motion.velocity).Store(next_velocity);
}

Result<ImuResidual> ImuPreintegration::Residual() const {
  for (const auto& [name, density] :
       {std::pair{"accelerometer_noise", model_.accelerometer_noise},
        std::pair{"gyroscope_noise", model_.gyroscope_noise},
        std::pair{"accelerometer_bias_walk", model_.accelerometer_bias_walk},
        std::pair{"gyroscope_bias_walk", model_.gyroscope_bias_walk}}) {
    if (!(density > 0 && std::isfinite(density))) {
      return InvalidInput(
          absl::StrCat("ImuModel::", name, " is ", density, "; it must be above 0"));
    }
  }
  if (motion_.seconds == 0) return InvalidInput("an IMU residual needs at least one sample");
  const Eigen::LLT<EigenMatrix<9, 9>> factor{EigenMatrix<9, 9>(covariance_.entries)};
  if (factor.info() != Eigen::Success) {
    return NumericalFailure("the covariance of the IMU samples is not positive definite");
  }
  ImuResidual residual;
  residual.motion_ = motion_;
  auto whitening = View(residual.whitening_);
  whitening.topLeftCorner<9, 9>() = factor.matrixL().solve(EigenMatrix<9, 9>::Identity());
  const double root = std::sqrt(motion_.seconds);
  whitening.diagonal().segment<3>(kBias).fill(1 / (model_.accelerometer_bias_walk * root));
  whitening.diagonal().tail<3>().fill(1 / (model_.gyroscope_bias_walk * root));
  return residual;
}

}  // namespace piazzi
