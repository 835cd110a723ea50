#include "problems/tomography/pipeline/doubts.h"

#include <algorithm>
#include <cmath>

#include "piazzi/problems/tomography/operators.h"
#include "problems/tomography/io/scan_geometry.h"
#include "problems/tomography/preprocessing/scan_alignment.h"
#include "problems/tomography/preprocessing/survey.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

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

}  // namespace piazzi::internal
