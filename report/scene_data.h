// What the two kinds of scene have in common.
#pragma once

#include <absl/strings/str_cat.h>

#include <functional>
#include <string>
#include <vector>

#include "report/page.h"

namespace piazzi::report {

using Name = std::function<std::string(int64_t)>;

struct Scene {
  struct Camera {
    Position centre, direction, right, down;  // As for Figure::AddCamera.
    int32_t field = -1;                       // Which of `fields` has its errors.
  };
  struct Observation {
    int32_t camera, point;
    float error;
    bool behind;
    std::array<float, 2> place;   // From 0 to 1 across the image, and down it.
    std::array<float, 2> offset;  // In pixels, to the projection.
  };

  std::string ObservationName(int64_t index) const {
    const Observation& seen = observations[index];
    return absl::StrCat(point_name(seen.point), " in ", camera_name(seen.camera));
  }

  std::vector<Camera> cameras;
  std::vector<Position> points;
  std::vector<std::array<uint8_t, 3>> colours;  // Empty if the points have none.
  std::vector<Observation> observations;
  std::vector<ErrorField> fields;  // With empty cells.
  Name camera_name, point_name;
};

// Fills in all but the intrinsics.
void Describe(Stage stage, const Scene& scene, Reconstruction& reconstruction);

}  // namespace piazzi::report
