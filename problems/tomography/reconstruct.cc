#include "piazzi/problems/tomography/reconstruct.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/collectives.h"
#include "base/guard.h"
#include "problems/tomography/distributed/scan_partition.h"
#include "problems/tomography/methods/method_run.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/names.h"
#include "problems/tomography/operators/borrowed_scan.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/projector.h"
#include "problems/tomography/operators/support.h"
#include "problems/tomography/operators/workspace.h"
#include "problems/tomography/preprocessing/centre.h"
#include "problems/tomography/preprocessing/wide_sample.h"
#include "solver/distributed/partition.h"

namespace piazzi::tomography {
namespace {

using internal::ArrayView;
using internal::Backend;
using internal::Calibrates;
using internal::CanonicalScan;
using internal::Permutation;
using internal::Range;
using internal::Ranks;
using internal::ScanView;

Status CheckScan(const ScanView& scan, const Ranks& ranks) {
  PIAZZI_RETURN_IF_ERROR(Check(scan.geometry));
  const Geometry& geometry = scan.geometry;
  const Range own = OwnViews(ranks, scan);
  const bool weighted = ranks.Any(!scan.weights.empty());
  for (const auto* values : {&scan.projections, &scan.weights}) {
    const bool weights = values == &scan.weights;
    if (weights && !weighted) continue;
    const char* name = weights ? "weights" : "projections";
    const int64_t count = values->size();
    if (const int64_t total = ranks.Sum(count); total != geometry.pixel_count()) {
      return InvalidInput(absl::StrFormat(
          "the %s have %d values, but %d views of %d x %d pixels make %d", name, total,
          geometry.views.size(), geometry.rows, geometry.columns, geometry.pixel_count()));
    }
    if (count != own.size() * geometry.pixels_per_view()) {
      return InvalidInput(absl::StrFormat("this rank's %s are not those of whole views", name));
    }
    if (const int64_t i = FindBelow(*values, weights ? 0 : -FLT_MAX); i >= 0) {
      const float bad = values->Slice({i, i + 1}).ToVector()[0];
      return InvalidInput(absl::StrFormat("the %s hold %g at view %d, row %d, column %d", name, bad,
                                          own.begin + i / geometry.pixels_per_view(),
                                          i / geometry.columns % geometry.rows,
                                          i % geometry.columns));
    }
  }
  if (weighted && !ranks.Any(Sum(scan.weights) > 0)) {
    return InvalidInput("every pixel has weight 0");
  }
  return {};
}

Status CheckOptions(const ReconstructOptions& options) {
  const std::pair<const char*, double> not_negative[] = {
      {"max_iterations", IterationLimit(options)},
      {"regularization", options.regularization},
      {"function_tolerance", options.function_tolerance},
      {"subsets", options.subsets}};
  for (const auto& [name, value] : not_negative) {
    if (!(value >= 0 && std::isfinite(value))) {
      return InvalidInput(
          absl::StrFormat("%s is %g, but must be finite and at least 0", name, value));
    }
  }
  if (!(options.time_limit_seconds >= 0)) return InvalidInput("the time limit must be at least 0");
  if (!(options.support_radius > 0)) return InvalidInput("the support's radius must be above 0");
  if (!(options.loss.scale > 0)) return InvalidInput("the scale of the loss must be above 0");
  if (!(options.relaxation > 0 && options.relaxation < 2)) {
    return InvalidInput(
        absl::StrFormat("relaxation is %g, but must be between 0 and 2", options.relaxation));
  }
  if (!(options.lower_bound < options.upper_bound)) {
    return InvalidInput(absl::StrFormat("the lower bound, %g, is not below the upper bound, %g",
                                        options.lower_bound, options.upper_bound));
  }
  if (options.method != Method::kLeastSquares &&
      (Calibrates(options) || options.loss.kind != LossKind::kSquared)) {
    return InvalidInput(absl::StrFormat("calibration and robust losses need least squares, not %s",
                                        Name(options.method)));
  }
  return {};
}

// A scan on the GPU stays there, unless that would crowd out the method's own arrays.
Backend& BackendOfScan(const ScanView& scan, internal::Backends& backends) {
  constexpr int64_t kParts = 4;
  const int64_t floats = scan.projections.size() + scan.weights.size() + scan.geometry.grid.count();
  const bool stays = scan.projections.on_gpu() && backends.device.is_gpu() &&
                     floats * internal::kFloatBytes <= backends.device.available_bytes() / kParts;
  return stays ? backends.device : *backends.host;
}

CanonicalScan CanonicalRows(const ScanView& scan, const internal::CanonicalFrame& frame,
                            Geometry canonical, Range rows, Backend& backend) {
  const auto views = static_cast<int>(scan.projections.size() / canonical.pixels_per_view());
  const Permutation permutation =
      OnlyRows(frame.ProjectionsToCanonical(scan.geometry, views), rows);
  internal::SelectRows(canonical, rows);
  return {std::move(canonical), Permuted(permutation, scan.projections, backend),
          Permuted(permutation, scan.weights, backend)};
}

Backend& ChooseBackend(const ScanView& scan, const ReconstructOptions& options, Context& context) {
  const double passes =
      options.method == Method::kLeastSquares ? 200 : 1 + 2.0 * IterationLimit(options);
  const auto views = static_cast<double>(scan.geometry.views.size());
  const bool resident = scan.projections.on_gpu() && options.device != Device::kCpu;
  Backend& backend = ChooseBackend(
      context, {options.device, resident},
      internal::ProjectorWork(passes * views * static_cast<double>(scan.geometry.grid.count())));
  return Ranks(context).All(backend.is_gpu()) ? backend : context.host();
}

Reconstruction Run(const ScanView& scan, const ReconstructOptions& options, Context& context,
                   ArrayView<float> target) {
  const Ranks ranks(context);
  const Traffic traffic_before = TrafficSoFar(ranks);
  internal::SolveClock clock(context);
  internal::Backends backends(context, ChooseBackend(scan, options, context));
  Reconstruction result;
  Summary& summary = result.summary;

  const internal::CanonicalFrame frame(scan.geometry);
  Geometry canonical = frame.ToCanonical(scan.geometry);
  const Grid grid = canonical.grid;
  const Range all_rows{0, canonical.rows};
  if (!scan.centre_known || options.calibration.centre) {
    const auto centre = FindCentre(ranks, scan.geometry, scan.projections);
    if (centre) {
      internal::SetCentreColumn(canonical, centre->column);
    } else if (!options.calibration.centre) {
      summary.warnings.emplace_back(
          "no opposed rays show where the axis is, so it is taken to meet the detector's middle");
    }
  }
  internal::ProjectorPlan{canonical};  // Refuses a geometry before the steps below rely on it.
  const Range rows = Calibrates(options) ? all_rows : internal::RowsBehindGrid(canonical);
  if (rows.size() <= 0) throw Failure(InvalidInput("no ray of the scan passes through the grid"));
  CanonicalScan part = CanonicalRows(scan, frame, canonical, rows, BackendOfScan(scan, backends));
  const bool filters = options.method == Method::kFbp;
  if (options.pad || filters) part.sample_radius = SampleRadius(part, ranks);
  if (options.pad && !filters) {
    part.sample_radius = std::min(part.sample_radius, options.support_radius);
    // In a tight grid the lower bound leaves no room for pores beyond the field, and least squares
    // lowers the level within to make up. The others gather mass in the field if the grid is wide.
    const double max_reach = options.method == Method::kLeastSquares ? 2 : 1.25;
    part.geometry.grid = GridAroundObject(part, max_reach, ranks);
    internal::ThrowIfError(Check(part.geometry));
    if (part.sample_radius > 0) SubtractSurroundings(ranks, *backends.host, part);
  }
  summary.variables = summary.parameters = part.geometry.grid.count();
  summary.residuals = summary.residual_rows = part.geometry.pixel_count();

  Geometry own = scan.geometry;
  const Range slices = Range{0, own.grid.size[2]}.Part(ranks.rank(), ranks.size());
  SelectSlices(own.grid, slices);
  result.first_slice = static_cast<int>(slices.begin);
  const internal::Array<float> volume =
      RunMethod(part, frame.ToCanonical(own).grid, options, context, backends, clock, summary);
  if (target.empty()) {
    result.volume = internal::LargeVector(own.grid.count(), backends.host->threads());
    target = {result.volume, backends.host.get()};
  }
  Permute(frame.VolumeFromCanonical(own.grid), volume.view(), target);
  target.backend()->Synchronize();  // So that the summary has the true time.
  summary.peak_host_bytes = backends.host_memory.peak_bytes();
  DescribeBackend(backends.device, backends.memory, summary);
  SummarizeRanks(ranks, traffic_before, summary);
  internal::SelectRows(part.geometry, {-rows.begin, all_rows.end - rows.begin});
  part.geometry.grid = grid;
  result.geometry = frame.FromCanonical(part.geometry);
  clock.WriteTimes(summary);
  return result;
}

}  // namespace

const char* Name(Method method) { return internal::NameOf(method); }

int IterationLimit(const ReconstructOptions& options) {
  constexpr int kDefaults[] = {100, 0, 20, 100, 5, 50, 10};
  if (options.method == Method::kFbp) return 0;
  return options.max_iterations.value_or(kDefaults[static_cast<int>(options.method)]);
}

Result<Reconstruction> Reconstruct(const Scan& scan, const ReconstructOptions& options,
                                   Context context) {
  Result<Reconstruction> result = internal::Guard([&] {
    Backend* host = &context.host();
    return internal::Reconstruct(
        {scan.geometry, {scan.projections, host}, {scan.weights, host}, scan.centre_known}, options,
        context);
  });
  if (!result.ok()) return result;
  std::vector<std::string>& warnings = result->summary.warnings;
  warnings.insert(warnings.begin(), scan.warnings.begin(), scan.warnings.end());
  return result;
}

}  // namespace piazzi::tomography

namespace piazzi::internal {

Result<tomography::Reconstruction> Reconstruct(const ScanView& scan,
                                               const tomography::ReconstructOptions& options,
                                               Context& context, ArrayView<float> volume) {
  const Ranks ranks(context);
  return Together(ranks, [&]() -> Result<tomography::Reconstruction> {
    PIAZZI_RETURN_IF_ERROR(tomography::CheckScan(scan, ranks));
    PIAZZI_RETURN_IF_ERROR(tomography::CheckOptions(options));
    PIAZZI_RETURN_IF_ERROR(CheckLongRun(context, scan, options));
    return tomography::Run(scan, options, context, volume);
  });
}

}  // namespace piazzi::internal
