// COLMAP's camera models, in the order of their numbers in binary files.
#pragma once

#include "piazzi/problems/bundle_adjustment/internal/lens.h"

namespace piazzi::internal::colmap {

struct CameraModel {
  constexpr int parameter_count() const {
    int count = 0;
    while (count < kMaxTerms && layout.terms[count] != kNone) ++count;
    return count;
  }

  const char* name;
  const char* parameter_names;  // Between blanks.
  LensLayout layout;            // Of the parameters.
};

// clang-format off
inline constexpr CameraModel kCameraModels[] = {
    {"SIMPLE_PINHOLE", "f cx cy", {{kF, kCx, kCy}}},
    {"PINHOLE", "fx fy cx cy", {{kFx, kFy, kCx, kCy}}},
    {"SIMPLE_RADIAL", "f cx cy k1", {{kF, kCx, kCy, kK1}}},
    {"RADIAL", "f cx cy k1 k2", {{kF, kCx, kCy, kK1, kK2}}},
    {"OPENCV", "fx fy cx cy k1 k2 p1 p2", {{kFx, kFy, kCx, kCy, kK1, kK2, kP1, kP2}}},
    {"OPENCV_FISHEYE", "fx fy cx cy k1 k2 k3 k4",
     {{kFx, kFy, kCx, kCy, kK1, kK2, kK3, kK4}, Projection::kFisheye}},
    {"FULL_OPENCV", "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
     {{kFx, kFy, kCx, kCy, kK1, kK2, kP1, kP2, kK3, kD1, kD2, kD3}}},
    {"FOV", "fx fy cx cy omega", {{kFx, kFy, kCx, kCy, kA}, Projection::kFieldOfView}},
    {"SIMPLE_RADIAL_FISHEYE", "f cx cy k1", {{kF, kCx, kCy, kK1}, Projection::kFisheye}},
    {"RADIAL_FISHEYE", "f cx cy k1 k2", {{kF, kCx, kCy, kK1, kK2}, Projection::kFisheye}},
    {"THIN_PRISM_FISHEYE", "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1",
     {{kFx, kFy, kCx, kCy, kK1, kK2, kP1, kP2, kK3, kK4, kSx, kSy}, Projection::kFisheye}},
    {"RAD_TAN_THIN_PRISM_FISHEYE", "fx fy cx cy k0 k1 k2 k3 k4 k5 p0 p1 s0 s1 s2 s3",
     {{kFx, kFy, kCx, kCy, kK1, kK2, kK3, kK4, kK5, kK6, kP2, kP1, kSx, kSx2, kSy, kSy2},
      Projection::kFisheye, /*staged=*/true}},
    {"SIMPLE_DIVISION", "f cx cy k", {{kF, kCx, kCy, kA}, Projection::kDivision}},
    {"DIVISION", "fx fy cx cy k", {{kFx, kFy, kCx, kCy, kA}, Projection::kDivision}},
    {"SIMPLE_FISHEYE", "f cx cy", {{kF, kCx, kCy}, Projection::kFisheye}},
    {"FISHEYE", "fx fy cx cy", {{kFx, kFy, kCx, kCy}, Projection::kFisheye}},
    {"EUCM", "fx fy cx cy alpha beta", {{kFx, kFy, kCx, kCy, kA, kB}, Projection::kUnified}},
    {"EQUIRECTANGULAR", "w h", {{kImageWidth, kImageHeight}, Projection::kPanorama}},
};
// clang-format on

// The least that a lens of this layout needs.
constexpr Detail DetailOf(const LensLayout& layout) {
  Term last = kNone;
  for (const Term term : layout.terms) last = term > last ? term : last;
  return last > kSy ? Detail::kAll : last > kK1 ? Detail::kUsual : Detail::kSimple;
}

// The bits of LensLayout::fixed, given what is refined.
constexpr uint32_t FixedTerms(bool focal_length, bool distortion, bool principal_point) {
  const auto from = [](Term first, Term end) { return (1U << end) - (1U << first); };
  return ~((focal_length ? from(kF, kCx) : 0) | (principal_point ? from(kCx, kK1) : 0) |
           (distortion ? from(kK1, kImageWidth) : 0));
}

}  // namespace piazzi::internal::colmap
