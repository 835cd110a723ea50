#include "problems/tomography/preprocessing/scan_alignment.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <tuple>

#include "problems/tomography/distributed/scan_partition.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/support.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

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

}  // namespace

void Reverse(Orbit& orbit) {
  for (double& angle : orbit.angles) angle = -angle;
}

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
  if (degrees == 360) source.orbit.angles = EvenAngles(views, 2 * kPi);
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
