// FBP and FDK for any arc about the z axis. Where a line is measured twice, smooth windows over the
// arc and over the detector share it between its two rays (Noo and others, 2002). That one rule
// serves whole turns, short scans and offset detectors.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "problems/tomography/distributed/slab_operator.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/methods/ramp_filter.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/preprocessing/wide_sample.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// 0 outside [low, high], and rising smoothly to 1 within `taper` of both ends.
double Window(double x, double low, double high, double taper) {
  const auto rise = [&](double distance) {
    const double sine = distance >= taper ? 1 : std::sin(kPi / 2 * std::max(distance / taper, 0.0));
    return sine * sine;
  };
  return rise(x - low) * rise(high - x);
}

// The part of its line that each column of a view carries. A detector that is set aside by less
// than `slack` of its width counts as centred, so that both its continuations carry equal parts.
class Redundancy {
 public:
  Redundancy(const Geometry& geometry, const Coverage& coverage, int v, double slack)
      : geometry_(geometry),
        coverage_(coverage),
        view_(geometry.views[v]),
        angle_(coverage.angles[v]),
        slack_(slack) {
    std::tie(low_, high_) = std::minmax({Distance(-0.5), Distance(geometry.columns - 0.5)});
  }

  // Whether the other view's weights serve for this one too, as they do for most of most scans.
  bool IsLike(const Redundancy& other) const {
    const auto near = [](double a, double b, double scale) {
      return std::abs(a - b) <= 1e-9 * scale;
    };
    return (coverage_.whole_turn || geometry_.beam == Beam::kParallel) &&
           near(Distance(0), other.Distance(0), high_ - low_) &&
           near(low_, other.low_, high_ - low_) && near(high_, other.high_, high_ - low_) &&
           near(Arc(angle_), other.Arc(other.angle_), 1) &&
           near(Arc(angle_ + kPi), other.Arc(other.angle_ + kPi), 1);
  }

  // On a curved detector they include the cosine of the fan angle.
  void Write(float* weights) const {
    const double own_arc = Arc(angle_);
    for (int n = 0; n < geometry_.columns; ++n) {
      const Point pixel = Pixel(n), ray = Ray(pixel);
      const double distance = Cross(pixel, ray)[2], own = own_arc * Side(distance);
      const double arc =
          coverage_.whole_turn ? 1 : Arc(2 * std::atan2(-ray[0], ray[1]) + kPi - angle_);
      const double opposed = arc * Side(-distance);
      const double cosine = geometry_.curved ? std::abs(Dot(ray, Unit(Flat(view_.source)))) : 1;
      weights[n] = static_cast<float>(cosine * (opposed > 0 ? own / (own + opposed) : 1));
    }
  }

 private:
  Point Pixel(double n) const { return PixelAt(geometry_, view_, n, 0.5 * (geometry_.rows - 1)); }
  Point Ray(const Point& pixel) const {
    return Unit(Flat(RayThrough(geometry_.beam, view_, pixel)));
  }
  double Distance(double n) const { return Cross(Pixel(n), Ray(Pixel(n)))[2]; }

  double Arc(double angle) const {
    if (coverage_.whole_turn) return 1;
    return Window(coverage_.Wrap(angle), coverage_.start, coverage_.start + coverage_.range,
                  std::clamp(coverage_.range - kPi, 1e-3, 30 * kDegree));
  }
  double Side(double offset) const {
    if (std::abs(low_ + high_) < 2 * slack_ * (high_ - low_)) return 1;
    return Window(
        offset, low_, high_,
        std::max(std::min({-low_, high_, std::abs(low_ + high_)}), 1e-3 * (high_ - low_)));
  }

  const Geometry& geometry_;
  const Coverage& coverage_;
  const View& view_;
  double angle_, slack_, low_ = 0, high_ = 0;
};

// A pixel's weight is the view's scale, times its column's redundancy, times its cosine. The scale
// is that at `centre`, the middle of the whole detector.
RampView Weigh(const Geometry& geometry, const View& view, const Point& centre, double arc) {
  const Point normal = Unit(Cross(view.column_step, {0, 0, 1})), radius = Flat(view.source);
  const double depth = Dot(centre - view.source, normal);
  // Back-projection spreads a leaning detector's pixel over its larger shadow on an aligned one.
  const Point central = RayThrough(geometry.beam, view, centre);
  const double shadow =
      std::abs(Dot(Unit(Cross(view.column_step, view.row_step)), central) / Dot(normal, central));
  const double zoom = geometry.beam == Beam::kParallel ? 1 : Norm(radius) / std::abs(depth);
  RampView weights{{}, static_cast<float>(shadow * arc / Norm(view.column_step) * zoom), 0};

  const auto ray = [&](int n, int m) {
    return RayThrough(geometry.beam, view, PixelAt(geometry, view, n, m));
  };
  const auto set = [unit = Norm(ray(0, 0))](const Point& step, float* target) {
    for (int k = 0; k < 3; ++k) target[k] = static_cast<float>(step[k] / unit);
  };
  RayCosines& cosines = weights.cosines;
  set(ray(0, 0), cosines.first);
  if (!geometry.curved) set(ray(1, 0) - ray(0, 0), cosines.per_column);
  set(ray(0, 1) - ray(0, 0), cosines.per_row);
  const Point inward = geometry.curved ? Unit(Flat(ray(0, 0))) : -1 * Unit(radius);
  for (int k = 0; k < 2; ++k) cosines.inward[k] = static_cast<float>(inward[k]);
  return weights;
}

// Filtered projections have tails beyond the detector, which the grid's shadow may reach. This adds
// those columns to `geometry`, which may have only some rows and slices of the whole.
RampFilter MakeFilter(const ReconstructionTask& task, const Geometry& whole, Geometry& geometry) {
  const int columns = geometry.columns;
  double first = 0, last = columns - 1;
  for (const View& view : whole.views) {
    for (int corner = 0; corner < 4; ++corner) {
      const double column = ShadowOf(whole, view, CornerOf(whole.grid, corner))[0];
      first = std::min(first, column);
      last = std::max(last, column);
    }
  }
  const int before = static_cast<int>(std::min<double>(std::ceil(-first), columns));
  const int after = static_cast<int>(std::min<double>(std::ceil(last - (columns - 1)), columns));
  const double radius = task.scan.sample_radius;
  RampFilter filter(columns, before, after, Continuation(whole, radius), task.options.filter,
                    whole.curved ? ArcStep(whole.views[0]) : 0);

  const Coverage coverage(whole);
  std::vector<Redundancy> distinct;
  for (int v = 0; v < static_cast<int>(whole.views.size()); ++v) {
    const Redundancy redundancy(whole, coverage, v, radius > 0 ? 0.05 : 0);
    if (distinct.empty() || !redundancy.IsLike(distinct.back())) distinct.push_back(redundancy);
    filter.views.push_back(
        Weigh(geometry, geometry.views[v], whole.views[v].centre, coverage.widths[v]));
    filter.views.back().profile = static_cast<int>(distinct.size()) - 1;
  }
  filter.profiles.resize(distinct.size() * columns);
  task.backends.device.threads().For(static_cast<int64_t>(distinct.size()), [&](int64_t k, int) {
    distinct[k].Write(&filter.profiles[k * columns]);
  });
  geometry.columns += before + after;
  for (View& view : geometry.views) SlideDetector(geometry.curved, 0.5 * (after - before), view);
  return filter;
}

}  // namespace

Array<float> FilteredBackProjection(const ReconstructionTask& task, const Geometry& whole,
                                    int64_t batch_views, ViewLoader load) {
  task.summary.message = "filtered back-projection takes no iterations";
  if (task.scan.helical) return HelicalBackProjection(task, load);
  Geometry geometry = task.scan.geometry;
  const RampFilter filter = MakeFilter(task, whole, geometry);
  const int64_t voxels = geometry.grid.count(), pixels = batch_views * geometry.pixels_per_view();
  const int64_t scratch = filter.ScratchBytes(task.backends.device.is_gpu(), geometry.rows);
  Workspace workspace(task.backends, SizesOf(geometry, task.options.projector),
                      {kFloatBytes * (voxels + pixels) + scratch}, task.slabs);
  Backend& backend = workspace.backend();
  Array<float> filtered(backend, pixels), volume(backend, voxels);
  SlabOperator matrix(workspace, geometry);
  const Span<const int> views = matrix.all_views();
  for (int64_t first = 0; first < views.size(); first += batch_views) {
    const Range batch{first, std::min(first + batch_views, views.size())};
    load(batch, [&](ArrayView<const float> projections) {
      filter.Apply(backend, first, geometry.rows, projections, filtered.data());
    });
    matrix.Back(views.subspan(first, batch.size()), filtered.data(), volume.data(),
                BackWeights::kFiltered, first > 0);
  }
  filtered = {};
  return task.Finish(workspace, std::move(volume));
}

Array<float> FilteredBackProjection(const ReconstructionTask& task) {
  const int64_t pixels = task.scan.geometry.pixels_per_view();
  return FilteredBackProjection(
      task, task.slabs.Whole(task.scan.geometry),
      static_cast<int64_t>(task.scan.geometry.views.size()),
      [&](Range views, FunctionRef<void(ArrayView<const float>)> use) {
        use(task.scan.projections.view().Slice({views.begin * pixels, views.end * pixels}));
      });
}

}  // namespace piazzi::internal
