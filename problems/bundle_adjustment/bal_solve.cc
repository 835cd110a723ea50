#include <algorithm>

#include "piazzi/base/internal/collectives.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "piazzi/problems/bundle_adjustment/internal/bal_view.h"
#include "piazzi/problems/bundle_adjustment/internal/check_scene.h"
#include "piazzi/problems/bundle_adjustment/internal/local_origin.h"
#include "piazzi/problems/bundle_adjustment/internal/solve_since.h"

namespace piazzi {
namespace {

using internal::BalView;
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
  return problem;
}

// Expresses a camera or a point about a new origin.
template <int kSize>
void MoveOrigin(const Position& origin, double* block) {
  if constexpr (kSize == kCameraSize) {
    double translation[3];
    ToBalCameraFrame(block, origin.data(), translation);
    std::copy_n(translation, 3, block + 3);
  } else {
    for (int axis = 0; axis < 3; ++axis) block[axis] -= origin[axis];
  }
}

// A copy of cameras or points about a local origin.
template <int kSize>
class LocalBlocks {
 public:
  LocalBlocks(Span<const double> world, const Position& origin)
      : origin_(origin), world_(world.begin(), world.end()), start_(world_) {
    for (size_t i = 0; i < start_.size(); i += kSize) MoveOrigin<kSize>(origin, &start_[i]);
    values_ = start_;
  }

  Span<double> values() { return values_; }
  void Undo(Span<double> world) const { std::copy(world_.begin(), world_.end(), world.begin()); }

  // Blocks that have not moved keep their bits.
  void MoveBack(Span<double> world) const {
    Undo(world);
    for (size_t i = 0; i < values_.size(); i += kSize) {
      if (std::equal(&values_[i], &values_[i] + kSize, &start_[i])) continue;
      std::copy_n(&values_[i], kSize, &world[i]);
      MoveOrigin<kSize>({-origin_[0], -origin_[1], -origin_[2]}, &world[i]);
    }
  }

 private:
  Position origin_;
  std::vector<double> world_, start_, values_;
};

Result<Summary> SolveAbout(const Position& origin, const BalView& scene, const Options& options,
                           Context& context, const Loss& loss, const internal::Stopwatch& clock) {
  LocalBlocks<kCameraSize> cameras(scene.cameras, origin);
  LocalBlocks<3> points(scene.points, origin);
  const auto move_back = [&] {
    cameras.MoveBack(scene.cameras);
    points.MoveBack(scene.points);
  };
  Options local = options;
  if (options.callback && options.update_values_for_callback) {
    local.callback = [&](const Iteration& step) {
      move_back();
      return options.callback(step);
    };
  }
  try {
    Problem problem = *BuildProblem(scene, cameras.values(), points.values(), loss);
    Summary summary = *internal::SolveSince(clock, problem, local, context);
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
  const internal::Stopwatch clock;
  const auto origin = internal::FindLocalOrigin(internal::Ranks(context), scene.points);
  if (origin) return SolveAbout(*origin, scene, options, context, loss, clock);
  Problem problem = *BuildProblem(scene, scene.cameras, scene.points, loss);
  return internal::SolveSince(clock, problem, options, context);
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
