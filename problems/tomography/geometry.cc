#include "piazzi/problems/tomography/geometry.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "problems/tomography/operators/points.h"

namespace piazzi::tomography {
namespace {

// FP32 coordinates still place an edge to a hundredth of a voxel here.
constexpr int kLongestSide = 1 << 15;

Status CheckCount(const char* what, int64_t count, int64_t maximum = kLongestSide) {
  if (count >= 1 && count <= maximum) return {};
  return InvalidInput(absl::StrFormat("%s is %d, but must be from 1 to %d", what, count, maximum));
}

Status CheckLength(const char* what, double length) {
  if (length > 0 && std::isfinite(length)) return {};
  return InvalidInput(absl::StrFormat("%s is %g, but must be above 0 and finite", what, length));
}

Result<Geometry> Checked(Geometry geometry) {
  PIAZZI_RETURN_IF_ERROR(Check(geometry));
  return geometry;
}

template <typename Map>
View Mapped(const View& view, const Map& map) {
  return {map(view.source), map(view.centre), map(view.column_step), map(view.row_step)};
}

void Move(Beam beam, const Point& shift, View& view) {
  if (beam != Beam::kParallel) view.source = view.source + shift;
  view.centre = view.centre + shift;
}

Grid FieldOfView(const Orbit& orbit, double centre_column, double centre_row, double sweep) {
  const double shrink =
      orbit.beam == Beam::kParallel ? 1 : orbit.source_to_axis / orbit.source_to_detector;
  const double height = orbit.pixel_height * (orbit.beam == Beam::kCone ? shrink : 1);
  // A detector that is set aside on purpose sees a wider field over a whole turn.
  const double offset = std::abs(centre_column - 0.5 * (orbit.columns - 1));
  const bool widened = offset > 0.1 * orbit.columns && sweep > 1.9 * kPi;
  const auto whole = [](double count) {
    return static_cast<int>(std::fmin(std::round(count), 2 * kLongestSide));
  };
  const int side = whole(orbit.columns + (widened ? 2 * offset : 0));
  double low = orbit.translations.empty() ? 0 : orbit.translations[0][2], high = low;
  for (const Point& translation : orbit.translations) {
    low = std::fmin(low, translation[2]);
    high = std::fmax(high, translation[2]);
  }
  const double travel = std::abs(orbit.rise_per_turn) * sweep / (2 * kPi) + high - low;
  const int slices = whole(orbit.rows + travel / height);
  const double middle =
      (0.5 * (orbit.rows - 1) - centre_row) * (orbit.flip_rows ? -height : height);
  return {{side, side, slices},
          {orbit.pixel_width * shrink, orbit.pixel_width * shrink, height},
          {0, 0, middle - (low + high) / 2}};
}

}  // namespace

Status Check(const Geometry& geometry) {
  PIAZZI_RETURN_IF_ERROR(CheckCount("the number of columns", geometry.columns));
  PIAZZI_RETURN_IF_ERROR(CheckCount("the number of rows", geometry.rows));
  PIAZZI_RETURN_IF_ERROR(
      CheckCount("the number of views", static_cast<int64_t>(geometry.views.size()), 1 << 24));
  for (size_t v = 0; v < geometry.views.size(); ++v) {
    const View& view = geometry.views[v];
    if (!std::isfinite(Norm(view.source) + Norm(view.centre) + Norm(view.column_step) +
                       Norm(view.row_step))) {
      return InvalidInput(absl::StrFormat("view %d has a coordinate that is not finite", v));
    }
    const Point ray = Unit(RayThrough(geometry.beam, view, view.centre));
    if (!(std::abs(Dot(ray, Cross(Unit(view.column_step), Unit(view.row_step)))) > 1e-3)) {
      return InvalidInput(absl::StrFormat("the detector of view %d shows no area to its rays", v));
    }
    if (geometry.curved && (geometry.beam == Beam::kParallel ||
                            !(std::abs(Dot(ray, Unit(view.column_step))) < 1e-5))) {
      return InvalidInput(
          absl::StrFormat("a curved detector needs a fan or a cone, and must face its source, but "
                          "that of view %d does not",
                          v));
    }
  }
  for (int k = 0; k < 3; ++k) {
    PIAZZI_RETURN_IF_ERROR(CheckCount("a side of the grid", geometry.grid.size[k]));
    PIAZZI_RETURN_IF_ERROR(CheckLength("a side of the voxel", geometry.grid.voxel[k]));
  }
  if (!std::isfinite(Norm(geometry.grid.centre)))
    return InvalidInput("the grid's centre is not finite");
  return {};
}

std::vector<double> EvenAngles(int count, double range) {
  std::vector<double> angles(std::max(count, 0));
  for (int v = 0; v < count; ++v) angles[v] = range * v / count;
  return angles;
}

Result<Geometry> MakeGeometry(const Orbit& orbit) {
  PIAZZI_RETURN_IF_ERROR(CheckLength("pixel_width", orbit.pixel_width));
  PIAZZI_RETURN_IF_ERROR(CheckLength("pixel_height", orbit.pixel_height));
  if (orbit.angles.empty()) return InvalidInput("the orbit has no angles");
  if (!orbit.translations.empty() && orbit.translations.size() != orbit.angles.size()) {
    return InvalidInput(absl::StrFormat("the orbit has %d angles, but %d translations",
                                        orbit.angles.size(), orbit.translations.size()));
  }
  if (orbit.beam == Beam::kFan && orbit.axis_tilt != 0) {
    return InvalidInput("the axis of a fan beam cannot tilt: describe it as a cone");
  }
  if (orbit.curved && (orbit.beam == Beam::kParallel || orbit.tilt != 0 || orbit.slant != 0 ||
                       orbit.yaw != 0 || orbit.axis_tilt != 0)) {
    return InvalidInput(
        "a curved detector needs a fan or a cone, and neither it nor the axis can tilt");
  }
  View first{{0, -1, 0}, {}, {}, {}};
  if (orbit.beam != Beam::kParallel) {
    PIAZZI_RETURN_IF_ERROR(CheckLength("source_to_axis", orbit.source_to_axis));
    PIAZZI_RETURN_IF_ERROR(CheckLength("source_to_detector", orbit.source_to_detector));
    first.source[1] = -orbit.source_to_axis;
    first.centre[1] = orbit.source_to_detector - orbit.source_to_axis;
  }
  const auto turned = [&](const Point& step) {
    return Turn(2, orbit.yaw, Turn(0, -orbit.slant, Turn(1, -orbit.tilt, step)));
  };
  first.column_step = turned({orbit.flip_columns ? -orbit.pixel_width : orbit.pixel_width, 0, 0});
  first.row_step = turned({0, 0, orbit.flip_rows ? -orbit.pixel_height : orbit.pixel_height});
  const double middle_column = 0.5 * (orbit.columns - 1), middle_row = 0.5 * (orbit.rows - 1);
  const double column = orbit.centre_column.value_or(middle_column);
  const double row = orbit.centre_row.value_or(middle_row);
  SlideDetector(orbit.curved, middle_column - column, first);
  first.centre = first.centre + (middle_row - row) * first.row_step;

  const auto [minimum, maximum] = std::minmax_element(orbit.angles.begin(), orbit.angles.end());
  Geometry geometry{orbit.beam,
                    orbit.columns,
                    orbit.rows,
                    {},
                    FieldOfView(orbit, column, row, *maximum - *minimum),
                    orbit.curved};
  for (size_t v = 0; v < orbit.angles.size(); ++v) {
    const double angle = orbit.angles[v];
    View view = first;
    if (!orbit.translations.empty()) Move(orbit.beam, -1 * orbit.translations[v], view);
    view = Mapped(
        view, [&](const Point& point) { return Turn(2, angle, Turn(0, orbit.axis_tilt, point)); });
    Move(orbit.beam, {0, 0, orbit.rise_per_turn * (angle - (*minimum + *maximum) / 2) / (2 * kPi)},
         view);
    geometry.views.push_back(view);
  }
  return Checked(std::move(geometry));
}

Tomosynthesis GeTomosynthesis() {
  return {9, 2394, 3062, 0.1, 25 * kDegree, 0, 660, 40, 22, {1058, 1978, 107}, {0.1, 0.1, 0.5}};
}

Tomosynthesis HologicTomosynthesis() {
  return {15,
          1664,
          2048,
          0.14,
          15 * kDegree,
          4.2 * kDegree,
          700,
          0,
          25,
          {1996, 2457, 78},
          {0.112, 0.112, 1}};
}

Result<Geometry> MakeGeometry(const Tomosynthesis& machine) {
  const Grid grid{machine.size,
                  machine.voxel,
                  {-0.5 * machine.size[0] * machine.voxel[0], 0,
                   machine.volume_height + 0.5 * machine.size[2] * machine.voxel[2]}};
  Geometry geometry{Beam::kCone, machine.columns, machine.rows, {}, grid};
  const Point pivot = {0, 0, machine.pivot_height};
  for (int v = 0; v < machine.views; ++v) {
    const double share = machine.views == 1 ? 0 : v / (machine.views - 1.0) - 0.5;
    const double tube = share * machine.tube_span, detector = share * machine.detector_span;
    const Point middle = {-0.5 * machine.columns * machine.pixel, 0, -machine.pivot_height};
    geometry.views.push_back(
        {pivot + Turn(0, tube, {0, 0, machine.source_height - machine.pivot_height}),
         pivot + Turn(0, detector, middle),
         {machine.pixel, 0, 0},
         Turn(0, detector, {0, machine.pixel, 0})});
  }
  return Checked(std::move(geometry));
}

Result<Geometry> FromAstra(Beam beam, Span<const double> vectors, int columns, int rows,
                           const Grid& grid, bool planar) {
  const int each = planar ? 6 : 12;
  if (vectors.size() % each != 0) {
    return InvalidInput(
        absl::StrFormat("%d numbers do not make views of %d each", vectors.size(), each));
  }
  Geometry geometry{beam, columns, rows, {}, grid};
  for (const double* v = vectors.begin(); v != vectors.end(); v += each) {
    geometry.views.push_back(
        planar ? View{{v[0], v[1], 0}, {v[2], v[3], 0}, {v[4], v[5], 0}, {0, 0, grid.voxel[2]}}
               : View{{v[0], v[1], v[2]},
                      {v[3], v[4], v[5]},
                      {v[6], v[7], v[8]},
                      {v[9], v[10], v[11]}});
  }
  return Checked(std::move(geometry));
}

Result<Geometry> MakeGeometry(const TigreGeometry& tigre) {
  const auto turned = [&turns = tigre.rot_detector](const Point& step) {
    return Turn(2, turns[2], Turn(1, turns[1], Turn(0, turns[0], step)));
  };
  const View first{{tigre.dso, 0, 0},
                   {tigre.dso - tigre.dsd, tigre.off_detector[0], tigre.off_detector[1]},
                   turned({0, tigre.d_detector[0], 0}),
                   turned({0, 0, tigre.d_detector[1]})};
  Geometry geometry{tigre.beam,
                    tigre.n_detector[0],
                    tigre.n_detector[1],
                    {},
                    {tigre.n_voxel, tigre.d_voxel, tigre.off_origin}};
  for (const Point& angles : tigre.angles) {
    View view = Mapped(first, [&](const Point& point) {
      return Turn(2, angles[0], Turn(1, angles[1], Turn(2, angles[2], point)));
    });
    Move(tigre.beam, Turn(2, angles[0], {0, tigre.cor, 0}), view);
    geometry.views.push_back(view);
  }
  return Checked(std::move(geometry));
}

}  // namespace piazzi::tomography
