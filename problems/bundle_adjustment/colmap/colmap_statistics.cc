#include "base/guard.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "problems/bundle_adjustment/colmap/errors.h"

namespace piazzi {

Result<std::vector<double>> ReprojectionErrors(const ColmapModel& model, Context context) {
  return internal::Guard([&]() -> Result<std::vector<double>> {
    internal::ThreadPool& threads = context.host().threads();
    const auto errors = MeasureErrors(model, internal::colmap::Link(model, threads), threads);
    std::vector<double> lengths(errors.size());
    for (size_t i = 0; i < errors.size(); ++i) lengths[i] = std::sqrt(errors[i].squared());
    return lengths;
  });
}

Result<SceneStatistics> Inspect(const ColmapModel& model, Context context) {
  return internal::Guard([&]() -> Result<SceneStatistics> {
    internal::ThreadPool& threads = context.host().threads();
    const auto links = internal::colmap::Link(model, threads);
    return Summarize(MeasureErrors(model, links, threads), links, threads);
  });
}

}  // namespace piazzi
