#include "piazzi/problems/tomography/reconstruct.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/collectives.h"
#include "base/guard.h"
#include "problems/tomography/distributed/scan_shares.h"
#include "problems/tomography/methods/method_run.h"
#include "problems/tomography/methods/methods.h"
#include "problems/tomography/names.h"
#include "problems/tomography/operators/borrowed_scan.h"
#include "problems/tomography/operators/frame.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/projector.h"
#include "problems/tomography/operators/support.h"
#include "problems/tomography/operators/workspace.h"
#include "problems/tomography/preprocessing/centre.h"
#include "problems/tomography/preprocessing/wide_sample.h"
#include "solver/distributed/partition.h"

namespace piazzi::tomography {
namespace {

using internal::Calibrates;
using internal::Permutation;
using internal::Range;
using internal::Ranks;
using internal::Stored;
using internal::StoredScan;

Status CheckScan(const StoredScan& scan, const Ranks& ranks) {
  PIAZZI_RETURN_IF_ERROR(Check(scan.geometry));
  const Geometry& geometry = scan.geometry;
  const Range own = OwnViews(ranks, scan);
  const bool weighted = ranks.Any(!scan.weights.empty());
  for (const Stored* values : {&scan.projections, &scan.weights}) {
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
    if (const int64_t i = values->FindBelow(weights ? 0 : -FLT_MAX); i >= 0) {
      float bad = 0;
      values->home().Download(&bad, values->data() + i, sizeof(bad));
      return InvalidInput(absl::StrFormat("the %s hold %g at view %d, row %d, column %d", name, bad,
                                          own.begin + i / geometry.pixels_per_view(),
                                          i / geometry.columns % geometry.rows,
                                          i % geometry.columns));
    }
  }
  if (weighted && !ranks.Any(scan.weights.Sum() > 0)) {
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
bool StaysOnGpu(const StoredScan& scan, Device device) {
  constexpr int64_t kShare = 4;
  const int64_t floats = scan.projections.size() + scan.weights.size() + scan.geometry.grid.count();
  return scan.projections.on_gpu() && device == Device::kGpu &&
         floats * internal::kFloatBytes <= scan.projections.home().available_bytes() / kShare;
}

StoredScan UprightRows(const StoredScan& scan, const internal::Frame& frame, Geometry upright,
                       Range rows, Device device, Context& context) {
  const auto views = static_cast<int>(scan.projections.size() / upright.pixels_per_view());
  const Permutation permutation = OnlyRows(frame.ProjectionsToUpright(scan.geometry, views), rows);
  const auto turn = [&](const Stored& values) {
    if (StaysOnGpu(scan, device)) return values.Permuted(permutation);
    return values.OnHost(context.host()).Permuted(permutation);
  };
  internal::SelectRows(upright, rows);
  return {std::move(upright), turn(scan.projections), turn(scan.weights)};
}

void Deliver(const Stored& upright, const Permutation& permutation, internal::Backend& gpu,
             float* target) {
  if (!upright.on_gpu()) return upright.Permuted(permutation).CopyTo(gpu, target);
  gpu.kernels<internal::ImagingKernels>().Permute(permutation, upright.data(), target);
}

Reconstruction Run(const StoredScan& scan, ReconstructOptions options, Context& context,
                   float* gpu_volume) {
  const bool on_gpu = scan.projections.on_gpu();
  if (on_gpu && options.device == Device::kAuto) options.device = Device::kGpu;
  const Ranks ranks(context);
  const Traffic traffic_before = TrafficSoFar(ranks);
  const double passes =
      options.method == Method::kLeastSquares ? 200 : 1 + 2.0 * IterationLimit(options);
  const auto views = static_cast<double>(scan.geometry.views.size());
  options.device = internal::ChooseDevice(
      context, options.device,
      internal::ProjectorWork(passes * views * static_cast<double>(scan.geometry.grid.count())));
  if (ranks.Any(options.device == Device::kCpu)) options.device = Device::kCpu;
  if (options.device == Device::kGpu) context.gpu();
  internal::SolveClock clock(context);
  Reconstruction result;
  Summary& summary = result.summary;

  const internal::Frame frame(scan.geometry);
  Geometry upright = frame.ToUpright(scan.geometry);
  const Grid grid = upright.grid;
  const Range all_rows{0, upright.rows};
  if (!scan.centre_known || options.calibration.centre) {
    const auto centre =
        FindCentre(ranks, scan.geometry, scan.projections, context.host().threads());
    if (centre) {
      internal::SetCentreColumn(upright, centre->column);
    } else if (!options.calibration.centre) {
      summary.warnings.emplace_back(
          "no opposed rays show where the axis is, so it is taken to meet the detector's middle");
    }
  }
  internal::ProjectorPlan{upright};  // Refuses a geometry before the steps below rely on it.
  const Range rows = Calibrates(options) ? all_rows : internal::RowsBehindGrid(upright);
  if (rows.size() <= 0) throw Failure(InvalidInput("no ray of the scan passes through the grid"));
  StoredScan part = UprightRows(scan, frame, upright, rows, options.device, context);
  const bool filters = options.method == Method::kFbp;
  if (options.pad || filters) part.sample_radius = SampleRadius(part, ranks);
  if (options.pad && !filters) {
    part.sample_radius = std::min(part.sample_radius, options.support_radius);
    // In a tight grid the lower bound leaves no room for pores beyond the field, and least squares
    // lowers the level within to make up. The others gather mass in the field if the grid is wide.
    const double max_reach = options.method == Method::kLeastSquares ? 2 : 1.25;
    part.geometry.grid = GridAroundObject(part, max_reach, ranks);
    internal::ThrowIfError(Check(part.geometry));
    if (part.sample_radius > 0) SubtractSurroundings(ranks, part);
  }
  summary.variables = summary.parameters = part.geometry.grid.count();
  summary.residuals = summary.residual_rows = part.geometry.pixel_count();

  Geometry own = scan.geometry;
  const Range slices = Range{0, own.grid.size[2]}.Part(ranks.rank(), ranks.size());
  SelectSlices(own.grid, slices);
  result.first_slice = static_cast<int>(slices.begin);
  const Stored volume =
      RunMethod(part, frame.ToUpright(own).grid, options, context, clock, summary);
  if (on_gpu) {
    Deliver(volume, frame.VolumeFromUpright(own.grid), context.gpu(), gpu_volume);
    context.gpu().Synchronize();  // So that the summary has the true time.
  } else {
    result.volume = volume.Permuted(frame.VolumeFromUpright(own.grid)).Release();
  }
  SummarizeRanks(ranks, traffic_before, summary);
  internal::SelectRows(part.geometry, {-rows.begin, all_rows.end - rows.begin});
  part.geometry.grid = grid;
  result.geometry = frame.FromUpright(part.geometry);
  clock.WriteTimes(summary);
  summary.context_seconds = context.start_up_seconds();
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
    const auto borrow = [&](Span<const float> array) {
      return Stored::Borrow(context.host(), array);
    };
    return internal::ReconstructBorrowed(
        {scan.geometry, borrow(scan.projections), borrow(scan.weights), scan.centre_known}, options,
        context);
  });
  if (!result.ok()) return result;
  std::vector<std::string>& warnings = result->summary.warnings;
  warnings.insert(warnings.begin(), scan.warnings.begin(), scan.warnings.end());
  return result;
}

}  // namespace piazzi::tomography

namespace piazzi::internal {

Result<tomography::Reconstruction> ReconstructBorrowed(
    const StoredScan& scan, const tomography::ReconstructOptions& options, Context& context,
    float* gpu_volume) {
  const Ranks ranks(context);
  return Together(ranks, [&]() -> Result<tomography::Reconstruction> {
    PIAZZI_RETURN_IF_ERROR(tomography::CheckScan(scan, ranks));
    PIAZZI_RETURN_IF_ERROR(tomography::CheckOptions(options));
    PIAZZI_RETURN_IF_ERROR(CheckLongRun(context, scan, options));
    return tomography::Run(scan, options, context, gpu_volume);
  });
}

}  // namespace piazzi::internal
