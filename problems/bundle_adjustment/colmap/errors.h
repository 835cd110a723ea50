// The reprojection errors of a model as it stands.
#pragma once

#include <cmath>
#include <vector>

#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/base/span.h"
#include "piazzi/problems/bundle_adjustment/internal/lens.h"
#include "problems/bundle_adjustment/colmap/geometry.h"

namespace piazzi::internal::colmap {

class ViewError {
 public:
  ViewError() = default;
  ViewError(double squared, bool behind) : value_(std::copysign(squared, behind ? -1.0 : 1.0)) {}

  double squared() const { return std::abs(value_); }
  // For a lens that sees backwards: also on the far side from its ray.
  bool behind() const { return std::signbit(value_); }

 private:
  double value_;
};

// For each view, in the order of Links.
using ViewErrors = UninitializedVector<ViewError>;

// An observation.
struct Sight {
  int32_t image = 0;
  Vector<double, 2> pixel;
};

// A model's images, with the poses and the intrinsics that a solve has given them.
class Projector {
 public:
  Projector(const Links& links, const Geometry& geometry,
            const std::vector<ColmapModel::Camera>& cameras);
  Projector(const Projector&) = delete;
  Projector& operator=(const Projector&) = delete;

  // To the world from the image's camera.
  const SE3<double>& pose(int32_t image) const { return poses_[image]; }
  Sight SightOf(int64_t view) const {
    return {links_.view_images[view], Vector<double, 2>::Load(&links_.pixels[2 * view])};
  }

  // The unit vector towards the pixel, in the world.
  Point Ray(const Sight& sight) const;
  ViewError Measure(const Sight& sight, const Point& position) const;
  // The error, and its derivative by the position.
  Vector<double, 2> Linearize(const Sight& sight, const Point& position,
                              Matrix<double, 2, 3>& by_position) const;
  // Of the geometry's points.
  void MeasureAll(ViewErrors& errors) const;

 private:
  using SimpleLens = Lens<double, Detail::kSimple>;

  // What a view needs of its image, side by side.
  struct Image {
    Matrix<double, 3, 3> from_world;
    Point centre;
    const Lens<double>* lens;
    const SimpleLens* simple;  // Null unless it is the same lens, which projects faster.
  };

  ViewError MeasureAny(const Sight& sight, const Point& position) const;
  ViewError MeasureInline(const Sight& sight, const Point& position) const;

  const Links& links_;
  const Geometry& geometry_;
  std::vector<Lens<double>> lenses_;
  std::vector<SimpleLens> simple_lenses_;
  std::vector<SE3<double>> poses_;
  std::vector<Image> images_;
};

ViewErrors MeasureErrors(const ColmapModel& model, const Links& links, ThreadPool& threads);

SceneStatistics Summarize(const ViewErrors& errors, const Links& links, ThreadPool& threads);

// The upper median of their lengths; 0 if there are none.
double MedianOf(const ViewErrors& errors, ThreadPool& threads);

// Half the sum of the losses.
double CostOf(Span<const ViewError> errors, const Loss& loss, ThreadPool& threads);

// Sets each point's position and mean error.
void StorePoints(const Geometry& geometry, const ViewErrors& errors, const Links& links,
                 ColmapModel& model);

// Of the first `points`, removes the views that are behind their camera or whose error is above
// `max_error`, and then the points that this leaves with fewer than two. Their keypoints stay. It
// lists them in the findings, and is false if there were none.
bool RemoveOutliers(const ViewErrors& errors, const Links& links, int64_t points, double max_error,
                    ThreadPool& threads, ColmapModel& model, ColmapFindings& findings);

}  // namespace piazzi::internal::colmap
