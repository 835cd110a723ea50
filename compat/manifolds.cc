#include "compat/manifolds.h"

#include <absl/container/fixed_array.h>

#include <algorithm>
#include <numeric>

#include "ceres/internal/rotation_arrays.h"
#include "ceres/product_manifold.h"
#include "compat/numerics/sphere_frame.h"
#include "compat/problem/access.h"

namespace ceres {
namespace internal {
namespace {

namespace rotation = piazzi::internal::rotation;
using piazzi::internal::SphereFrame;

class ParameterizationAsManifold final : public Manifold {
 public:
  explicit ParameterizationAsManifold(const LocalParameterization& source) : source_(source) {}

  int AmbientSize() const override { return source_.GlobalSize(); }
  int TangentSize() const override { return source_.LocalSize(); }
  bool Plus(const double* x, const double* delta, double* x_plus_delta) const override {
    return source_.Plus(x, delta, x_plus_delta);
  }
  bool PlusJacobian(const double* x, double* jacobian) const override {
    return source_.ComputeJacobian(x, jacobian);
  }
  bool RightMultiplyByPlusJacobian(const double* x, int num_rows, const double* ambient_matrix,
                                   double* tangent_matrix) const override {
    return source_.MultiplyByJacobian(x, num_rows, ambient_matrix, tangent_matrix);
  }
  bool Minus(const double* /*y*/, const double* /*x*/, double* /*y_minus_x*/) const override {
    return false;
  }
  bool MinusJacobian(const double* /*x*/, double* /*jacobian*/) const override { return false; }

 private:
  const std::vector<int>* moving_coordinates() const override {
    return Access::MovingCoordinates(source_);
  }

  const LocalParameterization& source_;
};

class ParameterizationProduct final : public Product {
 public:
  explicit ParameterizationProduct(const std::vector<LocalParameterization*>& parts)
      : owned_(parts.begin(), parts.end()) {
    for (const LocalParameterization* part : parts) parts_.push_back(AsManifold(*part));
    parts_.emplace_back();
  }

 private:
  const Manifold* Part(size_t index) const override { return parts_[index].get(); }

  std::vector<std::unique_ptr<LocalParameterization>> owned_;
  std::vector<std::unique_ptr<Manifold>> parts_;
};

// Writes `factor` times the frame's tangent axes into a matrix, with these strides between axes and
// between their coordinates.
void WriteAxes(const SphereFrame& frame, int size, double factor, double* corner, int axis_stride,
               int coordinate_stride) {
  for (int axis = 0; axis < size - 1; ++axis) {
    for (int k = 0; k < size; ++k)
      corner[axis * axis_stride + k * coordinate_stride] = factor * frame.Axis(axis, k);
  }
}

}  // namespace

std::unique_ptr<Manifold> AsManifold(const LocalParameterization& parameterization) {
  return std::make_unique<ParameterizationAsManifold>(parameterization);
}

Manifold* MakeProduct(const std::vector<LocalParameterization*>& parts) {
  return new ParameterizationProduct(parts);
}

void Multiply(const double* left, const double* right, int rows, int inner, int columns,
              double* product) {
  for (int row = 0; row < rows; ++row, product += columns) {
    std::fill_n(product, columns, 0.0);
    for (int k = 0; k < inner; ++k, ++left) {
      for (int column = 0; column < columns; ++column)
        product[column] += *left * right[k * columns + column];
    }
  }
}

void CopyBlock(const double* block, int rows, int columns, double* corner, int stride) {
  for (int row = 0; row < rows; ++row, block += columns, corner += stride)
    std::copy_n(block, columns, corner);
}

const std::vector<int>* ManifoldAsParameterization::moving_coordinates() const {
  return Access::MovingCoordinates(*manifold_);
}

std::array<double, 4> UnitQuaternions::Load(const double* stored) const {
  return {stored[Place(0)], stored[Place(1)], stored[Place(2)], stored[Place(3)]};
}

bool UnitQuaternions::Plus(const double* x, const double* delta, double* x_plus_delta) const {
  double turn[4];
  rotation::Exp(delta, turn);
  rotation::Multiply(turn, Load(x).data(), turn);
  for (int k = 0; k < 4; ++k) x_plus_delta[Place(k)] = turn[k];
  return true;
}

bool UnitQuaternions::PlusJacobian(const double* x, double* jacobian) const {
  const std::array<double, 4> q = Load(x);
  const double rows[4][3] = {
      {-q[1], -q[2], -q[3]}, {q[0], q[3], -q[2]}, {-q[3], q[0], q[1]}, {q[2], -q[1], q[0]}};
  for (int k = 0; k < 4; ++k) std::copy_n(rows[k], 3, jacobian + 3 * Place(k));
  return true;
}

bool UnitQuaternions::Minus(const double* y, const double* x, double* y_minus_x) const {
  const std::array<double, 4> q = Load(x);
  double turn[4] = {q[0], -q[1], -q[2], -q[3]};
  rotation::Multiply(Load(y).data(), turn, turn);
  rotation::Log(turn, y_minus_x);
  return true;
}

bool UnitQuaternions::MinusJacobian(const double* x, double* jacobian) const {
  double plus[4 * 3];
  PlusJacobian(x, plus);
  for (int entry = 0; entry < 4 * 3; ++entry) jacobian[entry % 3 * 4 + entry / 3] = plus[entry];
  return true;
}

Sphere::Sphere(int size, double share) : size_(size), share_(share) {
  if (size >= 2) return;
  LOG(ERROR) << "A sphere or a line needs at least 2 dimensions, not " << size;
  size_ = -1;
}

bool Sphere::Plus(const double* x, const double* delta, double* x_plus_delta) const {
  SphereFrame(x, size_).Walk(delta, share_, x_plus_delta);
  return true;
}

bool Sphere::PlusJacobian(const double* x, double* jacobian) const {
  const SphereFrame frame(x, size_);
  WriteAxes(frame, size_, share_ * frame.radius(), jacobian, 1, size_ - 1);
  return true;
}

bool Sphere::Minus(const double* y, const double* x, double* y_minus_x) const {
  SphereFrame(x, size_).StepTo(y, share_, y_minus_x);
  return true;
}

bool Sphere::MinusJacobian(const double* x, double* jacobian) const {
  const SphereFrame frame(x, size_);
  WriteAxes(frame, size_, 1 / (share_ * frame.radius()), jacobian, size_, 1);
  return true;
}

bool Lines::Plus(const double* x, const double* delta, double* x_plus_delta) const {
  const int size = directions_.AmbientSize();
  absl::FixedArray<double> shift(size, 0.0);
  std::copy_n(delta, size - 1, shift.begin());
  SphereFrame(x + size, size).Reflect(shift.data());
  for (int k = 0; k < size; ++k) x_plus_delta[k] = x[k] + directions_.share() * shift[k];
  return directions_.Plus(x + size, delta + size - 1, x_plus_delta + size);
}

bool Lines::PlusJacobian(const double* x, double* jacobian) const {
  const int size = directions_.AmbientSize(), stride = TangentSize();
  const SphereFrame frame(x + size, size);
  std::fill_n(jacobian, AmbientSize() * stride, 0.0);
  WriteAxes(frame, size, directions_.share(), jacobian, 1, stride);
  WriteAxes(frame, size, directions_.share() * frame.radius(), jacobian + size * stride + size - 1,
            1, stride);
  return true;
}

bool Lines::Minus(const double* y, const double* x, double* y_minus_x) const {
  const int size = directions_.AmbientSize();
  absl::FixedArray<double> shift(size);
  for (int k = 0; k < size; ++k) shift[k] = (y[k] - x[k]) / directions_.share();
  SphereFrame(x + size, size).Reflect(shift.data());
  std::copy_n(shift.begin(), size - 1, y_minus_x);
  return directions_.Minus(y + size, x + size, y_minus_x + size - 1);
}

bool Lines::MinusJacobian(const double* x, double* jacobian) const {
  const int size = directions_.AmbientSize(), stride = AmbientSize();
  const SphereFrame frame(x + size, size);
  std::fill_n(jacobian, TangentSize() * stride, 0.0);
  WriteAxes(frame, size, 1 / directions_.share(), jacobian, stride, 1);
  WriteAxes(frame, size, 1 / (directions_.share() * frame.radius()),
            jacobian + (size - 1) * stride + size, stride, 1);
  return true;
}

template <typename Body>
bool Product::ForParts(const Body& body) const {
  int ambient = 0, tangent = 0;
  for (size_t index = 0; const Manifold* part = Part(index); ++index) {
    if (!body(*part, ambient, tangent)) return false;
    ambient += part->AmbientSize();
    tangent += part->TangentSize();
  }
  return true;
}

int Product::AmbientSize() const {
  int size = 0;
  const bool valid = ForParts([&](const Manifold& part, int, int) {
    size += part.AmbientSize();
    return part.AmbientSize() >= 0;
  });
  return valid ? size : -1;
}

int Product::TangentSize() const {
  int size = 0;
  ForParts([&](const Manifold& part, int, int) {
    size += part.TangentSize();
    return true;
  });
  return size;
}

bool Product::Plus(const double* x, const double* delta, double* x_plus_delta) const {
  return ForParts([&](const Manifold& part, int ambient, int tangent) {
    return part.Plus(x + ambient, delta + tangent, x_plus_delta + ambient);
  });
}

bool Product::Minus(const double* y, const double* x, double* y_minus_x) const {
  return ForParts([&](const Manifold& part, int ambient, int tangent) {
    return part.Minus(y + ambient, x + ambient, y_minus_x + tangent);
  });
}

bool Product::PlusJacobian(const double* x, double* jacobian) const {
  const int stride = TangentSize();
  absl::FixedArray<double> block(AmbientSize() * stride);
  std::fill_n(jacobian, block.size(), 0.0);
  return ForParts([&](const Manifold& part, int ambient, int tangent) {
    if (!part.PlusJacobian(x + ambient, block.data())) return false;
    CopyBlock(block.data(), part.AmbientSize(), part.TangentSize(),
              jacobian + ambient * stride + tangent, stride);
    return true;
  });
}

bool Product::MinusJacobian(const double* x, double* jacobian) const {
  const int stride = AmbientSize();
  absl::FixedArray<double> block(TangentSize() * stride);
  std::fill_n(jacobian, block.size(), 0.0);
  return ForParts([&](const Manifold& part, int ambient, int tangent) {
    if (!part.MinusJacobian(x + ambient, block.data())) return false;
    CopyBlock(block.data(), part.TangentSize(), part.AmbientSize(),
              jacobian + tangent * stride + ambient, stride);
    return true;
  });
}

}  // namespace internal

Manifold::~Manifold() = default;

bool Manifold::RightMultiplyByPlusJacobian(const double* x, int num_rows,
                                           const double* ambient_matrix,
                                           double* tangent_matrix) const {
  absl::FixedArray<double> jacobian(static_cast<size_t>(AmbientSize()) * TangentSize());
  if (!jacobian.empty() && !PlusJacobian(x, jacobian.data())) return false;
  internal::Multiply(ambient_matrix, jacobian.data(), num_rows, AmbientSize(), TangentSize(),
                     tangent_matrix);
  return true;
}

LocalParameterization::~LocalParameterization() = default;

bool LocalParameterization::MultiplyByJacobian(const double* x, int num_rows,
                                               const double* global_matrix,
                                               double* local_matrix) const {
  return internal::ParameterizationAsManifold(*this).Manifold::RightMultiplyByPlusJacobian(
      x, num_rows, global_matrix, local_matrix);
}

SubsetManifold::SubsetManifold(int size, const std::vector<int>& constant_parameters)
    : size_(size) {
  std::vector<int> constant = constant_parameters;
  std::sort(constant.begin(), constant.end());
  for (int k = 0; k < size; ++k) {
    if (!std::binary_search(constant.begin(), constant.end(), k)) moving_.push_back(k);
  }
  if (static_cast<int>(moving_.size() + constant.size()) == size) return;
  LOG(ERROR) << "SubsetManifold: the constant indices must differ, and be from 0 to " << size - 1;
  size_ = -1;
  moving_.clear();
}

bool SubsetManifold::Plus(const double* x, const double* delta, double* x_plus_delta) const {
  for (int k = 0; k < size_; ++k) x_plus_delta[k] = x[k];
  for (const int k : moving_) x_plus_delta[k] += *delta++;
  return size_ >= 0;
}

bool SubsetManifold::PlusJacobian(const double* /*x*/, double* jacobian) const {
  const size_t tangent = moving_.size();
  std::fill_n(jacobian, size_ * tangent, 0.0);
  for (size_t t = 0; t < tangent; ++t) jacobian[moving_[t] * tangent + t] = 1;
  return size_ >= 0;
}

bool SubsetManifold::RightMultiplyByPlusJacobian(const double* /*x*/, int num_rows,
                                                 const double* ambient_matrix,
                                                 double* tangent_matrix) const {
  for (int row = 0; row < num_rows; ++row, ambient_matrix += size_) {
    for (const int k : moving_) *tangent_matrix++ = ambient_matrix[k];
  }
  return size_ >= 0;
}

bool SubsetManifold::Minus(const double* y, const double* x, double* y_minus_x) const {
  for (const int k : moving_) *y_minus_x++ = y[k] - x[k];
  return size_ >= 0;
}

bool SubsetManifold::MinusJacobian(const double* /*x*/, double* jacobian) const {
  std::fill_n(jacobian, size_ * moving_.size(), 0.0);
  for (size_t t = 0; t < moving_.size(); ++t) jacobian[t * size_ + moving_[t]] = 1;
  return size_ >= 0;
}

}  // namespace ceres
