#include "solve_as.h"

#include <algorithm>

#include "own_cameras.h"
#include "solver/sparse_solve.h"

namespace benchmarks {
namespace {

// Blocks of `size` values, each with `count` of a camera's from `first` on, and then zeros.
std::vector<double> Blocks(const piazzi::BalScene& scene, int first, int count, int size) {
  std::vector<double> blocks(scene.camera_count() * size);
  for (int64_t i = 0; i < scene.camera_count(); ++i) {
    std::copy_n(&scene.cameras[piazzi::BalScene::kCameraSize * i + first], count,
                &blocks[size * i]);
  }
  return blocks;
}

}  // namespace

piazzi::Result<piazzi::Summary> SolveAs(Camera camera, piazzi::BalScene& scene,
                                        const piazzi::Options& options, piazzi::Context context,
                                        const piazzi::Loss& loss) {
  if (camera == Camera::kBal) return piazzi::Solve(scene, options, context, loss);
  std::vector<double> wide = Blocks(scene, 0, 9, 10);
  std::vector<double> poses = Blocks(scene, 0, 6, 6), lenses = Blocks(scene, 6, 3, 3);

  piazzi::internal::SolveClock clock(context);
  piazzi::Problem problem;
  piazzi::Residuals residuals;
  if (camera == Camera::kWide) {
    const auto cameras = problem.AddVariables<10>(wide).At(scene.camera_indices);
    const auto points = problem.AddVariables<3>(scene.points).At(scene.point_indices);
    residuals = problem.AddResiduals(WideCamera{}, scene.pixels, cameras, points);
  } else {
    const auto pose = problem.AddVariables<6>(poses).At(scene.camera_indices);
    const auto lens = problem.AddVariables<3>(lenses).At(scene.camera_indices);
    const auto points = problem.AddVariables<3>(scene.points).At(scene.point_indices);
    residuals = problem.AddResiduals(SplitCamera{}, scene.pixels, pose, lens, points);
  }
  PIAZZI_RETURN_IF_ERROR(problem.SetLoss(residuals, loss));
  return piazzi::internal::Solve(problem, options, context, clock);
}

}  // namespace benchmarks
