// A pinhole gives a point behind it the pixel of its opposite. So where noise or a false match
// makes a track's rays diverge, the least cost lies beyond infinity, behind the cameras. A barrier
// would make the minimizer reject whole steps for the sake of one point, so it solves without one,
// and the few points that cross are then put back.
#pragma once

#include <map>
#include <vector>

#include "problems/bundle_adjustment/colmap/constants.h"
#include "problems/bundle_adjustment/colmap/errors.h"

namespace piazzi::internal::colmap {

class Cheirality {
 public:
  // `start` has the poses of the model, which stays as it is.
  Cheirality(const ColmapModel& model, const Links& links, const Geometry& start, const Loss& loss)
      : model_(model),
        links_(links),
        at_start_(links, start, model.cameras),
        loss_(loss),
        threads_(*start.threads) {}

  // Whether most views have gone behind their cameras. Then a scale of -1 brings them to the front.
  bool IsInsideOut(const ViewErrors& errors) const;

  // Finds the points that are behind a camera that they began in front of, and gives them, and
  // those that are held, their best place in front. Returns by how much that changes the points'
  // costs.
  double Restore(const std::vector<ColmapModel::Camera>& cameras, const Constants& constants,
                 Geometry& geometry, ViewErrors& errors);

  // The points that a further solve would take across again, and must keep constant.
  std::vector<int32_t> Held() const;
  int64_t restored() const { return static_cast<int64_t>(crossings_.size()); }

 private:
  bool BeganBehind(int64_t point, int64_t view) const;
  // The point of each view that has gone behind its camera.
  std::vector<int32_t> Crossed(const ViewErrors& errors) const;

  const ColmapModel& model_;
  const Links& links_;
  const Projector at_start_;
  const Loss loss_;
  ThreadPool& threads_;
  std::map<int32_t, bool> crossings_;  // For each point that has crossed, whether it is held.
};

}  // namespace piazzi::internal::colmap
