// Ready residuals for SLAM, in the batch form, with analytic Jacobians.
//
// A pose maps its own frame to the world. It is stored as in lie_groups.h and must be added with
// its group's manifold, since the Jacobians are by its tangent vector. Weight a residual with
// Problem::SetSqrtInformation, or with the `sigma` of those that have one.
#pragma once

#include <type_traits>

#include "piazzi/evaluation/manifolds.h"
#include "piazzi/math/lie_groups.h"

namespace piazzi {

// Variable: a group element X. Data: its expected value Z. Residual: Log(Z^-1 X).
template <template <typename> class Group>
struct Prior {
  static constexpr int kResiduals = Group<double>::kTangent, kData = Group<double>::kAmbient;
  static constexpr int kTangentSizes[1] = {kResiduals};

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* x, T* residual) const {
    Group<T>::Load(data).Between(Group<T>::Load(x)).Log().Store(residual);
  }
  // Gives the residual and its Jacobian by each variable's tangent vector.
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* x, S* residual, S* by_x) const {
    const Group<S> error = Group<S>::Load(data).Between(Group<S>::Load(x));
    error.Log().Store(residual);
    error.LogJacobian().Store(by_x);
  }
};

// Variable: N plain numbers x. Data: their expected values z. Residual: (x - z) / sigma.
template <int N>
struct VectorPrior {
  static constexpr int kResiduals = N, kData = N;

  double sigma = 1;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* x, T* residual) const {
    for (int i = 0; i < N; ++i) residual[i] = (x[i] - data[i]) * (1 / sigma);
  }
};

// Variables: group elements A and B. Data: a measurement Z of A^-1 B. Residual: Log(Z^-1 A^-1 B).
template <template <typename> class Group>
struct Between {
  static constexpr int kResiduals = Group<double>::kTangent, kData = Group<double>::kAmbient;
  static constexpr int kTangentSizes[2] = {kResiduals, kResiduals};

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* a, const T* b, T* residual) const {
    using G = Group<T>;
    G::Load(data).Between(G::Load(a).Between(G::Load(b))).Log().Store(residual);
  }
  // Gives the residual and its Jacobian by each variable's tangent vector.
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* a, const S* b, S* residual, S* by_a,
                               S* by_b) const {
    using G = Group<S>;
    const G relative = G::Load(a).Between(G::Load(b)), error = G::Load(data).Between(relative);
    const auto jacobian = error.LogJacobian();
    error.Log().Store(residual);
    (-(jacobian * relative.Inverse().Adjoint())).Store(by_a);
    jacobian.Store(by_b);
  }
};

namespace internal {

// A residual of an SE3 pose and a point that depends only on where the point is in the pose's
// frame. `slope` is its derivative by that place, `local`.
template <typename S, int kRows>
PIAZZI_INLINE void StoreSightingJacobians(const SE3<S>& pose, const Vector<S, 3>& local,
                                          const Matrix<S, kRows, 3>& slope, S* by_pose,
                                          S* by_point) {
  PIAZZI_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const auto gradient = Vector<S, 3>::Load(&slope(row, 0));
    (-gradient).Store(by_pose + 6 * row);
    Cross(gradient, local).Store(by_pose + 6 * row + 3);
  }
  (slope * pose.rotation.ToMatrix().Transposed()).Store(by_point);
}

}  // namespace internal

// Variables: a pose X of SE2 or SE3, and a point p. Data: a measurement z of the point in the
// pose's frame. Residual: X^-1 p - z.
template <template <typename> class Group>
struct Landmark {
  static_assert(std::is_same_v<Group<double>, SE2<double>> ||
                std::is_same_v<Group<double>, SE3<double>>);
  static constexpr int kResiduals = Group<double>::kSpace, kData = kResiduals;
  static constexpr int kTangentSizes[2] = {Group<double>::kTangent, kResiduals};

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* pose, const T* point, T* residual) const {
    using V = Vector<T, kData>;
    (Group<T>::Load(pose).Local(V::Load(point)) - V::Load(data)).Store(residual);
  }
  // Gives the residual and its Jacobian by each variable's tangent vector.
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* pose, const S* point, S* residual,
                               S* by_pose, S* by_point) const {
    using V = Vector<S, kData>;
    const Group<S> x = Group<S>::Load(pose);
    const V local = x.Local(V::Load(point));
    (local - V::Load(data)).Store(residual);
    if constexpr (kData == 2) {
      Matrix<S, 2, 3>{-1.0, 0.0, local[1], 0.0, -1.0, -local[0]}.Store(by_pose);
      x.rotation.ToMatrix().Transposed().Store(by_point);
    } else {
      internal::StoreSightingJacobians(x, local, Matrix<S, 3, 3>::Identity(), by_pose, by_point);
    }
  }
};

// A camera without distortion that looks along +z, with x to the right and y down. In pixels.
struct PinholeCamera {
  double fx = 1, fy = 1, cx = 0, cy = 0;
};

// Variables: the camera's SE3 pose and a point. Data: the observed pixel (u, v).
// Residual: (projection - observation) / sigma.
struct PinholeReprojection {
  static constexpr int kResiduals = 2, kData = 2;
  static constexpr int kTangentSizes[] = {6, 3};

  PinholeCamera camera;
  double sigma = 1;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* pixel, const T* pose, const T* point, T* residual) const {
    Project(pixel, SE3<T>::Load(pose).Local(Vector<T, 3>::Load(point)), residual);
  }
  // Gives the residual and its Jacobian by each variable's tangent vector.
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* pixel, const S* pose, const S* point, S* residual,
                               S* by_pose, S* by_point) const {
    const SE3<S> x = SE3<S>::Load(pose);
    const Vector<S, 3> local = x.Local(Vector<S, 3>::Load(point));
    Project(pixel, local, residual);
    const S inverse = 1.0 / local[2];
    const S u = camera.fx / sigma * inverse, v = camera.fy / sigma * inverse;
    const Matrix<S, 2, 3> slope{u,   0.0, -u * local[0] * inverse,  //
                                0.0, v,   -v * local[1] * inverse};
    internal::StoreSightingJacobians(x, local, slope, by_pose, by_point);
  }

 private:
  template <typename S, typename T>
  PIAZZI_INLINE void Project(const S* pixel, const Vector<T, 3>& local, T* residual) const {
    const T inverse = 1.0 / local[2];
    residual[0] = (camera.fx * local[0] * inverse + (camera.cx - pixel[0])) * (1 / sigma);
    residual[1] = (camera.fy * local[1] * inverse + (camera.cy - pixel[1])) * (1 / sigma);
  }
};

// A rectified pair whose right camera is `baseline` along the left one's x axis.
// Variables: the left camera's SE3 pose and a point. Data: the observed (left u, right u, v).
// Residual: (projection - observation) / sigma.
struct StereoReprojection {
  static constexpr int kResiduals = 3, kData = 3;
  static constexpr int kTangentSizes[] = {6, 3};

  PinholeCamera camera;
  double baseline = 1;
  double sigma = 1;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* pixels, const T* pose, const T* point, T* residual) const {
    Project(pixels, SE3<T>::Load(pose).Local(Vector<T, 3>::Load(point)), residual);
  }
  // Gives the residual and its Jacobian by each variable's tangent vector.
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* pixels, const S* pose, const S* point, S* residual,
                               S* by_pose, S* by_point) const {
    const SE3<S> x = SE3<S>::Load(pose);
    const Vector<S, 3> local = x.Local(Vector<S, 3>::Load(point));
    Project(pixels, local, residual);
    const S inverse = 1.0 / local[2];
    const S u = camera.fx / sigma * inverse, v = camera.fy / sigma * inverse;
    const Matrix<S, 3, 3> slope{u,   0.0, -u * local[0] * inverse,
                                u,   0.0, -u * (local[0] - baseline) * inverse,
                                0.0, v,   -v * local[1] * inverse};
    internal::StoreSightingJacobians(x, local, slope, by_pose, by_point);
  }

 private:
  template <typename S, typename T>
  PIAZZI_INLINE void Project(const S* pixels, const Vector<T, 3>& local, T* residual) const {
    const T inverse = 1.0 / local[2], u = camera.fx * inverse;
    residual[0] = (u * local[0] + (camera.cx - pixels[0])) * (1 / sigma);
    residual[1] = (u * (local[0] - baseline) + (camera.cx - pixels[1])) * (1 / sigma);
    residual[2] = (camera.fy * local[1] * inverse + (camera.cy - pixels[2])) * (1 / sigma);
  }
};

// Variable: a scanner's SE3 pose X. Data: a point p in the scanner's frame, then a point q on a
// plane of the world and the plane's unit normal n. Residual: n . (X p - q) / sigma.
struct PointToPlane {
  static constexpr int kResiduals = 1, kData = 9;
  static constexpr int kTangentSizes[] = {6};

  double sigma = 1;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* pose, T* residual) const {
    using V = Vector<T, 3>;
    const SE3<T> x = SE3<T>::Load(pose);
    const V offset = x.rotation * V::Load(data) + (x.translation - V::Load(data + 3));
    residual[0] = Dot(V::Load(data + 6), offset) * (1 / sigma);
  }
  // Gives the residual and its Jacobian by each variable's tangent vector.
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* pose, S* residual, S* by_pose) const {
    using V = Vector<S, 3>;
    (*this)(data, pose, residual);
    const V normal = S(1 / sigma) * SE3<S>::Load(pose).rotation.Local(V::Load(data + 6));
    normal.Store(by_pose);
    Cross(V::Load(data), normal).Store(by_pose + 3);
  }
};

// Turns a residual of a pose and a point into one of the pose alone, for tracking against a map.
// Data: that of `sighting`, then the point.
template <typename Sighting>
struct KnownPoint {
  static constexpr int kSpace = Sighting::kTangentSizes[1];
  static constexpr int kResiduals = Sighting::kResiduals, kData = Sighting::kData + kSpace;
  static constexpr int kTangentSizes[1] = {Sighting::kTangentSizes[0]};

  Sighting sighting;

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* pose, T* residual) const {
    sighting(data, pose, Vector<T, kSpace>::Load(data + Sighting::kData).entries, residual);
  }
  // Gives the residual and its Jacobian by each variable's tangent vector.
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* pose, S* residual, S* by_pose) const {
    S by_point[kResiduals * kSpace];
    sighting.Linearize(data, pose, data + Sighting::kData, residual, by_pose, by_point);
  }
};

// Turns a residual of a sensor's SE3 pose and a point into one of the pose of the body that carries
// the sensor. `mount` is the sensor's pose in the body's frame.
template <typename Sighting>
struct Mounted {
  static constexpr int kResiduals = Sighting::kResiduals, kData = Sighting::kData;
  static constexpr int kTangentSizes[2] = {6, 3};

  Sighting sighting;
  double mount[7] = {0, 0, 0, 0, 0, 0, 1};

  template <typename S, typename T>
  PIAZZI_INLINE void operator()(const S* data, const T* body, const T* point, T* residual) const {
    T sensor[7];
    (SE3<T>::Load(body) * SE3<T>::Load(mount)).Store(sensor);
    sighting(data, sensor, point, residual);
  }
  // Gives the residual and its Jacobian by each variable's tangent vector.
  template <typename S>
  PIAZZI_INLINE void Linearize(const S* data, const S* body, const S* point, S* residual,
                               S* by_body, S* by_point) const {
    const SE3<S> offset = SE3<S>::Load(mount);
    S sensor[7];
    (SE3<S>::Load(body) * offset).Store(sensor);
    Matrix<S, kResiduals, 6> by_sensor;
    sighting.Linearize(data, sensor, point, residual, by_sensor.entries, by_point);
    (by_sensor * offset.Inverse().Adjoint()).Store(by_body);
  }
};

}  // namespace piazzi
