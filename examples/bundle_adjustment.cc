// Bundle adjustment from scratch: example_bundle_adjustment [BAL_FILE]
//
// piazzi::Solve(BalScene&) does this in one call. See own_project/ for the two lines that take a
// residual to the GPU and to wide vector units.
#include <cstdio>

#include "piazzi/math/angle_axis.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "piazzi/solver/solve.h"

// A camera is a rotation, a translation, a focal length and two radial distortion terms.
struct Reprojection {
  static constexpr int kResiduals = 2, kData = 2;

  template <typename S, typename T>
  PIAZZI_HD void operator()(const S* pixel, const T* camera, const T* point, T* residual) const {
    T p[3];
    piazzi::RotateByAngleAxis(camera, point, p);
    const T depth = -(p[2] + camera[5]);
    const T u = (p[0] + camera[3]) / depth, v = (p[1] + camera[4]) / depth;
    const T square = u * u + v * v;
    const T scale = camera[6] * (1.0 + square * (camera[7] + square * camera[8]));
    residual[0] = scale * u - pixel[0];
    residual[1] = scale * v - pixel[1];
  }
};

int main(int argc, char** argv) try {
  // Reading the value of a failed Result throws its error.
  piazzi::BalScene scene = *(argc > 1 ? piazzi::ReadBal(argv[1]) : piazzi::GenerateScene({}));

  piazzi::Problem problem;
  const auto cameras = problem.AddVariables<9>(scene.cameras);
  const auto points = problem.AddVariables<3>(scene.points);
  problem.AddResiduals(Reprojection{}, scene.pixels, cameras.At(scene.camera_indices),
                       points.At(scene.point_indices));

  const piazzi::Summary summary = *piazzi::Solve(problem);
  std::printf("%s\ncost %.6e -> %.6e in %.3f s\n", summary.plan.reason.c_str(),
              summary.initial_cost, summary.final_cost, summary.total_seconds);
} catch (const piazzi::Failure& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
