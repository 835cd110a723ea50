// Vector algebra on points, and the rays of a geometry.
#pragma once

#include <cmath>

#include "piazzi/problems/tomography/geometry.h"

namespace piazzi::tomography {

inline constexpr double kPi = 3.14159265358979323846;
inline constexpr double kDegree = kPi / 180;

inline Point operator+(const Point& a, const Point& b) {
  return {a[0] + b[0], a[1] + b[1], a[2] + b[2]};
}
inline Point operator*(double factor, const Point& a) {
  return {factor * a[0], factor * a[1], factor * a[2]};
}
inline Point operator-(const Point& a, const Point& b) { return a + -1 * b; }
inline double Dot(const Point& a, const Point& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}
inline Point Cross(const Point& a, const Point& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}
inline double Norm(const Point& a) { return std::sqrt(Dot(a, a)); }
inline Point Unit(const Point& a) { return 1 / Norm(a) * a; }
inline Point Flat(const Point& a) { return {a[0], a[1], 0}; }

// Turns a point about a coordinate axis, anticlockwise as seen from its positive end.
inline Point Turn(int axis, double angle, Point point) {
  double &a = point[(axis + 1) % 3], &b = point[(axis + 2) % 3];
  const double turned = a * std::cos(angle) - b * std::sin(angle);
  b = a * std::sin(angle) + b * std::cos(angle);
  a = turned;
  return point;
}

// From the axis of a curved detector to its centre.
inline Point ArcRadius(const View& view) {
  const Point ray = view.centre - view.source, up = Unit(view.row_step);
  return ray - Dot(ray, up) * up;
}
// The angle between its columns.
inline double ArcStep(const View& view) { return Norm(view.column_step) / Norm(ArcRadius(view)); }

// Moves a detector along its rows by so many columns. A curved one stays on its cylinder.
inline void SlideDetector(bool curved, double columns, View& view) {
  if (!curved) {
    view.centre = view.centre + columns * view.column_step;
    return;
  }
  const Point radius = ArcRadius(view);
  const double step = ArcStep(view), cosine = std::cos(columns * step),
               sine = std::sin(columns * step);
  view.centre = view.centre + (cosine - 1) * radius + sine / step * view.column_step;
  view.column_step = cosine * view.column_step - sine * step * radius;
}

// Coordinates are whole at pixel centres.
inline Point PixelAt(const Geometry& geometry, View view, double column, double row) {
  SlideDetector(geometry.curved, column - 0.5 * (geometry.columns - 1), view);
  return view.centre + (row - 0.5 * (geometry.rows - 1)) * view.row_step;
}

// Slides a detector by so many pixels, and turns it in its plane as Orbit::tilt does.
inline void MoveDetector(double columns, double rows, double turn, View& view) {
  const Point across = view.column_step, up = view.row_step;
  const double aspect = Norm(across) / Norm(up);
  view.centre = view.centre + columns * across + rows * up;
  view.column_step = std::cos(turn) * across + std::sin(turn) * aspect * up;
  view.row_step = std::cos(turn) * up - std::sin(turn) / aspect * across;
}

// Along the ray that passes through a point, away from the source.
inline Point RayThrough(Beam beam, const View& view, const Point& point) {
  if (beam == Beam::kParallel) return -1 * view.source;
  return beam == Beam::kFan ? Flat(point - view.source) : point - view.source;
}

// The column and the row on which a point casts its shadow.
inline std::array<double, 2> ShadowOf(const Geometry& geometry, const View& view,
                                      const Point& point) {
  const Point ray = RayThrough(geometry.beam, view, point), offset = point - view.centre;
  if (geometry.curved) {
    const Point radius = ArcRadius(view), up = Unit(view.row_step);
    const double ahead = Dot(ray, Unit(radius)), aside = Dot(ray, Unit(view.column_step));
    const double height =
        Dot(offset, up) + Dot(ray, up) * (Norm(radius) / std::hypot(ahead, aside) - 1);
    return {std::atan2(aside, ahead) / ArcStep(view) + 0.5 * (geometry.columns - 1),
            height / Norm(view.row_step) + 0.5 * (geometry.rows - 1)};
  }
  const double volume = Dot(Cross(view.column_step, view.row_step), ray);
  return {Dot(Cross(offset, view.row_step), ray) / volume + 0.5 * (geometry.columns - 1),
          Dot(Cross(view.column_step, offset), ray) / volume + 0.5 * (geometry.rows - 1)};
}

// Corner 0 is the lowest, and bit k of `corner` picks the far side along axis k.
inline Point CornerOf(const Grid& grid, int corner) {
  Point point = grid.centre;
  for (int k = 0; k < 3; ++k)
    point[k] += (((corner >> k) & 1) - 0.5) * grid.size[k] * grid.voxel[k];
  return point;
}

}  // namespace piazzi::tomography
