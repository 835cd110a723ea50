#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "problems/bundle_adjustment/colmap/lens.h"

namespace piazzi::internal::colmap {

struct CameraModel {
  int32_t id;  // In binary files.
  const char* name;
  int parameter_count;
  LensLayout layout;  // Of the parameters; empty if Lens has no such model.

  bool supported() const { return layout.terms[0] != kNone; }
  // The pixel of the optical axis.
  Vector<double, 2> Centre(const std::vector<double>& parameters) const;
  // The parameters, with the principal point measured from `centre`, and padded to kMaxTerms.
  std::array<double, kMaxTerms> Terms(const std::vector<double>& parameters,
                                      const Vector<double, 2>& centre) const;
};

// Null if COLMAP has none such.
const CameraModel* FindCameraModel(std::string_view name);
const CameraModel* FindCameraModel(int32_t id);

}  // namespace piazzi::internal::colmap
