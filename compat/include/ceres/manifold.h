// Parameter blocks that live on a curved space. All matrices are row-major.
#pragma once

#include <glog/logging.h>

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "ceres/internal/ownership.h"
#include "ceres/types.h"

namespace ceres {

class Manifold {
 public:
  virtual ~Manifold();

  virtual int AmbientSize() const = 0;
  virtual int TangentSize() const = 0;

  virtual bool Plus(const double* x, const double* delta, double* x_plus_delta) const = 0;
  // The derivative of Plus by delta at 0.
  virtual bool PlusJacobian(const double* x, double* jacobian) const = 0;
  virtual bool RightMultiplyByPlusJacobian(const double* x, int num_rows,
                                           const double* ambient_matrix,
                                           double* tangent_matrix) const;

  // The inverse of Plus. No solve calls these two.
  virtual bool Minus(const double* y, const double* x, double* y_minus_x) const = 0;
  // The derivative of Minus by y at x.
  virtual bool MinusJacobian(const double* x, double* jacobian) const = 0;

 private:
  friend struct internal::Access;
  // For a manifold whose Plus only adds to some coordinates: which those are, in ascending order.
  virtual const std::vector<int>* moving_coordinates() const { return nullptr; }
};

// Holds some coordinates constant. With an index out of range or repeated, problems refuse it.
class SubsetManifold : public Manifold {
 public:
  SubsetManifold(int size, const std::vector<int>& constant_parameters);

  int AmbientSize() const override { return size_; }
  int TangentSize() const override { return static_cast<int>(moving_.size()); }
  bool Plus(const double* x, const double* delta, double* x_plus_delta) const override;
  bool PlusJacobian(const double* x, double* jacobian) const override;
  bool RightMultiplyByPlusJacobian(const double* x, int num_rows, const double* ambient_matrix,
                                   double* tangent_matrix) const override;
  bool Minus(const double* y, const double* x, double* y_minus_x) const override;
  bool MinusJacobian(const double* x, double* jacobian) const override;

 private:
  const std::vector<int>* moving_coordinates() const override { return &moving_; }

  int size_;
  std::vector<int> moving_;
};

template <int Size>
class EuclideanManifold : public SubsetManifold {
 public:
  EuclideanManifold() : EuclideanManifold(Size) {
    static_assert(Size != DYNAMIC, "DYNAMIC needs the size");
  }
  explicit EuclideanManifold(int size) : SubsetManifold(size, {}) {}
};

namespace internal {

// Unit quaternions. Plus(x, delta) is exp(delta) x, which turns by twice the length of delta.
class UnitQuaternions : public Manifold {
 public:
  int AmbientSize() const override { return 4; }
  int TangentSize() const override { return 3; }
  bool Plus(const double* x, const double* delta, double* x_plus_delta) const override;
  bool PlusJacobian(const double* x, double* jacobian) const override;
  bool Minus(const double* y, const double* x, double* y_minus_x) const override;
  bool MinusJacobian(const double* x, double* jacobian) const override;

 protected:
  explicit UnitQuaternions(int real_place) : real_place_(real_place) {}

 private:
  // Where a component of (w, x, y, z) is stored.
  int Place(int component) const { return (real_place_ + component) % 4; }
  std::array<double, 4> Load(const double* stored) const;

  int real_place_;
};

}  // namespace internal

// Stored as (w, x, y, z).
class QuaternionManifold : public internal::UnitQuaternions {
 public:
  QuaternionManifold() : UnitQuaternions(0) {}
};

// Stored as (x, y, z, w).
class EigenQuaternionManifold : public internal::UnitQuaternions {
 public:
  EigenQuaternionManifold() : UnitQuaternions(3) {}
};

}  // namespace ceres
