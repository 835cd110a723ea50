#pragma once

#include <algorithm>

#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"

namespace piazzi::testing {

// The same scene, `distance` further along the x axis.
inline BalScene Shifted(BalScene scene, double distance) {
  const double origin[] = {-distance, 0, 0};
  for (size_t i = 0; i < scene.points.size(); i += 3) scene.points[i] += distance;
  for (size_t i = 0; i < scene.cameras.size(); i += BalScene::kCameraSize) {
    double translation[3];
    ToBalCameraFrame(&scene.cameras[i], origin, translation);
    std::copy_n(translation, 3, &scene.cameras[i + 3]);
  }
  return scene;
}

}  // namespace piazzi::testing
