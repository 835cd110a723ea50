#include <functional>

#include "base/collectives.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/bundle_adjustment/bal_camera.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "problems/bundle_adjustment/check_scene.h"
#include "problems/bundle_adjustment/tally.h"

namespace piazzi {
namespace {

internal::ErrorTally TallyErrors(const BalScene& scene, internal::Range observations) {
  internal::ErrorTally tally;
  for (int64_t i = observations.begin; i < observations.end; ++i) {
    const double* camera = &scene.cameras[int64_t{BalScene::kCameraSize} * scene.camera_indices[i]];
    double local[3], error[2];
    ToBalCameraFrame(camera, &scene.points[int64_t{3} * scene.point_indices[i]], local);
    BalPixelError(&scene.pixels[2 * i], camera, local, error);
    tally.Add(error[0] * error[0] + error[1] * error[1], local[2] >= 0);
  }
  return tally;
}

std::vector<int32_t> CountViews(const std::vector<int32_t>& indices, int64_t count) {
  std::vector<int32_t> views(count);
  for (const int32_t index : indices) ++views[index];
  return views;
}

// Those of the whole scene, from each rank's errors and views.
SceneStatistics SummarizePartitions(const internal::Ranks& ranks,
                                    const internal::ErrorTally& errors,
                                    const std::vector<int32_t>& camera_views,
                                    const std::vector<int32_t>& point_views) {
  ranks.RequireSame(camera_views.size(), "cameras");
  std::vector<double> views(camera_views.begin(), camera_views.end());
  ranks.Sum(views.data(), static_cast<int64_t>(views.size()));
  SceneStatistics whole =
      Summarize(internal::ErrorTally{ranks.Sum(errors.squares), ranks.Sum(errors.lengths),
                                     ranks.Sum(errors.behind)},
                {views.begin(), views.end()}, point_views);
  for (int64_t* count : {&whole.points, &whole.unseen_points, &whole.points_seen_once}) {
    *count = ranks.Sum(*count);
  }
  return whole;
}

}  // namespace

Result<SceneStatistics> Inspect(const BalScene& scene, Context context) {
  const internal::Ranks ranks(context);
  return Together(ranks, [&]() -> Result<SceneStatistics> {
    PIAZZI_RETURN_IF_ERROR(internal::CheckContents(scene));
    constexpr int64_t kGrain = 1 << 13;
    const auto errors = context.host().threads().Reduce<internal::ErrorTally>(
        scene.observation_count(), kGrain,
        [&](internal::Range range) { return TallyErrors(scene, range); }, std::plus<>());
    return SummarizePartitions(ranks, errors,
                               CountViews(scene.camera_indices, scene.camera_count()),
                               CountViews(scene.point_indices, scene.point_count()));
  });
}

}  // namespace piazzi
