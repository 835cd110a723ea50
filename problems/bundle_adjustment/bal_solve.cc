#include "base/collectives.h"
#include "kernels/sparse/origin_kernels.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "problems/bundle_adjustment/bal_view.h"
#include "problems/bundle_adjustment/check_scene.h"
#include "problems/bundle_adjustment/local_origin.h"
#include "solver/problem/problem_data.h"
#include "solver/sparse_solve.h"

namespace piazzi {
namespace {

using internal::BalView;
using internal::OriginKernels;
using internal::Position;
constexpr int kCameraSize = BalScene::kCameraSize;

Result<Problem> BuildProblem(const BalView& scene, Span<double> camera_values,
                             Span<double> point_values, const Loss& loss) {
  Problem problem;
  const auto cameras = problem.AddVariables<kCameraSize>(camera_values);
  const auto points = problem.AddVariables<3>(point_values);
  const Residuals residuals =
      problem.AddResiduals(BalReprojection{}, scene.pixels, cameras.At(scene.camera_indices),
                           points.At(scene.point_indices));
  PIAZZI_RETURN_IF_ERROR(problem.TakeError());
  PIAZZI_RETURN_IF_ERROR(problem.SetLoss(residuals, loss));
  PIAZZI_RETURN_IF_ERROR(problem.SetLocal(points));
  problem.data().ForEachArray([&](auto& view) { view = {view.span(), scene.gpu}; });
  return problem;
}

// A copy of cameras or points about a local origin, on the side where they lie.
class LocalBlocks {
 public:
  LocalBlocks(internal::Backend& backend, Span<const double> world, int size,
              const Position& origin)
      : backend_(backend),
        shift_{size, world.size() / size, {origin[0], origin[1], origin[2]}},
        world_(backend, world.size()),
        start_(backend, world.size()),
        values_(backend, world.size()) {
    world_.CopyFrom(world.data());
    backend.kernels<OriginKernels>().ToLocal(shift_, world.data(), start_.data());
    values_.CopyFrom(start_.data());
  }

  Span<double> values() { return values_; }
  void Undo(Span<double> world) const {
    backend_.Copy(world.data(), world_.data(), world_.bytes());
  }

  // Blocks that have not moved keep their bits.
  void MoveBack(Span<double> world) const {
    Undo(world);
    backend_.kernels<OriginKernels>().ToWorld(shift_, start_.data(), values_.data(), world.data());
  }

 private:
  internal::Backend& backend_;
  internal::OriginShift shift_;
  internal::Array<double> world_, start_, values_;
};

Result<Summary> SolveAbout(const Position& origin, const BalView& scene, const Options& options,
                           Context& context, const Loss& loss, internal::SolveClock& clock) {
  internal::Backend& backend = scene.gpu != nullptr ? *scene.gpu : context.host();
  const internal::MemoryScope memory(backend,
                                     backend.is_gpu() ? context.options().memory_limit : 0);
  LocalBlocks cameras(backend, scene.cameras, kCameraSize, origin),
      points(backend, scene.points, 3, origin);
  const auto move_back = [&] {
    cameras.MoveBack(scene.cameras);
    points.MoveBack(scene.points);
  };
  Summary summary;
  internal::IterationControl control(options, clock, summary);
  const internal::Observer follow(control, [&](const Iteration& /*latest*/) {
    if (options.callback && options.update_values_for_callback) move_back();
  });
  try {
    Problem problem = *BuildProblem(scene, cameras.values(), points.values(), loss);
    internal::Solve(problem, options, context, control);
    move_back();
    return summary;
  } catch (...) {
    cameras.Undo(scene.cameras);
    points.Undo(scene.points);
    throw;
  }
}

Result<Summary> SolveView(const BalView& scene, const Options& options, Context& context,
                          const Loss& loss) {
  internal::SolveClock clock(context);
  const auto origin = scene.gpu != nullptr
                          ? internal::FindLocalOrigin(*scene.gpu, scene.points)
                          : internal::FindLocalOrigin(internal::Ranks(context), scene.points);
  if (origin) return SolveAbout(*origin, scene, options, context, loss, clock);
  Problem problem = *BuildProblem(scene, scene.cameras, scene.points, loss);
  return internal::Solve(problem, options, context, clock);
}

}  // namespace

Result<Summary> Solve(BalScene& scene, const Options& options, Context context, const Loss& loss) {
  return Together(internal::Ranks(context), [&]() -> Result<Summary> {
    PIAZZI_RETURN_IF_ERROR(internal::CheckSizes(scene));
    return SolveView(internal::ViewOf(scene), options, context, loss);
  });
}

Result<Summary> internal::SolveBal(const BalView& scene, const Options& options, Context& context,
                                   const Loss& loss) {
  return Together(Ranks(context), [&] { return SolveView(scene, options, context, loss); });
}

}  // namespace piazzi
