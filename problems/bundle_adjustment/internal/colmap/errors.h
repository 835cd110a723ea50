// The reprojection errors of a model as it stands.
#pragma once

#include <vector>

#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/problems/bundle_adjustment/internal/colmap/links.h"

namespace piazzi::internal::colmap {

struct ViewError {
  double squared = 0;
  bool behind = false;
};

// Throws if a camera that has observations is of a model that we cannot project with.
void CheckSupported(const ColmapModel& model, const Links& links);

// For each view, in the order of Links.
std::vector<ViewError> MeasureErrors(const ColmapModel& model, const Links& links,
                                     ThreadPool& threads);

// Sets each point's mean error.
void RecordErrors(const std::vector<ViewError>& errors, ColmapModel& model);

// Removes the views that are behind their camera or whose error is above `max_error`, and then the
// points that this leaves with fewer than two. Their keypoints stay. False if there were none.
bool RemoveOutliers(const std::vector<ViewError>& errors, const Links& links, double max_error,
                    ColmapModel& model);

}  // namespace piazzi::internal::colmap
