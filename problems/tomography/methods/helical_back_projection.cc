// FBP for a helix; kernels/imaging/helix_kernels.h has the method.
#include <algorithm>
#include <cmath>

#include "kernels/imaging/helix_kernels.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/methods/ramp_filter.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/preprocessing/wide_sample.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

[[noreturn]] void Refuse(const std::string& cause) {
  throw Failure(InvalidInput("FBP needs a circle or an even helix, but " + cause +
                             ": choose least squares or another iterative method"));
}

// Each view is the one before it, turned about z and raised by the same amounts.
struct Helix {
  explicit Helix(const Geometry& geometry) : parallel(geometry.beam == Beam::kParallel) {
    const std::vector<View>& views = geometry.views;
    const auto steps = static_cast<double>(views.size() - 1);
    const auto angle = [](const View& view) { return std::atan2(view.source[0], -view.source[1]); };
    start = angle(views[0]);
    for (size_t v = 1; v < views.size(); ++v) {
      turn += std::remainder(angle(views[v]) - angle(views[v - 1]), 2 * kPi) / steps;
    }
    rise = (views.back().centre[2] - views[0].centre[2]) / steps;
    height = geometry.beam == Beam::kCone ? views[0].source[2] : views[0].centre[2];
    radius = parallel ? HUGE_VAL : Norm(Flat(views[0].source));
    const double zoom = parallel ? 1 : Norm(Flat(views[0].centre - views[0].source)) / radius;
    column_width = Norm(views[0].column_step) / zoom;
    row_height = Norm(views[0].row_step) / (geometry.beam == Beam::kCone ? zoom : 1);
    // Points that move with the views must keep their shadows.
    for (const double side : {-0.25, 0.25}) {
      const Point point = Turn(
          2, start,
          {side * geometry.columns * column_width, side * geometry.columns * column_width, height});
      const auto expected = ShadowOf(geometry, views[0], point);
      for (size_t v = 0; v < views.size(); ++v) {
        const auto k = static_cast<double>(v);
        const auto found =
            ShadowOf(geometry, views[v], Turn(2, k * turn, point) + Point{0, 0, k * rise});
        if (std::hypot(found[0] - expected[0], found[1] - expected[1]) < 0.5) continue;
        Refuse("this orbit rises, and view " + std::to_string(v) + " is off its course");
      }
    }
  }

  bool parallel;
  double start, turn = 0, rise, height, radius;
  double column_width, row_height;  // At the axis.
};

// Lays the wedges' pixels out, and finds each in the scan.
std::vector<WedgeSource> LayOutWedges(const Geometry& geometry, const Helix& helix,
                                      HelixPass& pass) {
  const View& view = geometry.views[0];
  double reach = 0, low = -HUGE_VAL, high = HUGE_VAL;
  for (const double column : {0.0, 0.5 * (geometry.columns - 1), geometry.columns - 1.0}) {
    for (const int row : {0, geometry.rows - 1}) {
      const Point pixel = PixelAt(geometry, view, column, row),
                  ray = RayThrough(geometry.beam, view, pixel);
      reach = std::max(reach, std::abs(Cross(pixel, Unit(Flat(ray)))[2]));
      if (geometry.beam != Beam::kCone && std::abs(Unit(ray)[2]) > 1e-6) Refuse("its axis leans");
      const double height =
          pass.cone ? helix.radius * ray[2] / Norm(Flat(ray)) : pixel[2] - helix.height;
      if (row == 0) low = std::max(low, height);
      if (row == geometry.rows - 1) high = std::min(high, height);
    }
  }
  // Near the axis they fall on the scan's own columns, if that meets the detector's middle.
  pass.columns = static_cast<int>(std::ceil(2 * reach / helix.column_width - 1e-6)) + 1;
  pass.columns += (pass.columns + geometry.columns) % 2;
  pass.rows = std::max(static_cast<int>((high - low) / helix.row_height + 1.01), 1);
  pass.middle_row = static_cast<float>(0.5 * (pass.rows - 1 - (low + high) / helix.row_height));
  std::vector<WedgeSource> sources;
  for (int n = 0; n < pass.columns; ++n) {
    const double offset = (n - 0.5 * (pass.columns - 1)) * helix.column_width;
    const double fan = std::asin(offset / helix.radius);
    for (int m = 0; m < pass.rows; ++m) {
      const double height = (m - double{pass.middle_row}) * helix.row_height;
      const double z = helix.height + height * (pass.cone ? std::cos(fan) : 1);
      const auto [column, row] =
          ShadowOf(geometry, view, Turn(2, helix.start - fan, {offset, 0, z}));
      const double cosine = pass.cone ? 1 / std::hypot(1, height / helix.radius) : 1;
      sources.push_back({static_cast<float>(fan / helix.turn), static_cast<float>(column),
                         static_cast<float>(row), static_cast<float>(cosine)});
    }
  }
  return sources;
}

}  // namespace

Array<float> HelicalBackProjection(const ReconstructionTask& task, ViewLoader load) {
  if (task.slabs.divided()) Refuse("on a helix, ranks must read the scan from its files");
  const Geometry& geometry = task.scan.geometry;
  const Grid& grid = geometry.grid;
  const Helix helix(geometry);
  const auto views = static_cast<int>(geometry.views.size());
  if (std::abs(helix.turn) * views < 1.5 * kPi) Refuse("this orbit rises in less than a turn");

  HelixPass pass;
  pass.cone = geometry.beam == Beam::kCone;
  pass.scan_columns = geometry.columns;
  pass.scan_rows = geometry.rows;
  pass.half_turn = std::max(static_cast<int>(std::lround(kPi / std::abs(helix.turn))), 1);
  const double turn = std::copysign(kPi / pass.half_turn, helix.turn);
  pass.views_per_wedge = turn / helix.turn;
  const double rise = helix.rise * pass.views_per_wedge / helix.row_height;
  pass.turn = static_cast<float>(turn);
  pass.rise = static_cast<float>(std::copysign(std::max(std::abs(rise), 1e-9), rise));
  pass.inverse_radius = static_cast<float>(helix.column_width / helix.radius);
  const std::vector<WedgeSource> sources = LayOutWedges(geometry, helix, pass);
  if (std::abs(rise) * pass.half_turn > pass.rows)
    Refuse("this one rises by more than the detector's height in half a turn");
  const Point first = CornerOf(grid, 0) + 0.5 * grid.voxel - Point{0, 0, helix.height};
  double corner = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const double unit = axis < 2 ? helix.column_width : helix.row_height;
    pass.size[axis] = grid.size[axis];
    pass.first[axis] = static_cast<float>(first[axis] / unit);
    pass.step[axis] = static_cast<float>(grid.voxel[axis] / unit);
    corner = std::max({corner, Norm(Flat(CornerOf(grid, axis))), Norm(Flat(CornerOf(grid, 3)))});
  }

  // The wedges that may see the grid, of those that the scan has whole.
  const double lead = std::abs(sources[0].view),
               near = std::asin(std::min(corner / helix.radius, 1.0));
  const double spread = (pass.cone ? 1 + corner / helix.radius : 1) *
                        std::max<double>(pass.middle_row + 1, pass.rows - double{pass.middle_row});
  const auto [early, late] =
      std::minmax({(pass.first[2] - spread) / pass.rise,
                   (pass.first[2] + grid.size[2] * double{pass.step[2]} + spread) / pass.rise});
  const double begin =
      std::ceil(std::max(early - near / std::abs(turn), lead / pass.views_per_wedge));
  const double end =
      std::floor(std::min(late + near / std::abs(turn), (views - 1 - lead) / pass.views_per_wedge) +
                 1e-6) +
      1;
  Backend& stage = *task.scan.projections.view().backend();
  Array<float> volume(stage, grid.count());
  task.summary.plan.reason = "views of a helix, rebinned to parallel wedges";
  if (end <= begin) {
    volume.Zero();
    return volume;
  }
  pass.first_wedge = static_cast<int>(begin);
  pass.wedges = static_cast<int>(end - begin);
  pass.first_view = std::max(static_cast<int>(begin * pass.views_per_wedge - lead), 0);
  pass.views =
      std::min(static_cast<int>(end * pass.views_per_wedge + lead) + 2, views) - pass.first_view;

  const int tail = std::clamp(static_cast<int>(corner / helix.column_width) + 1 - pass.columns / 2,
                              0, pass.columns);
  RampFilter filter(pass.columns, tail, tail, FadingContinuation(pass.columns),
                    task.options.filter);
  const auto scale = static_cast<float>(std::abs(turn) / helix.column_width);
  filter.views.assign(pass.wedges, {{{1, 0, 0}, {}, {}, {1, 0}}, scale, 0});
  filter.profiles.assign(pass.columns, 1);
  std::vector<float> directions;
  for (int j = 0; j < pass.half_turn; ++j) {
    directions.push_back(static_cast<float>(std::cos(helix.start + j * turn)));
    directions.push_back(static_cast<float>(std::sin(helix.start + j * turn)));
  }

  const int64_t lines = int64_t{pass.wedges} * pass.rows,
                filtered_count = lines * (pass.columns + 2 * tail);
  const int64_t need = kFloatBytes * (grid.count() + 4 * pass.views * geometry.pixels_per_view() +
                                      2 * filtered_count) +
                       filter.ScratchBytes(true, pass.rows);
  Backend& backend =
      task.backends.device.available_bytes() > need ? task.backends.device : *task.backends.host;
  HelixKernels& kernels = backend.kernels<HelixKernels>();
  Array<float> wedges(backend, lines * pass.columns);
  load({pass.first_view, pass.first_view + pass.views}, [&](ArrayView<const float> projections) {
    kernels.Rebin(pass, Array<WedgeSource>(backend, sources).data(),
                  Placed(projections, backend).data(), wedges.data());
  });
  Array<float> filtered(backend, filtered_count);
  filter.Apply(backend, 0, pass.rows, wedges.view(), filtered.data());
  pass.columns += 2 * tail;
  const auto result = Placed<float>::ToWrite(volume.view(), backend);
  kernels.Back(pass, Array<float>(backend, directions).data(), filtered.data(), result.data());
  result.WriteBack();
  return volume;
}

}  // namespace piazzi::internal
