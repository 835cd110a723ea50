// COLMAP's camera models, as residuals for a Problem of your own.
#pragma once

#include "piazzi/problems/bundle_adjustment/internal/camera_models.h"
#include "piazzi/problems/bundle_adjustment/internal/reprojection.h"

namespace piazzi {

// A camera model of COLMAP's, with the number that it has there.
enum class ColmapCamera {
  kSimplePinhole,
  kPinhole,
  kSimpleRadial,
  kRadial,
  kOpenCv,
  kOpenCvFisheye,
  kFullOpenCv,
  kFov,
  kSimpleRadialFisheye,
  kRadialFisheye,
  kThinPrismFisheye,
  kRadTanThinPrismFisheye,
  kSimpleDivision,
  kDivision,
  kSimpleFisheye,
  kFisheye,
  kEucm,
  kEquirectangular,
};

namespace internal::colmap {

template <ColmapCamera kModel>
struct ModelTraits {
  static constexpr CameraModel kEntry = kCameraModels[static_cast<int>(kModel)];
  static constexpr int kWidth = kEntry.parameter_count();
  static constexpr Detail kDetail = DetailOf(kEntry.layout);
  using Functor = Reprojection<PosedCamera, kWidth, kDetail>;
};

}  // namespace internal::colmap

// The error in pixels of a point's projection, with analytic derivatives. Its data are the observed
// x and y. Its variables are:
//   - the camera's pose on an SE3Manifold, which maps the camera to the world, and so is the
//     inverse of COLMAP's;
//   - the camera's kParameters parameters, in COLMAP's order;
//   - the point.
template <ColmapCamera kModel>
struct ColmapReprojection : internal::colmap::ModelTraits<kModel>::Functor {
  static constexpr int kParameters = internal::colmap::ModelTraits<kModel>::kWidth;

  // Parameters that are not refined get no derivative, so a solve leaves them as they are.
  explicit ColmapReprojection(bool refine_focal_length = true, bool refine_distortion = true,
                              bool refine_principal_point = false) {
    this->layout = internal::colmap::ModelTraits<kModel>::kEntry.layout;
    this->layout.fixed = internal::colmap::FixedTerms(refine_focal_length, refine_distortion,
                                                      refine_principal_point);
  }
};

}  // namespace piazzi
