// The residuals of a COLMAP model's solve: ordinary functors, which residuals.cu opts in.
#pragma once

#include "piazzi/problems/bundle_adjustment/internal/reprojection.h"

namespace piazzi::internal::colmap {

// The lenses that are compiled. Others are padded with terms that have no effect, and rare ones are
// treated as mounted.
using NarrowCamera = Reprojection<PosedCamera, 2, Detail::kSimple>;
using MediumCamera = Reprojection<PosedCamera, 6, Detail::kUsual>;
using WideCamera = Reprojection<PosedCamera, 12, Detail::kUsual>;
using MediumMountedCamera = Reprojection<MountedCamera, 6, Detail::kAll>;
using AnyCamera = Reprojection<MountedCamera, kMaxTerms, Detail::kAll>;

// The data of a prior are a position, and then the matrix that whitens offsets from it.
inline constexpr int kPriorData = 12;

// The offset of a point from a known position.
struct PointError {
  static constexpr int kResiduals = 3, kData = kPriorData;

  template <typename S>
  PIAZZI_INLINE void operator()(const S* prior, const S* point, S* residual) const {
    (Matrix<S, 3, 3>::Load(prior + 3) * (Vector<S, 3>::Load(point) - Vector<S, 3>::Load(prior)))
        .Store(residual);
  }

  template <typename S>
  PIAZZI_INLINE void Linearize(const S* prior, const S* point, S* residual, S* by_point) const {
    (*this)(prior, point, residual);
    Matrix<S, 3, 3>::Load(prior + 3).Store(by_point);
  }
};

// The same for the centre of a camera.
struct CentreError {
  static constexpr int kResiduals = 3, kData = kPriorData, kTangentSizes[] = {6, 6};

  template <typename S>
  PIAZZI_INLINE void operator()(const S* prior, const S* pose, const S* mount, S* residual) const {
    const Vector<S, 3> centre = SE3<S>::Load(pose) * Vector<S, 3>::Load(mount);
    PointError()(prior, centre.entries, residual);
  }

  template <typename S>
  PIAZZI_INLINE void Linearize(const S* prior, const S* pose, const S* mount, S* residual,
                               S* by_pose, S* by_mount) const {
    (*this)(prior, pose, mount, residual);
    const auto camera = SE3<S>::Load(mount);
    const Matrix<S, 3, 3> by_shift =
        Matrix<S, 3, 3>::Load(prior + 3) * SE3<S>::Load(pose).rotation.ToMatrix();
    Matrix<S, 3, 6> jacobian{};
    jacobian.SetBlock(0, 0, by_shift * camera.rotation.ToMatrix());
    jacobian.Store(by_mount);
    jacobian.SetBlock(0, 0, by_shift);
    jacobian.SetBlock(0, 3, by_shift * CrossMatrix(-camera.translation));
    jacobian.Store(by_pose);
  }
};

}  // namespace piazzi::internal::colmap
