#include "problems/bundle_adjustment/colmap/camera_models.h"

#include <algorithm>
#include <iterator>

namespace piazzi::internal::colmap {
namespace {

constexpr bool kFisheye = true;
constexpr CameraModel kModels[] = {
    {0, "SIMPLE_PINHOLE", 3, {{kF, kCx, kCy}}},
    {1, "PINHOLE", 4, {{kFx, kFy, kCx, kCy}}},
    {2, "SIMPLE_RADIAL", 4, {{kF, kCx, kCy, kK1}}},
    {3, "RADIAL", 5, {{kF, kCx, kCy, kK1, kK2}}},
    {4, "OPENCV", 8, {{kFx, kFy, kCx, kCy, kK1, kK2, kP1, kP2}}},
    {5, "OPENCV_FISHEYE", 8, {{kFx, kFy, kCx, kCy, kK1, kK2, kK3, kK4}, kFisheye}},
    {6, "FULL_OPENCV", 12, {{kFx, kFy, kCx, kCy, kK1, kK2, kP1, kP2, kK3, kD1, kD2, kD3}}},
    {7, "FOV", 5, {}},
    {8, "SIMPLE_RADIAL_FISHEYE", 4, {{kF, kCx, kCy, kK1}, kFisheye}},
    {9, "RADIAL_FISHEYE", 5, {{kF, kCx, kCy, kK1, kK2}, kFisheye}},
    {10,
     "THIN_PRISM_FISHEYE",
     12,
     {{kFx, kFy, kCx, kCy, kK1, kK2, kP1, kP2, kK3, kK4, kSx, kSy}, kFisheye}},
    {11, "RAD_TAN_THIN_PRISM_FISHEYE", 16, {}},
    {12, "SIMPLE_DIVISION", 4, {}},
    {13, "DIVISION", 5, {}},
    {14, "SIMPLE_FISHEYE", 3, {{kF, kCx, kCy}, kFisheye}},
    {15, "FISHEYE", 4, {{kFx, kFy, kCx, kCy}, kFisheye}},
    {16, "EUCM", 6, {}},
    {17, "EQUIRECTANGULAR", 2, {}},
};

}  // namespace

Vector<double, 2> CameraModel::Centre(const std::vector<double>& parameters) const {
  const Term* x = std::find(std::begin(layout.terms), std::end(layout.terms), kCx);
  if (x == std::end(layout.terms)) return {};
  return Vector<double, 2>::Load(&parameters[x - layout.terms]);
}

std::array<double, kMaxTerms> CameraModel::Terms(const std::vector<double>& parameters,
                                                 const Vector<double, 2>& centre) const {
  std::array<double, kMaxTerms> values = {};
  for (int i = 0; i < kMaxTerms && layout.terms[i] != kNone; ++i) {
    const Term term = layout.terms[i];
    values[i] = parameters[i] - (term == kCx || term == kCy ? centre[term - kCx] : 0);
  }
  return values;
}

const CameraModel* FindCameraModel(std::string_view name) {
  for (const CameraModel& model : kModels) {
    if (model.name == name) return &model;
  }
  return nullptr;
}

const CameraModel* FindCameraModel(int32_t id) {
  return id >= 0 && id < static_cast<int32_t>(std::size(kModels)) ? &kModels[id] : nullptr;
}

}  // namespace piazzi::internal::colmap
