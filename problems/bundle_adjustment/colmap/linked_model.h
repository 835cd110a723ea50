// The public calls on a model, for a caller that makes several and so need link it only once.
#pragma once

#include <string>

#include "problems/bundle_adjustment/colmap/links.h"

namespace piazzi::internal::colmap {

// These two throw Failure.
Links Read(const std::string& folder, ThreadPool& threads, ColmapModel& model);
// The model is known to be consistent, and has passed CheckColmapWritable.
void Write(const ColmapModel& model, const std::string& folder, ThreadPool& threads);

ColmapModel Copy(const ColmapModel& model, ThreadPool& threads);

// The links are the model's as it stands, or empty.
Result<Summary> Solve(ColmapModel& model, Links links, const Options& options, Context& context,
                      const ColmapOptions& colmap, ColmapFindings* findings);

// About how large the model in a folder is, from a glance at its files. Zeros if that fails.
SceneStatistics GuessSize(const std::string& folder);

}  // namespace piazzi::internal::colmap
