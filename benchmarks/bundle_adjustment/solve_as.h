#pragma once

#include "piazzi/problems/bundle_adjustment/bal_scene.h"

namespace benchmarks {

enum class Camera { kBal, kWide, kSplit };  // The built-in one, and those of own_cameras.h.

// Solves the scene with this camera. Only the built-in one updates `scene.cameras`.
piazzi::Result<piazzi::Summary> SolveAs(Camera camera, piazzi::BalScene& scene,
                                        const piazzi::Options& options, piazzi::Context context,
                                        const piazzi::Loss& loss);

}  // namespace benchmarks
