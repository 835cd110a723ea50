// Bundle adjustment in which each rank supplies its own points: mpirun -n 4 example_cluster FILE
#include <cstdio>

#include "piazzi/mpi/communicator.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "piazzi/solver/solve.h"

int main(int argc, char** argv) try {
  piazzi::ContextOptions resources;
  resources.communicator = *piazzi::JoinWorld();
  piazzi::Context context(resources);

  // All the cameras, and some of the points with their observations.
  piazzi::BalScene share = *piazzi::ReadBal(argc > 1 ? argv[1] : "scene.txt", context);

  piazzi::Problem problem;
  const auto cameras = problem.AddVariables<9>(share.cameras);
  const auto points = problem.AddVariables<3>(share.points);
  problem.AddResiduals(piazzi::BalReprojection{}, share.pixels, cameras.At(share.camera_indices),
                       points.At(share.point_indices));
  if (!problem.SetLocal(points).ok()) return 1;
  const piazzi::Summary summary = *piazzi::Solve(problem, {}, context);

  if (resources.communicator->rank() == 0) {
    std::printf("%d ranks: cost %.9e\n", summary.ranks, summary.final_cost);
  }
} catch (const piazzi::Failure& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
