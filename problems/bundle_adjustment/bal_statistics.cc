#include <functional>

#include "base/collectives.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "problems/bundle_adjustment/check_scene.h"
#include "problems/bundle_adjustment/tally.h"

namespace piazzi {
namespace {

internal::SceneTally TallyErrors(const BalScene& scene, internal::Range observations) {
  internal::SceneTally tally;
  for (int64_t i = observations.begin; i < observations.end; ++i) {
    const double* camera = &scene.cameras[int64_t{BalScene::kCameraSize} * scene.camera_indices[i]];
    double local[3], error[2];
    ToBalCameraFrame(camera, &scene.points[int64_t{3} * scene.point_indices[i]], local);
    BalPixelError(&scene.pixels[2 * i], camera, local, error);
    tally.AddView(error[0] * error[0] + error[1] * error[1], local[2] >= 0);
  }
  return tally;
}

std::vector<int32_t> CountViews(const std::vector<int32_t>& indices, int64_t count) {
  std::vector<int32_t> views(count);
  for (const int32_t index : indices) ++views[index];
  return views;
}

// Those of the whole scene, from each rank's tally and views.
SceneStatistics SummarizePartitions(const internal::Ranks& ranks, internal::SceneTally tally,
                                    const std::vector<int32_t>& camera_views) {
  ranks.RequireSame(camera_views.size(), "cameras");
  std::vector<double> views(camera_views.begin(), camera_views.end());
  ranks.Sum(views.data(), static_cast<int64_t>(views.size()));
  tally.squares = ranks.Sum(tally.squares);
  tally.lengths = ranks.Sum(tally.lengths);
  for (const auto count : internal::SceneTally::kSummed) {
    tally.counts.*count = ranks.Sum(tally.counts.*count);
  }
  for (const double count : views) tally.AddCamera(static_cast<int64_t>(count));
  return tally.Statistics();
}

}  // namespace

Result<SceneStatistics> Inspect(const BalScene& scene, Context context) {
  const internal::Ranks ranks(context);
  return Together(ranks, [&]() -> Result<SceneStatistics> {
    internal::ThreadPool& threads = context.host().threads();
    PIAZZI_RETURN_IF_ERROR(internal::CheckContents(scene, threads));
    constexpr int64_t kGrain = 1 << 13;
    internal::SceneTally errors, points;
    std::vector<int32_t> camera_views;
    threads.For(3, [&](int64_t task, int) {
      if (task == 0) {
        errors = threads.Reduce<internal::SceneTally>(
            scene.observation_count(), kGrain,
            [&](internal::Range range) { return TallyErrors(scene, range); }, std::plus<>());
      } else if (task == 1) {
        for (const int32_t views : CountViews(scene.point_indices, scene.point_count())) {
          points.AddPoint(views);
        }
      } else {
        camera_views = CountViews(scene.camera_indices, scene.camera_count());
      }
    });
    return SummarizePartitions(ranks, errors + points, camera_views);
  });
}

}  // namespace piazzi
