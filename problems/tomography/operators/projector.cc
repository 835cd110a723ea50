#include "problems/tomography/operators/projector.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "problems/tomography/operators/aligned_detector.h"
#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int kMaxBatchViews = 256;
constexpr double kMaxSizeRatio = 256;  // Of a voxel to a pixel's shadow, either way.

[[noreturn]] void Refuse(size_t view, const char* cause) {
  throw Failure(InvalidInput(absl::StrFormat("view %d cannot be projected: %s", view, cause)));
}

// Slabs lie across the axis that the outermost rays follow best, counted in voxels.
int ChooseSlabAxis(const Geometry& geometry, size_t v) {
  const View& view = geometry.views[v];
  const Point first = RayThrough(geometry.beam, view, PixelAt(geometry, view, -0.5, 0));
  const Point last =
      RayThrough(geometry.beam, view, PixelAt(geometry, view, geometry.columns - 0.5, 0));
  double slopes[2];
  for (int axis = 0; axis < 2; ++axis) {
    const int other = 1 - axis;
    slopes[axis] =
        first[axis] * last[axis] > 0
            ? std::max(std::abs(first[other] / first[axis]), std::abs(last[other] / last[axis])) *
                  geometry.grid.voxel[axis] / geometry.grid.voxel[other]
            : HUGE_VAL;
  }
  const bool wide = geometry.curved && geometry.columns * ArcStep(view) >= kPi / 2;
  if (wide || std::min(slopes[0], slopes[1]) == HUGE_VAL)
    Refuse(v, "its fan is 90 degrees or wider");
  return slopes[0] < slopes[1] ? 0 : 1;
}

// The column at (x, y) is where the line from the source through that point meets the detector's.
void SetColumnMap(const SlabPass& pass, SlabView& view) {
  const double *source = view.source, *step = view.column_step;
  Point over, under;
  if (pass.diverges_across) {
    const double x = source[0] - view.corner[0], y = source[1] - view.corner[1];
    over = {-y, x, y * source[0] - x * source[1]};
    under = {-step[1], step[0], step[1] * source[0] - step[0] * source[1]};
  } else {
    over = {source[1], -source[0], view.corner[1] * source[0] - view.corner[0] * source[1]};
    under = {0, 0, step[0] * source[1] - step[1] * source[0]};
  }
  over = over - kSearchMargin * under;
  over[2] += 0.5 * over[1];  // To the slab's mid-plane.
  under[2] += 0.5 * under[1];
  for (int k = 0; k < 3; ++k) {
    view.numerator[k] = static_cast<float>(over[k] / Norm(under));
    view.denominator[k] = static_cast<float>(under[k] / Norm(under));
  }
}

SlabView MakeSlabView(const Geometry& geometry, const SlabPass& pass, const View& given, int axis) {
  const Grid& grid = geometry.grid;
  const Point origin = CornerOf(grid, 0);
  const Point source = pass.diverges_across ? given.source - origin : given.source;
  const double middle_column = 0.5 * geometry.columns;
  const Point corner =
      PixelAt(geometry, given, (geometry.curved ? middle_column : 0) - 0.5, -0.5) - origin;
  const int axes[] = {1 - axis, axis, 2};
  SlabView view{};
  view.arc = geometry.curved ? static_cast<float>(ArcStep(given)) : 0;
  view.middle = static_cast<float>(middle_column);
  for (int k = 0; k < 3; ++k) {
    view.voxel[k] = grid.voxel[axes[k]];
    view.source[k] = source[axes[k]] / view.voxel[k];
    view.corner[k] = corner[axes[k]] / view.voxel[k];
    (k < 2 ? view.column_step[k] : view.row_step) =
        (k < 2 ? given.column_step : given.row_step)[axes[k]] / view.voxel[k];
  }
  const double middle = 0.5 * grid.size[axis];
  view.reversed =
      FlatRay(pass, view, pass.columns).AcrossAt(middle) < FlatRay(pass, view, 0).AcrossAt(middle);
  for (int k = 0; k < 2 && view.reversed; ++k) {
    if (!geometry.curved) view.corner[k] += pass.columns * view.column_step[k];
    view.column_step[k] = -view.column_step[k];
  }
  SetColumnMap(pass, view);
  return view;
}

void CheckSourceIsOutside(const Geometry& geometry, size_t v, int axis) {
  const View& view = geometry.views[v];
  const Point ahead = view.centre - view.source, normal = Cross(view.column_step, {0, 0, 1});
  for (int corner = 0; corner < 4; ++corner) {
    const Point offset = CornerOf(geometry.grid, corner) - view.source;
    if (!(offset[axis] * ahead[axis] > 0 && Dot(offset, normal) * Dot(ahead, normal) > 0)) {
      Refuse(v, "the grid reaches back to its source; check the distances and the voxel size");
    }
  }
}

bool SeesOneSliceEachRow(const SlabPass& pass, const SlabView& view) {
  constexpr double kSlip = 1e-4;  // Voxels.
  const double climb = pass.diverges_across ? 0 : view.source[2] / view.source[1];
  return !pass.diverges_up && pass.rows == pass.height && std::abs(view.corner[2]) < kSlip &&
         std::abs(view.row_step - 1) * pass.rows < kSlip && std::abs(climb) * pass.columns < kSlip;
}

}  // namespace

ProjectorPlan::ProjectorPlan(const Geometry& canonical) : grid(canonical.grid) {
  const Geometry geometry = AlignDetectors(canonical, warp_shape, warps);
  pass.columns = geometry.columns;
  pass.rows = geometry.rows;
  pass.height = grid.size[2];
  pass.diverges_across = geometry.beam != Beam::kParallel;
  pass.diverges_up = geometry.beam == Beam::kCone;
  pass.planar = true;
  pass.padding = 4;
  for (size_t v = 0; v < geometry.views.size(); ++v) {
    const int axis = ChooseSlabAxis(geometry, v);
    if (pass.diverges_across) CheckSourceIsOutside(geometry, v, axis);
    slab_axis.push_back(static_cast<uint8_t>(axis));
    const SlabView& view =
        views.emplace_back(MakeSlabView(geometry, pass, geometry.views[v], axis));
    pass.planar = pass.planar && SeesOneSliceEachRow(pass, view);
    // Shadows are largest and smallest at the corners.
    for (const int column : {0, pass.columns - 1}) {
      for (const int slab : {-1, grid.size[axis]}) {
        const Footprint shadow = RaysOf(pass, view, column).At(Clamp(slab, 0, grid.size[axis] - 1));
        for (const float size : {shadow.right - shadow.left, shadow.pitch}) {
          if (!(size * kMaxSizeRatio > 1 && size < kMaxSizeRatio)) {
            Refuse(v,
                   "its pixels and the voxels differ in size more than 256-fold; check the units");
          }
          pass.padding =
              std::max(pass.padding,
                       TapsFor((geometry.curved ? 2.1F : 1.05F) * std::max(size, 1 / size)) + 1);
        }
        pass.tallest = std::max(pass.tallest, shadow.pitch);
      }
    }
  }
  for (size_t v = 0; pass.planar && v < views.size(); ++v) {
    views[v].source[2] = views[v].corner[2] = 0;
    views[v].row_step = 1;
  }
}

int64_t ProjectorPlan::ScratchBytesPerView() const {
  const int64_t floats = StagedFloats(pass) + warp_shape.aligned_pixels();
  return static_cast<int64_t>(sizeof(SlabView) + sizeof(DetectorWarp) +
                              pass.columns * sizeof(ColumnRays) + floats * sizeof(float));
}

Projector::Projector(Backend& backend, const Geometry& canonical, int64_t scratch_bytes)
    : backend_(backend),
      kernels_(backend.kernels<ProjectorKernels>()),
      plan_(canonical),
      batch_views_(Clamp<int64_t>(scratch_bytes / plan_.ScratchBytesPerView(), 1, kMaxBatchViews)) {
}

void Projector::Forward(Span<const int> views, Range part, const float* volume, float* projections,
                        bool accumulate) {
  ForEachBatch(views, part, [&](SlabPass pass, const ViewBatch& batch) {
    const bool warped = !plan_.warps.empty();
    pass.accumulate = accumulate && !warped;
    kernels_.Forward(pass, batch, volume, warped ? aligned_images_.data() : projections);
    if (!warped) return;
    kernels_.Warp(plan_.warp_shape, warps_.data(), batch.count, accumulate, aligned_images_.data(),
                  projections);
  });
}

void Projector::Back(Span<const int> views, Range part, BackWeights weights,
                     const float* projections, float* volume, bool accumulate) {
  ForEachBatch(views, part, [&](SlabPass pass, const ViewBatch& batch) {
    const bool warped = !plan_.warps.empty();
    if (warped) {
      kernels_.Unwarp(plan_.warp_shape, warps_.data(), batch.count, projections,
                      aligned_images_.data());
    }
    pass.weights = weights;
    pass.accumulate = std::exchange(accumulate, true);
    kernels_.Back(pass, batch, warped ? aligned_images_.data() : projections, volume);
  });
}

void Projector::ForEachBatch(Span<const int> views, Range part,
                             FunctionRef<void(SlabPass, const ViewBatch&)> body) {
  const bool warped = !plan_.warps.empty();
  for (int axis = 0; axis < 2; ++axis) {
    const Range ranges[] = {{0, plan_.grid.size[0]}, part};
    const int64_t strides[] = {plan_.pass.height, int64_t{plan_.pass.height} * plan_.grid.size[0]};
    SlabPass pass = plan_.pass;
    pass.first_slab = static_cast<int>(ranges[axis].begin);
    pass.end_slab = static_cast<int>(ranges[axis].end);
    pass.first_cell = static_cast<int>(ranges[1 - axis].begin);
    pass.end_cell = static_cast<int>(ranges[1 - axis].end);
    pass.slab_stride = strides[axis];
    pass.cell_stride = strides[1 - axis];

    std::vector<SlabView> chosen;
    std::vector<DetectorWarp> warps;
    for (int slot = 0; slot < views.size(); ++slot) {
      if (plan_.slab_axis[views[slot]] != axis) continue;
      chosen.emplace_back(plan_.views[views[slot]]).slot = slot;
      if (warped) warps.emplace_back(plan_.warps[views[slot]]).slot = slot;
    }
    const Range all{0, static_cast<int64_t>(chosen.size())};
    const int64_t batches = DivideUp(all.size(), batch_views_);
    const int64_t maximum = std::min(views.size(), batch_views_);
    for (int64_t b = 0; b < batches; ++b) {
      const Range range = all.Part(b, batches);
      if (warped) {
        for (int k = 0; k < range.size(); ++k) chosen[range.begin + k].slot = k;
        aligned_images_.Reserve(backend_, maximum * plan_.warp_shape.aligned_pixels());
        backend_.Upload(warps_.Reserve(backend_, maximum), &warps[range.begin],
                        range.size() * int64_t{sizeof(DetectorWarp)});
      }
      backend_.Upload(views_.Reserve(backend_, maximum), &chosen[range.begin],
                      range.size() * int64_t{sizeof(SlabView)});
      body(pass, {views_.data(), static_cast<int>(range.size()),
                  rays_.Reserve(backend_, maximum * pass.columns),
                  staged_.Reserve(backend_, maximum * StagedFloats(pass))});
    }
  }
}

}  // namespace piazzi::internal
