#include "base/guard.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "problems/bundle_adjustment/colmap/errors.h"

namespace piazzi {

Result<SceneStatistics> Inspect(const ColmapModel& model, Context context) {
  return internal::Guard([&]() -> Result<SceneStatistics> {
    internal::ThreadPool& threads = context.host().threads();
    const auto links = internal::colmap::Link(model, threads);
    return Summarize(MeasureErrors(model, links, threads), links, threads);
  });
}

}  // namespace piazzi
