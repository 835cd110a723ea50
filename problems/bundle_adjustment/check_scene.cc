#include "problems/bundle_adjustment/check_scene.h"

#include <absl/strings/str_cat.h>

#include <cmath>

#include "base/first_error.h"
#include "base/guard.h"

namespace piazzi::internal {
namespace {

constexpr int64_t kGrain = 1 << 16;

void CheckIndices(const std::vector<int32_t>& indices, int64_t count, const char* kind,
                  ThreadPool& threads) {
  ForRangesToFirstError(threads, static_cast<int64_t>(indices.size()), kGrain, [&](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      if (indices[i] >= 0 && indices[i] < count) continue;
      throw Failure(InvalidInput(absl::StrCat("observation ", i, " is of ", kind, " ", indices[i],
                                              ", but there are ", count, ", numbered from 0")));
    }
  });
}

void CheckFinite(const std::vector<double>& values, int size, const char* kind,
                 ThreadPool& threads) {
  ForRangesToFirstError(threads, static_cast<int64_t>(values.size()), kGrain, [&](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      if (std::isfinite(values[i])) continue;
      throw Failure(InvalidInput(absl::StrCat(kind, " ", i / size, " has the value ", values[i])));
    }
  });
}

}  // namespace

Status CheckSizes(const BalScene& scene) {
  const size_t observations = scene.camera_indices.size();
  if (scene.cameras.size() % BalScene::kCameraSize == 0 && scene.points.size() % 3 == 0 &&
      scene.point_indices.size() == observations && scene.pixels.size() == 2 * observations) {
    return {};
  }
  return InvalidInput(absl::StrCat("a scene needs 9 values for each camera (it has ",
                                   scene.cameras.size(), "), 3 for each point (",
                                   scene.points.size(), "), and for each camera index (",
                                   observations, ") one point index (", scene.point_indices.size(),
                                   ") and 2 pixel coordinates (", scene.pixels.size(), ")"));
}

Status CheckContents(const BalScene& scene, ThreadPool& threads) {
  PIAZZI_RETURN_IF_ERROR(CheckSizes(scene));
  return Guard([&] {
    CheckIndices(scene.camera_indices, scene.camera_count(), "camera", threads);
    CheckIndices(scene.point_indices, scene.point_count(), "point", threads);
    CheckFinite(scene.cameras, BalScene::kCameraSize, "camera", threads);
    CheckFinite(scene.points, 3, "point", threads);
    CheckFinite(scene.pixels, 2, "observation", threads);
    return Status();
  });
}

}  // namespace piazzi::internal
