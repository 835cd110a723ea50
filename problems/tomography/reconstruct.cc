#include "piazzi/problems/tomography/reconstruct.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "piazzi/base/internal/guard.h"
#include "piazzi/problems/tomography/internal/centre.h"
#include "piazzi/problems/tomography/internal/frame.h"
#include "piazzi/problems/tomography/internal/methods.h"
#include "piazzi/problems/tomography/internal/points.h"
#include "piazzi/problems/tomography/internal/projector.h"
#include "piazzi/problems/tomography/internal/support.h"
#include "piazzi/problems/tomography/internal/workspace.h"

namespace piazzi::tomography {
namespace {

using internal::Calibrates;
using internal::Permutation;
using internal::Range;

Status CheckScan(const Scan& scan) {
  PIAZZI_RETURN_IF_ERROR(Check(scan.geometry));
  const Geometry& geometry = scan.geometry;
  for (const std::vector<float>* values : {&scan.projections, &scan.weights}) {
    const bool weights = values == &scan.weights;
    if (weights && values->empty()) continue;
    const char* name = weights ? "weights" : "projections";
    if (static_cast<int64_t>(values->size()) != geometry.pixel_count()) {
      return InvalidInput(absl::StrFormat(
          "the %s have %d values, but %d views of %d x %d pixels make %d", name, values->size(),
          geometry.views.size(), geometry.rows, geometry.columns, geometry.pixel_count()));
    }
    const auto bad = std::find_if(values->begin(), values->end(), [&](float value) {
      return !std::isfinite(value) || (weights && value < 0);
    });
    if (const int64_t i = bad - values->begin(); bad != values->end()) {
      return InvalidInput(absl::StrFormat("the %s hold %g at view %d, row %d, column %d", name,
                                          *bad, i / geometry.pixels_per_view(),
                                          i / geometry.columns % geometry.rows,
                                          i % geometry.columns));
    }
  }
  if (!scan.weights.empty() && *std::max_element(scan.weights.begin(), scan.weights.end()) == 0) {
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
  std::vector<float> result(permutation.shape.count());
  context.host().kernels<internal::ImagingKernels>().Permute(permutation, source.data(),
                                                             result.data());
  return result;
}

Scan UprightRows(const Scan& scan, const internal::Frame& frame, Geometry upright, Range rows,
                 Context& context) {
  Permutation permutation =
      frame.ProjectionsToUpright(scan.geometry, static_cast<int>(upright.views.size()));
  permutation.offset += rows.begin * permutation.stride[2];
  permutation.shape.size[2] = static_cast<int>(rows.size());
  internal::SelectRows(upright, rows);
  Scan result;
  result.geometry = std::move(upright);
  result.projections = Permuted(context, permutation, scan.projections);
  result.weights = Permuted(context, permutation, scan.weights);
  return result;
}

// Takes the voxels of `inner` out of a volume on `outer`, which has the same lattice.
Permutation Cropping(const Grid& outer, const Grid& inner) {
  const internal::Shape shape = internal::VolumeShape(outer);
  const auto first = [&](int axis) {
    const double gap = CornerOf(inner, 0)[axis] - CornerOf(outer, 0)[axis];
    return static_cast<int>(std::lround(gap / inner.voxel[axis]));
  };
  return {internal::VolumeShape(inner),
          {shape.Index(1, 0, 0), shape.Index(0, 1, 0), 1},
          shape.Index(first(1), first(0), first(2))};
}

std::vector<float> RunMethod(const internal::ReconstructionTask& task) {
  switch (task.options.method) {
    case Method::kLeastSquares:
      return LeastSquares(task);
    case Method::kFbp:
      return FilteredBackProjection(task);
    case Method::kCgls:
      return Cgls(task);
    default:
      return OrderedSubsets(task);
  }
}

Reconstruction Run(const Scan& scan, ReconstructOptions options, Context& context) {
  const double passes =
      options.method == Method::kLeastSquares ? 200 : 1 + 2.0 * IterationLimit(options);
  const auto views = static_cast<double>(scan.geometry.views.size());
  options.device = internal::ChooseDevice(
      context, options.device, passes * views * static_cast<double>(scan.geometry.grid.count()));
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
    const auto centre =
        internal::FindCentre(scan.geometry, scan.projections.data(), context.host().threads());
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
    part.geometry.grid = internal::GridAroundObject(part);
    internal::ThrowIfError(Check(part.geometry));
  }
  summary.setup_seconds = clock.seconds();
  summary.variables = summary.parameters = part.geometry.grid.count();
  summary.residuals = summary.residual_rows = part.geometry.pixel_count();

  result.volume = RunMethod({part, options, context, clock, summary});
  if (part.geometry.grid.size != grid.size) {
    result.volume = Permuted(context, Cropping(part.geometry.grid, grid), result.volume);
  }
  result.volume = Permuted(context, frame.VolumeFromUpright(scan.geometry.grid), result.volume);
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
  PIAZZI_RETURN_IF_ERROR(CheckScan(scan));
  PIAZZI_RETURN_IF_ERROR(CheckOptions(options));
  return internal::Guard([&]() -> Result<Reconstruction> { return Run(scan, options, context); });
}

}  // namespace piazzi::tomography
