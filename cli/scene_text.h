// What the commands say about a bundle-adjustment scene of any format.
#pragma once

#include <string>

#include "cli/job.h"
#include "piazzi/problems/bundle_adjustment/scene_statistics.h"

namespace piazzi::cli {

// "49 cameras, 7776 points, 31843 observations".
std::string DescribeSize(const SceneStatistics& scene);
// Lines for `piazzi info`.
std::string DescribeScene(const SceneStatistics& scene);
// Adds the change in error to the summary and the report, and warns of weak geometry.
void NoteScene(const SceneStatistics& before, const SceneStatistics& after, Job& job);

// Of a scene with these counts, whose observations depend on `width` values besides their point's.
internal::ProblemShape ShapeOfScene(const SceneStatistics& size, int width);

}  // namespace piazzi::cli
