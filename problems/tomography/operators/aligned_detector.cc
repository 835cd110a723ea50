#include "problems/tomography/operators/aligned_detector.h"

#include <algorithm>
#include <cmath>

#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

bool IsTilted(const Geometry& geometry, const View& view) {
  constexpr double kSlip = 1e-3;  // Pixels.
  const double slip = std::abs(view.column_step[2]) * geometry.columns / Norm(view.row_step) +
                      Norm(Flat(view.row_step)) * geometry.rows / Norm(view.column_step);
  return slip > kSlip || view.row_step[2] < 0;
}

// The two detectors' pixels agree at a point that does not depend on which rows are in use, so that
// any run of rows gets a part of the same aligned detector.
View Align(const Geometry& geometry, const View& tilted) {
  const Point normal = Unit(Cross(tilted.column_step, tilted.row_step));
  const Point foot = tilted.source + Dot(tilted.centre - tilted.source, normal) * normal;
  const auto pixels_to = [&](const View& view, const Point& point) {
    const auto shadow = ShadowOf(geometry, view, point);
    return std::array{shadow[0] - 0.5 * (geometry.columns - 1),
                      shadow[1] - 0.5 * (geometry.rows - 1)};
  };
  View view = tilted;
  view.column_step = Norm(view.column_step) * Unit(Flat(view.column_step));
  view.row_step = {0, 0, Norm(view.row_step)};
  const Point anchor = geometry.beam == Beam::kCone ? foot : Point{};
  const auto [columns, rows] = pixels_to(tilted, anchor);
  view.centre = anchor - columns * view.column_step - rows * view.row_step;
  const auto [aside, above] = pixels_to(view, tilted.centre);
  view.centre =
      view.centre + std::round(aside) * view.column_step + std::round(above) * view.row_step;
  return view;
}

// From the pixels of one detector to those of another with the same source.
Homography Between(const Geometry& from, const Geometry& to, size_t v) {
  const View &source = from.views[v], &target = to.views[v];
  const bool cone = from.beam == Beam::kCone;
  const Point ray = RayThrough(from.beam, target, target.centre);
  const Point first = PixelAt(from, source, 0, 0) - (cone ? source.source : target.centre);
  const Point inputs[] = {source.column_step, source.row_step, first};
  const Point normal = Cross(target.column_step, target.row_step);
  Homography homography{};
  for (int k = 0; k < 3; ++k) {
    // Cramer's rule gives the input in terms of the target's two steps and its central ray.
    const double depth = cone ? Dot(inputs[k], normal) / Dot(ray, normal) : (k == 2 ? 1 : 0);
    const double column = Dot(Cross(inputs[k], target.row_step), ray) / Dot(ray, normal);
    const double row = Dot(Cross(target.column_step, inputs[k]), ray) / Dot(ray, normal);
    homography.matrix[0][k] = static_cast<float>(column + 0.5 * (to.columns - 1) * depth);
    homography.matrix[1][k] = static_cast<float>(row + 0.5 * (to.rows - 1) * depth);
    homography.matrix[2][k] = static_cast<float>(depth);
  }
  return homography;
}

}  // namespace

int WarpReach(const Geometry& geometry) {
  const auto tilted = [&](const View& view) { return IsTilted(geometry, view); };
  return std::any_of(geometry.views.begin(), geometry.views.end(), tilted) ? 4 : 0;
}

Geometry AlignDetectors(const Geometry& geometry, WarpShape& shape,
                        std::vector<DetectorWarp>& warps) {
  Geometry aligned = geometry;
  if (WarpReach(geometry) == 0) return aligned;
  if (geometry.curved) throw Failure(InvalidInput("a curved detector cannot tilt"));
  if (geometry.beam == Beam::kFan) {
    throw Failure(InvalidInput("the detector of a fan beam cannot tilt: describe it as a cone"));
  }
  const int sizes[] = {geometry.columns, geometry.rows};
  double overhang[2] = {};
  for (size_t v = 0; v < geometry.views.size(); ++v) {
    const View& view = aligned.views[v] = Align(geometry, geometry.views[v]);
    for (int corner = 0; corner < 4; ++corner) {
      const auto shadow =
          ShadowOf(aligned, view,
                   PixelAt(geometry, geometry.views[v], (corner & 1) * (sizes[0] - 1),
                           (corner >> 1) * (sizes[1] - 1)));
      for (int k = 0; k < 2; ++k) {
        const double beyond = std::max(-shadow[k], shadow[k] - (sizes[k] - 1));
        if (!(beyond < sizes[0] + sizes[1])) {
          throw Failure(InvalidInput("view " + std::to_string(v) +
                                     " cannot be projected: its detector leans too far from the "
                                     "axis that the other views share"));
        }
        overhang[k] = std::max(overhang[k], beyond);
      }
    }
  }
  constexpr int kTapMargin = 3;
  aligned.columns += 2 * (static_cast<int>(std::ceil(overhang[0])) + kTapMargin);
  aligned.rows += 2 * (static_cast<int>(std::ceil(overhang[1])) + kTapMargin);
  shape = {geometry.columns, geometry.rows, aligned.columns, aligned.rows};
  for (size_t v = 0; v < geometry.views.size(); ++v) {
    warps.push_back({Between(geometry, aligned, v), Between(aligned, geometry, v), 0});
  }
  return aligned;
}

}  // namespace piazzi::internal
