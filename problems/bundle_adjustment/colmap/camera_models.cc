#include "problems/bundle_adjustment/colmap/camera_models.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <iterator>

namespace piazzi::internal::colmap {

std::vector<std::string> ParameterNames(const CameraModel& model) {
  return absl::StrSplit(model.parameter_names, ' ');
}

Vector<double, 2> CentreOf(const CameraModel& model, const std::vector<double>& parameters) {
  const LensLayout& layout = model.layout;
  const Term* x = std::find(std::begin(layout.terms), std::end(layout.terms), kCx);
  if (x == std::end(layout.terms)) return {};
  return Vector<double, 2>::Load(&parameters[x - layout.terms]);
}

std::array<double, kMaxTerms> TermsOf(const CameraModel& model,
                                      const std::vector<double>& parameters,
                                      const Vector<double, 2>& centre) {
  std::array<double, kMaxTerms> values = {};
  for (int i = 0; i < model.parameter_count(); ++i) {
    const Term term = model.layout.terms[i];
    values[i] = parameters[i] - (term == kCx || term == kCy ? centre[term - kCx] : 0);
  }
  return values;
}

const CameraModel* FindCameraModel(std::string_view name) {
  for (const CameraModel& model : kCameraModels) {
    if (model.name == name) return &model;
  }
  return nullptr;
}

const CameraModel* FindCameraModel(int32_t id) {
  return id >= 0 && id < static_cast<int32_t>(std::size(kCameraModels)) ? &kCameraModels[id]
                                                                        : nullptr;
}

}  // namespace piazzi::internal::colmap
