// For the length of a solve, a control point that was marked in images is a point of the model.
#pragma once

#include <string>
#include <vector>

#include "problems/bundle_adjustment/colmap/links.h"

namespace piazzi::internal::colmap {

class MarkedPoints {
 public:
  // Triangulates the control points that have marks, and appends them to the model, whose links are
  // then new. In `controls` they get their ids, and those that cannot be placed are dropped.
  MarkedPoints(ColmapModel& model, Links& links, std::vector<ControlPoint>& controls,
               ThreadPool& threads, std::vector<std::string>& warnings);

  // So many of the model's last points are these.
  int64_t count() const { return count_; }
  void RemoveFrom(ColmapModel& model) const;

 private:
  int64_t count_ = 0;
  std::vector<size_t> keypoint_counts_;  // Of each image, before.
};

}  // namespace piazzi::internal::colmap
