#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "piazzi/problems/bundle_adjustment/internal/camera_models.h"

namespace piazzi::internal::colmap {

// Null if COLMAP has none such.
const CameraModel* FindCameraModel(std::string_view name);
const CameraModel* FindCameraModel(int32_t id);

inline int32_t IdOf(const CameraModel& model) {
  return static_cast<int32_t>(&model - kCameraModels);
}
std::vector<std::string> ParameterNames(const CameraModel& model);

// The principal point, or zeros if the model has none.
Vector<double, 2> CentreOf(const CameraModel& model, const std::vector<double>& parameters);
// The parameters, with the principal point measured from `centre`, and padded to kMaxTerms.
std::array<double, kMaxTerms> TermsOf(const CameraModel& model,
                                      const std::vector<double>& parameters,
                                      const Vector<double, 2>& centre);

}  // namespace piazzi::internal::colmap
