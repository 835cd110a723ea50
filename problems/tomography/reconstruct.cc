#include "piazzi/problems/tomography/reconstruct.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "piazzi/base/internal/collectives.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/problems/tomography/internal/centre.h"
#include "piazzi/problems/tomography/internal/frame.h"
#include "piazzi/problems/tomography/internal/method_run.h"
#include "piazzi/problems/tomography/internal/methods.h"
#include "piazzi/problems/tomography/internal/points.h"
#include "piazzi/problems/tomography/internal/projector.h"
#include "piazzi/problems/tomography/internal/scan_shares.h"
#include "piazzi/problems/tomography/internal/support.h"
#include "piazzi/problems/tomography/internal/workspace.h"
#include "piazzi/solver/internal/supervisor.h"

namespace piazzi::tomography {
namespace {

using internal::Calibrates;
using internal::Permutation;
using internal::Range;
using internal::Ranks;

Status CheckScan(const Scan& scan, const Ranks& ranks) {
  PIAZZI_RETURN_IF_ERROR(Check(scan.geometry));
  const Geometry& geometry = scan.geometry;
  const Range own = OwnViews(ranks, scan);
  const bool weighted = ranks.Any(!scan.weights.empty());
  for (const std::vector<float>* values : {&scan.projections, &scan.weights}) {
    const bool weights = values == &scan.weights;
    if (weights && !weighted) continue;
    const char* name = weights ? "weights" : "projections";
    const auto count = static_cast<int64_t>(values->size());
    if (const int64_t total = ranks.Sum(count); total != geometry.pixel_count()) {
      return InvalidInput(absl::StrFormat(
          "the %s have %d values, but %d views of %d x %d pixels make %d", name, total,
          geometry.views.size(), geometry.rows, geometry.columns, geometry.pixel_count()));
    }
    if (count != own.size() * geometry.pixels_per_view()) {
      return InvalidInput(absl::StrFormat("this rank's %s are not those of whole views", name));
    }
    const auto bad = std::find_if(values->begin(), values->end(), [&](float value) {
      return !std::isfinite(value) || (weights && value < 0);
    });
    if (const int64_t i = bad - values->begin(); bad != values->end()) {
      return InvalidInput(absl::StrFormat("the %s hold %g at view %d, row %d, column %d", name,
                                          *bad, own.begin + i / geometry.pixels_per_view(),
                                          i / geometry.columns % geometry.rows,
                                          i % geometry.columns));
    }
  }
  const auto counts = [](float weight) { return weight > 0; };
  if (weighted && !ranks.Any(std::any_of(scan.weights.begin(), scan.weights.end(), counts))) {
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

std::vector<float> Permuted(Context& context, const Permutation& permutation,
                            const std::vector<float>& source) {
  if (source.empty()) return {};
  std::vector<float> result =
      internal::LargeVector(permutation.shape.count(), context.host().threads());
  context.host().kernels<internal::ImagingKernels>().Permute(permutation, source.data(),
                                                             result.data());
  return result;
}

Scan UprightRows(const Scan& scan, const internal::Frame& frame, Geometry upright, Range rows,
                 Context& context) {
  const auto views = static_cast<int>(scan.projections.size() / upright.pixels_per_view());
  Permutation permutation = frame.ProjectionsToUpright(scan.geometry, views);
  permutation.offset += rows.begin * permutation.stride[2];
  permutation.shape.size[2] = static_cast<int>(rows.size());
  internal::SelectRows(upright, rows);
  Scan result;
  result.geometry = std::move(upright);
  result.projections = Permuted(context, permutation, scan.projections);
  result.weights = Permuted(context, permutation, scan.weights);
  return result;
}

Reconstruction Run(const Scan& scan, ReconstructOptions options, Context& context) {
  const Ranks ranks(context);
  const Traffic traffic_before = TrafficSoFar(ranks);
  const double passes =
      options.method == Method::kLeastSquares ? 200 : 1 + 2.0 * IterationLimit(options);
  const auto views = static_cast<double>(scan.geometry.views.size());
  options.device = internal::ChooseDevice(
      context, options.device, passes * views * static_cast<double>(scan.geometry.grid.count()));
  if (ranks.Any(options.device == Device::kCpu)) options.device = Device::kCpu;
  if (options.device == Device::kGpu) context.gpu();
  const internal::SolveClock clock;
  Reconstruction result;
  Summary& summary = result.summary;
  summary.warnings = scan.warnings;

  const internal::Frame frame(scan.geometry);
  Geometry upright = frame.ToUpright(scan.geometry);
  const Grid grid = upright.grid;
  const Range all_rows{0, upright.rows};
  if (!scan.centre_known || options.calibration.centre) {
    const auto centre = FindCentre(ranks, scan.geometry, scan, context.host().threads());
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
  Scan part = UprightRows(scan, frame, upright, rows, context);
  if (options.pad && options.method != Method::kFbp) {
    part.geometry.grid = GridAroundObject(part, ranks);
    internal::ThrowIfError(Check(part.geometry));
  }
  summary.setup_seconds = clock.seconds();
  summary.variables = summary.parameters = part.geometry.grid.count();
  summary.residuals = summary.residual_rows = part.geometry.pixel_count();

  Geometry own = scan.geometry;
  const Range slices = Range{0, own.grid.size[2]}.Part(ranks.rank(), ranks.size());
  SelectSlices(own.grid, slices);
  result.first_slice = static_cast<int>(slices.begin);
  result.volume = RunMethod(part, frame.ToUpright(own).grid, options, context, clock, summary);
  result.volume = Permuted(context, frame.VolumeFromUpright(own.grid), result.volume);
  SummarizeRanks(ranks, traffic_before, summary);
  internal::SelectRows(part.geometry, {-rows.begin, all_rows.end - rows.begin});
  part.geometry.grid = grid;
  result.geometry = frame.FromUpright(part.geometry);
  summary.total_seconds = clock.seconds();
  summary.context_seconds = context.start_up_seconds();
  return result;
}

}  // namespace

const char* Name(Method method) {
  constexpr const char* kNames[] = {"least_squares", "fbp",  "cgls",   "sirt",
                                    "sart",          "mlem", "sart_tv"};
  return kNames[static_cast<int>(method)];
}

int IterationLimit(const ReconstructOptions& options) {
  constexpr int kDefaults[] = {30, 0, 20, 100, 5, 50, 10};
  if (options.method == Method::kFbp) return 0;
  return options.max_iterations.value_or(kDefaults[static_cast<int>(options.method)]);
}

Result<Reconstruction> Reconstruct(const Scan& scan, const ReconstructOptions& options,
                                   Context context) {
  const Ranks ranks(context);
  return Together(ranks, [&]() -> Result<Reconstruction> {
    PIAZZI_RETURN_IF_ERROR(CheckScan(scan, ranks));
    PIAZZI_RETURN_IF_ERROR(CheckOptions(options));
    PIAZZI_RETURN_IF_ERROR(internal::CheckLongRun(context, scan, options));
    return Run(scan, options, context);
  });
}

}  // namespace piazzi::tomography
