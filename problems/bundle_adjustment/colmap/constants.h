// What a solve leaves as it is, by position in the arrays of Geometry and of the model.
#pragma once

#include <vector>

#include "problems/bundle_adjustment/colmap/geometry.h"

namespace piazzi::internal::colmap {

// The position of each of these points, or -1 if the model has none such.
std::vector<int32_t> FindPoints(const ColmapModel& model, const std::vector<uint64_t>& ids);

// Throws if the options name an image, a camera or a point that the model lacks.
void CheckIds(const ColmapModel& model, const ColmapOptions& options);

// For a local adjustment: the points that no local frame sees lose their views.
void KeepLocalPoints(const ColmapModel& model, const ColmapOptions& options, ThreadPool& threads,
                     Links& links);

struct Constants {
  Constants(const ColmapModel& model, const Links& links, const Geometry& geometry,
            const ColmapOptions& options);

  bool HasPoint(int64_t point) const;

  std::vector<bool> poses, mounts, cameras;
  bool all_points;
  std::vector<int32_t> points;  // Ascending, and empty if all are.
};

}  // namespace piazzi::internal::colmap
