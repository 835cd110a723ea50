#include "problems/tomography/preprocessing/scan_alignment.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/fingerprint.h"
#include "piazzi/problems/tomography/operators.h"
#include "problems/tomography/distributed/scan_partition.h"
#include "problems/tomography/io/scan_geometry.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/support.h"
#include "problems/tomography/preprocessing/survey.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

void Reverse(Orbit& orbit) {
  for (double& angle : orbit.angles) angle = -angle;
}

// The mean of the rows around a place on the detector, slid so that the place is at `column`.
void AddLine(const Geometry& geometry, const float* view, std::array<double, 2> place,
             double column, int reach, double* line) {
  const auto split = [](double at, int count) {
    const double within = std::clamp<double>(at, 0, count - 1);
    return std::tuple(static_cast<int>(within), std::min(static_cast<int>(within) + 1, count - 1),
                      within - std::floor(within));
  };
  for (int m = -reach; m <= reach; ++m) {
    const auto [top, bottom, down] = split(place[1] + m, geometry.rows);
    for (int n = 0; n < geometry.columns; ++n) {
      const auto [left, right, across] = split(n + place[0] - column, geometry.columns);
      for (const auto& [row, share] : {std::pair(top, 1 - down), {bottom, down}}) {
        const float* pixels = view + int64_t{row} * geometry.columns;
        line[n] += share * ((1 - across) * pixels[left] + across * pixels[right]) / (2 * reach + 1);
      }
    }
  }
}

// For an orbit that is not plain. Translations are undone in a sinogram of the views that see the
// orbit's centre. If the axis leans, only the mean of a whole turn is symmetric about it.
std::optional<CentreEstimate> FindSteadiedCentre(ViewReader read, const Geometry& geometry,
                                                 const Orbit& orbit, Backend& host) {
  const bool leans = AxisLeans(orbit);
  const Coverage coverage(geometry);
  if (leans && !coverage.whole_turn) return {};
  const int columns = geometry.columns, reach = geometry.rows / (leans ? 4 : 16);
  std::vector<std::array<double, 2>> places;
  double usual = 0;
  for (const View& view : geometry.views) {
    usual += places.emplace_back(ShadowOf(geometry, view, {0, 0, 0}))[0] /
             static_cast<double>(geometry.views.size());
  }
  Orbit steady{orbit.beam == Beam::kParallel || leans ? Beam::kParallel : Beam::kFan,
               {},
               columns,
               1,
               Norm(geometry.views[0].column_step),
               1,
               orbit.source_to_axis,
               orbit.source_to_detector,
               {},
               {}};
  steady.flip_columns = orbit.flip_columns;
  steady.curved = orbit.curved;
  std::vector<int64_t> views;
  for (int64_t v = 0; v < static_cast<int64_t>(places.size()); ++v) {
    if (std::abs(places[v][1] - 0.5 * (geometry.rows - 1)) > 0.5 * geometry.rows - reach) continue;
    steady.angles.push_back(orbit.angles[v]);
    views.push_back(v);
  }
  if (views.empty()) return {};
  std::vector<double> lines(views.size() * columns);
  host.threads().For(static_cast<int64_t>(views.size()), [&](int64_t k, int) {
    std::vector<float> view(geometry.pixels_per_view());
    read(views[k], view.data());
    AddLine(geometry, view.data(), places[views[k]], usual, reach, &lines[k * columns]);
  });
  std::vector<float> sinogram(lines.begin(), lines.end());
  for (int n = 0; n < columns && leans; ++n) {
    double sum = 0;
    for (size_t i = n; i < lines.size(); i += columns) sum += lines[i];
    for (size_t i = n; i < lines.size(); i += columns)
      sinogram[i] = static_cast<float>(sum / static_cast<double>(steady.angles.size()));
  }
  return FindCentre(Ranks(), *MakeGeometry(steady), {sinogram, &host});
}

double Unbinned(const CentreEstimate& centre, int bin) { return (centre.column + 0.5) * bin - 0.5; }

// A few views of a few pixels: enough to tell a sign, in a fraction of a second.
class Thumbnail {
 public:
  Thumbnail(const ScanSource& source, int threads) : context_({threads}) {
    constexpr int64_t kViews = 96;
    constexpr double kPixels = 48 * 48 * kViews;
    step_ = DivideUp(source.views.count(), kViews);
    ScanSource few = Few(source);
    const double pixels = static_cast<double>(few.views.count()) * source.columns() * source.rows();
    constexpr double kMaxSide = 128;
    const auto bin = static_cast<int>(
        std::ceil(std::max(std::sqrt(pixels / kPixels), source.columns() / kMaxSide)));
    binning_ = {std::min(bin, source.columns()), std::min(bin, source.rows()), {}};
    scan_.geometry = GeometryOf(few, {}, binning_);
    binning_.kept_rows = {0, scan_.geometry.rows};
    Backend& host = context_.host();
    Corrector corrector(few, binning_, host.threads(), 1 << 24, scan_.warnings);
    SurveyScan(few, scan_.geometry, true, host, corrector, scan_.warnings);
    scan_.projections.resize(scan_.geometry.pixel_count());
    scan_.weights.resize(scan_.projections.size());
    for (int64_t v = 0; v < few.views.count(); ++v) {
      const int64_t first = v * scan_.geometry.pixels_per_view();
      corrector.Correct(corrector.Fetch({v, v + 1}, binning_.kept_rows), binning_.kept_rows, host,
                        &scan_.projections[first], &scan_.weights[first]);
    }
  }

  // The squared difference between the views and those of their own reconstruction.
  double Misfit(const ScanSource& reading) {
    ScanSource few = Few(reading);
    if (!few.geometry && !few.centre_known) {
      const int64_t pixels = scan_.geometry.pixels_per_view();
      const auto read = [&](int64_t v, float* values) {
        std::copy_n(&scan_.projections[v * pixels], pixels, values);
      };
      const auto centre =
          FindSteadiedCentre(read, GeometryOf(few, {}, binning_), few.orbit, context_.host());
      if (centre) few.orbit.centre_column = Unbinned(*centre, binning_.columns);
    }
    scan_.geometry = GeometryOf(few, {}, binning_);
    // Objects reach beyond the field of view.
    Grid& grid = scan_.geometry.grid;
    for (int k = 0; k < 3 && !few.geometry; ++k) grid.size[k] += 2 * (grid.size[k] / 6);
    ReconstructOptions options{Method::kSart, Device::kCpu, 3};
    options.relaxation = 0.5;
    options.pad = false;
    const Result<Reconstruction> result = Reconstruct(scan_, options, context_);
    std::vector<float> views(scan_.projections.size());
    if (!result.ok() ||
        !Project(scan_.geometry, result->volume, views, {{}, Device::kCpu}, context_).ok())
      return HUGE_VAL;
    double sum = 0;
    for (size_t i = 0; i < views.size(); ++i) sum += std::pow(views[i] - scan_.projections[i], 2);
    return sum;
  }

 private:
  ScanSource Few(ScanSource source) const {
    KeepViews(0, source.views.count(), step_, source);
    source.weights = {};
    source.grid_size.reset();
    source.voxel_size.reset();
    source.grid_centre.reset();
    return source;
  }

  Context context_;
  int64_t step_ = 1;
  Binning binning_;
  Scan scan_;
};

// Each way to read the files that gives a geometry of its own.
std::vector<ScanSource> Readings(ScanSource source) {
  const std::vector<Geometry> geometries = std::exchange(source.other_geometries, {});
  std::vector<Doubt> doubts = std::exchange(source.doubts, {});
  std::vector<ScanSource> readings = {source};
  for (const Geometry& geometry : geometries) {
    readings.emplace_back(source).geometry = geometry;
    readings.back().warnings.emplace_back(
        "the views fit best if the positioner's and the detector's angles count otherwise than the "
        "header implies, so they are taken so");
  }
  if (source.geometry || HasPlainOrbit(source.orbit)) return readings;
  if (!source.direction_known) doubts.push_back({"", "", Reverse});
  readings[0].direction_known = true;
  for (const Doubt& doubt : doubts) {
    for (size_t k = 0, count = readings.size(); k < count; ++k) {
      ScanSource other = readings[k];
      doubt.other_way(other.orbit);
      if (!doubt.warning.empty()) other.warnings.push_back(doubt.warning);
      const auto same = [&, &orbit = other.orbit](const ScanSource& known) {
        return known.orbit.angles == orbit.angles &&
               known.orbit.translations == orbit.translations &&
               known.orbit.axis_tilt == orbit.axis_tilt;
      };
      if (std::none_of(readings.begin(), readings.end(), same))
        readings.push_back(std::move(other));
    }
  }
  return readings;
}

}  // namespace

void SettleDoubts(int threads, ScanSource& source) {
  const std::vector<ScanSource> readings = Readings(source);
  if (readings.size() == 1) return;
  Thumbnail thumbnail(readings[0], threads);
  std::vector<double> misfits(readings.size());
  std::transform(readings.begin(), readings.end(), misfits.begin(),
                 [&](const ScanSource& reading) { return thumbnail.Misfit(reading); });
  // An object that is wider than the field leaves a misfit that all readings share, so a wrong sign
  // may add only a tenth. Readings that are equally good differ by about a hundredth.
  constexpr double kMargin = 0.95;
  misfits[0] *= kMargin;
  source = readings[std::min_element(misfits.begin(), misfits.end()) - misfits.begin()];
}

Geometry SinogramGeometry(Geometry geometry) {
  const Range rows = CentralRows(geometry);
  SelectRows(geometry, {(rows.begin + rows.end) / 2, (rows.begin + rows.end) / 2 + 1});
  return geometry;
}

// Over half a turn only the two ends are opposed, and over a whole turn all views are. A round
// sample fits both, and is the same either way.
void SettleArc(const std::vector<float>& sinogram, FunctionRef<Geometry()> geometry,
               ThreadPool& threads, ScanSource& source) {
  constexpr double kClearlyBetter = 0.5, kPoorMismatch = 0.2;
  if (std::exchange(source.arc_known, true)) return;
  const auto views = static_cast<int>(source.orbit.angles.size());
  const auto mismatch = [&](double arc) {
    source.orbit.angles = EvenAngles(views, arc);
    const auto centre = FindCentre(SinogramGeometry(geometry()), sinogram.data(), threads);
    return std::min(centre ? centre->mismatch : HUGE_VAL, kPoorMismatch);
  };
  const double whole = mismatch(2 * kPi), half = mismatch(kPi);
  const int degrees = whole < kClearlyBetter * half ? 360 : 180;
  source.orbit.angles = EvenAngles(views, degrees == 360 ? 2 * kPi : kPi);
  source.warnings.push_back(absl::StrFormat(
      "the scan gives no angles, so its views are taken to divide %d degrees evenly", degrees));
}

bool SettleAxis(const std::vector<float>& sinogram, ViewReader read, int bin,
                FunctionRef<Geometry()> geometry, Backend& host, ScanSource& source) {
  if (source.geometry || (source.centre_known && source.direction_known)) return true;
  Orbit& orbit = source.orbit;
  const bool plain = HasPlainOrbit(orbit);
  const auto find = [&] {
    return FindCentre(SinogramGeometry(geometry()), sinogram.data(), host.threads());
  };
  auto centre = plain ? find() : FindSteadiedCentre(read, geometry(), orbit, host);
  // Opposed rays of a diverging beam agree only if the angles have the right sign.
  if (!source.direction_known && orbit.beam != Beam::kParallel) {
    constexpr double kClearlyBetter = 0.9;
    Reverse(orbit);
    const auto reversed = find();
    if (reversed && (!centre || reversed->mismatch < kClearlyBetter * centre->mismatch)) {
      centre = reversed;
    } else {
      Reverse(orbit);
    }
  }
  if (source.centre_known) return true;
  if (centre) orbit.centre_column = Unbinned(*centre, bin);
  source.centre_known = centre || !plain || !source.centre_field.empty();
  if (centre || !source.centre_known) return source.centre_known;
  source.warnings.push_back(absl::StrFormat(
      "the views do not show where the axis is, so it is taken at column %.2f, %s",
      orbit.centre_column.value_or(0.5 * (orbit.columns - 1)),
      source.centre_field.empty() ? "the detector's middle" : "from " + source.centre_field));
  return true;
}

}  // namespace piazzi::internal
