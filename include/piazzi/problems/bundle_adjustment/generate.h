// Synthetic scenes, for trials and benchmarks at the sizes of the large public ones.
#pragma once

#include <cstdint>

#include "piazzi/problems/bundle_adjustment/bal_scene.h"

namespace piazzi {

// The layout of a scene. In both, cameras stand on a closed path and look outward at facades. Track
// lengths and pixel noise are heavy-tailed, and some points are distant, with little parallax.
enum class SceneKind {
  kPhotos,  // An unordered collection: wide co-visibility, and a few very popular cameras.
  kStreet,  // A drive: a long, weakly linked chain.
};

// The kind, the size and the difficulty of a scene to generate.
struct SceneRecipe {
  SceneKind kind = SceneKind::kPhotos;
  int32_t cameras = 40, points = 4000;
  int64_t observations = 16000;  // Met to about a percent, if there are cameras enough.
  uint64_t seed = 1;
  // Scales the error of the starting point. At 8 steps are rejected, and points try to run away.
  double roughness = 1;
};

// Makes a scene, with its observations sorted by point. It is the same with every standard library.
Result<BalScene> GenerateScene(const SceneRecipe& recipe);

}  // namespace piazzi
