// The functors of COLMAP's cameras.
//
// A pose maps its frame to the world, and a mount maps a camera to its rig. Both are SE3Manifolds,
// which turn about their own position, so Earth-centred models need no shift of origin.
#pragma once

#include "piazzi/math/lie_groups.h"
#include "piazzi/problems/bundle_adjustment/internal/lens.h"

namespace piazzi::internal::colmap {

// Two measures of how a point in the camera's frame misses a pixel.

template <int kLensWidth, Detail kDetail>
struct PixelError {
  static constexpr int kWidth = kLensWidth;

  template <typename S>
  static PIAZZI_INLINE void Evaluate(const LensLayout& layout, const S* pixel, const S* lens,
                                     const Vector<S, 3>& point, S* residual) {
    const auto loaded = Lens<S, kDetail>::template Load<kWidth>(layout, lens);
    loaded.Error(loaded.Project(point), pixel).Store(residual);
  }

  // Returns the derivative by the point.
  template <typename S>
  static PIAZZI_INLINE Matrix<S, 2, 3> Linearize(const LensLayout& layout, const S* pixel,
                                                 const S* lens, const Vector<S, 3>& point,
                                                 S* residual, S* by_lens) {
    Matrix<S, 2, 3> by_point;
    const auto loaded = Lens<S, kDetail>::template Load<kWidth>(layout, lens);
    loaded.Error(loaded.template Linearize<kWidth>(layout, point, by_point, by_lens), pixel)
        .Store(residual);
    return by_point;
  }
};

// The offset from the pixel's ray, on two unit vectors across it. It serves to triangulate, for
// which the lens is constant.
template <int kLensWidth, Detail kDetail>
struct RayError {
  static constexpr int kWidth = kLensWidth;

  template <typename S>
  static PIAZZI_INLINE void Evaluate(const LensLayout& layout, const S* pixel, const S* lens,
                                     const Vector<S, 3>& point, S* residual) {
    S unused[2 * kWidth];
    Linearize(layout, pixel, lens, point, residual, unused);
  }

  template <typename S>
  static PIAZZI_INLINE Matrix<S, 2, 3> Linearize(const LensLayout& layout, const S* pixel,
                                                 const S* lens, const Vector<S, 3>& point,
                                                 S* residual, S* by_lens) {
    const auto ray =
        Lens<S, kDetail>::template Load<kWidth>(layout, lens).Direction(pixel[0], pixel[1]);
    const S x = ray[0] / (1.0 + ray[2]), y = ray[1] / (1.0 + ray[2]);
    const Matrix<S, 2, 3> across{1.0 - x * ray[0], -x * ray[1],      -ray[0],
                                 -y * ray[0],      1.0 - y * ray[1], -ray[1]};
    (across * point).Store(residual);
    Matrix<S, 2, kWidth>{}.Store(by_lens);
    return across;
  }
};

// Given the derivative by local = pose.Local(point), writes the one by the pose's tangent, and
// returns the one by the point.
template <typename S>
PIAZZI_INLINE Matrix<S, 2, 3> ChainThrough(const SE3<S>& pose, const Vector<S, 3>& local,
                                           const Matrix<S, 2, 3>& by_local, S* by_pose) {
  PIAZZI_UNROLL
  for (int row = 0; row < 2; ++row) {
    const auto slope = Vector<S, 3>::Load(&by_local(row, 0));
    (-slope).Store(by_pose + 6 * row);
    Cross(slope, local).Store(by_pose + 6 * row + 3);
  }
  return by_local * pose.rotation.ToMatrix().Transposed();
}

// A camera with a pose of its own.
template <typename Error>
struct PosedCamera {
  static constexpr int kResiduals = 2, kData = 2, kTangentSizes[3] = {6, Error::kWidth, 3};

  LensLayout layout;

  template <typename S>
  PIAZZI_INLINE void operator()(const S* pixel, const S* pose, const S* lens, const S* point,
                                S* residual) const {
    const auto local = SE3<S>::Load(pose).Local(Vector<S, 3>::Load(point));
    Error::Evaluate(layout, pixel, lens, local, residual);
  }

  template <typename S>
  PIAZZI_INLINE void Linearize(const S* pixel, const S* pose, const S* lens, const S* point,
                               S* residual, S* by_pose, S* by_lens, S* by_point) const {
    const auto camera = SE3<S>::Load(pose);
    const auto local = camera.Local(Vector<S, 3>::Load(point));
    const auto by_local = Error::Linearize(layout, pixel, lens, local, residual, by_lens);
    ChainThrough(camera, local, by_local, by_pose).Store(by_point);
  }
};

// A camera on a rig.
template <typename Error>
struct MountedCamera {
  static constexpr int kResiduals = 2, kData = 2, kTangentSizes[4] = {6, 6, Error::kWidth, 3};

  LensLayout layout;

  template <typename S>
  PIAZZI_INLINE void operator()(const S* pixel, const S* pose, const S* mount, const S* lens,
                                const S* point, S* residual) const {
    const auto in_rig = SE3<S>::Load(pose).Local(Vector<S, 3>::Load(point));
    Error::Evaluate(layout, pixel, lens, SE3<S>::Load(mount).Local(in_rig), residual);
  }

  template <typename S>
  PIAZZI_INLINE void Linearize(const S* pixel, const S* pose, const S* mount, const S* lens,
                               const S* point, S* residual, S* by_pose, S* by_mount, S* by_lens,
                               S* by_point) const {
    const auto rig = SE3<S>::Load(pose), camera = SE3<S>::Load(mount);
    const auto in_rig = rig.Local(Vector<S, 3>::Load(point)), local = camera.Local(in_rig);
    const auto by_local = Error::Linearize(layout, pixel, lens, local, residual, by_lens);
    ChainThrough(rig, in_rig, ChainThrough(camera, local, by_local, by_mount), by_pose)
        .Store(by_point);
  }
};

template <template <typename> class Camera, int kLensWidth, Detail kLensDetail = Detail::kAll>
struct Reprojection : Camera<PixelError<kLensWidth, kLensDetail>> {
  static constexpr int kWidth = kLensWidth;

  using RayCamera = Camera<RayError<kLensWidth, kLensDetail>>;
  struct Ray : RayCamera {
    explicit Ray(const Reprojection& functor) : RayCamera{functor.layout} {}
  };
  using Guess = Ray;
};

}  // namespace piazzi::internal::colmap
