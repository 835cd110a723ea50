#include "problems/tomography/pipeline/pipeline.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "base/guard.h"
#include "problems/tomography/methods/method_run.h"
#include "problems/tomography/operators/aligned_detector.h"
#include "problems/tomography/operators/coverage.h"
#include "problems/tomography/operators/projector.h"
#include "problems/tomography/operators/support.h"
#include "problems/tomography/pipeline/job.h"
#include "problems/tomography/pipeline/time_left.h"
#include "problems/tomography/preprocessing/centre.h"
#include "problems/tomography/preprocessing/scan_alignment.h"
#include "problems/tomography/preprocessing/wide_sample.h"
#include "solver/distributed/partition.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

Backend& ChooseBackend(const Geometry& canonical, bool on_gpu, const ReconstructOptions& options,
                       Context& context, const Ranks& ranks) {
  constexpr double kLeastSquaresPasses = 200;
  const double passes = options.method == Method::kLeastSquares ? kLeastSquaresPasses
                                                                : 1 + 2.0 * IterationLimit(options);
  const bool by_subsets =
      options.method == Method::kSart || options.method == Method::kSartTv || options.subsets > 1;
  const ScanSizes sizes =
      SizesOf(canonical, by_subsets ? ProjectorKind::kDirect : options.projector);
  Backend& backend =
      internal::ChooseBackend(context, {options.device, on_gpu && options.device != Device::kCpu},
                              ProjectorWork(passes * VoxelUpdates(canonical, sizes)));
  return ranks.All(backend.is_gpu()) ? backend : context.host();
}

// The scan lies on the GPU, unless that would crowd out the method's own arrays.
Backend& BackendOfScan(const ReconstructionJob& job) {
  constexpr int64_t kParts = 4;
  Backend& device = job.backends.device;
  const int64_t floats = 2 * job.canonical.pixel_count() + job.canonical.grid.count();
  const bool fits = device.is_gpu() && floats * kFloatBytes <= device.available_bytes() / kParts;
  return fits && job.options.checkpoint.path.empty() && !job.ranks.distributed()
             ? device
             : *job.backends.host;
}

int64_t SavedVoxels(const ReconstructionJob& job) {
  const Checkpointing& checkpoint = job.options.checkpoint;
  return checkpoint.resume ? Checkpoint(job.ranks, checkpoint, 0).saved_bytes() / kFloatBytes : 0;
}

}  // namespace

Status CheckOptions(const ReconstructOptions& options) {
  const std::pair<const char*, double> not_negative[] = {
      {"max_iterations", IterationLimit(options)},
      {"regularization", options.regularization},
      {"function_tolerance", options.function_tolerance},
      {"subsets", options.subsets},
      {"slab_slices", options.slab_slices}};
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

std::optional<double> ReconstructionJob::SurveyedRadius() const {
  if (input.sinogram().empty() || !frame.keeps_slices()) return {};
  return SampleRadius(SinogramGeometry(canonical), {input.sinogram(), backends.host.get()},
                      Ranks());
}

void SolveWhole(ReconstructionJob& job) {
  const ReconstructOptions& options = job.options;
  const Ranks& ranks = job.ranks;
  Grid own = job.given.grid;
  const Range slices = Range{0, own.size[2]}.Part(ranks.rank(), ranks.size());
  SelectSlices(own, slices);
  job.output.Begin(slices, int64_t{own.size[0]} * own.size[1], job.working_bytes / 8,
                   job.backends.device);

  CanonicalScan part{job.canonical};
  part.helical = job.helical;
  Backend& backend = BackendOfScan(job);
  const Range views = job.input.OwnViews(ranks, job.frame.StoredRows(job.given, job.rows));
  const bool weighted = !job.filters() && options.method != Method::kCgls;
  ReadCanonical(job.input, job.frame, job.given, views, job.rows, backend, weighted, part);
  if (const auto radius = job.filters() ? job.SurveyedRadius() : std::nullopt) {
    part.sample_radius = *radius;
  } else if (options.pad || job.filters()) {
    part.sample_radius = SampleRadius(part.geometry, part.projections.view(), ranks);
  }
  if (options.pad && !job.filters()) {
    part.sample_radius = std::min(part.sample_radius, options.support_radius);
    part.geometry.grid = GridAroundObject(part, job.max_reach(), ranks, SavedVoxels(job));
    ThrowIfError(Check(part.geometry));
    if (part.sample_radius > 0) SubtractSurroundings(ranks, *job.backends.host, part);
  }
  job.summary.variables = job.summary.parameters = part.geometry.grid.count();

  TimeLeft time_left(options, job.clock, 1);
  const Grid wanted = job.frame.ToCanonical({job.given.beam, 0, 0, {}, own}).grid;
  const Array<float> volume =
      RunMethod(part, wanted, time_left.Watching(), ranks, job.backends, job.clock, job.summary);
  job.canonical.views = part.geometry.views;
  part = {};
  job.output.Put(job.frame.VolumeFromCanonical(own), volume.view(), slices.begin);
  time_left.EndSlab();
}

Reconstruction RunPipeline(ScanInput& input, const Geometry& geometry, bool centre_known,
                           const ReconstructOptions& options, Context& context, const Ranks& ranks,
                           bool streams, VolumeOutput& output) {
  ThrowIfError(CheckOptions(options));
  ThrowIfError(CheckLongRun(ranks, geometry, centre_known, input.on_gpu(), options));
  const Traffic traffic_before = TrafficSoFar(ranks);
  SolveClock clock(context);
  Reconstruction result;
  Summary& summary = result.summary;

  const CanonicalFrame frame(geometry);
  Geometry canonical = frame.ToCanonical(geometry);
  if (!centre_known || options.calibration.centre) {
    if (const auto column = input.FindCentre(ranks, geometry)) {
      SetCentreColumn(canonical, *column);
    } else if (!options.calibration.centre) {
      summary.warnings.emplace_back(
          "no opposed rays show where the axis is, so it is taken to meet the detector's middle");
    }
  }
  ProjectorPlan{canonical};  // Refuses a geometry before the steps below rely on it.
  const Range all_rows{0, canonical.rows};
  const int margin = options.method == Method::kFbp ? WarpReach(canonical) : 0;
  const Range rows = Calibrates(options) ? all_rows : RowsBehindGrid(canonical, margin);
  if (rows.size() <= 0) throw Failure(InvalidInput("no ray of the scan passes through the grid"));
  SelectRows(canonical, rows);
  const bool helical = Rises(canonical);

  Backend& device = ChooseBackend(canonical, input.on_gpu(), options, context, ranks);
  const int64_t limit = context.options().memory_limit;
  const auto working_bytes =
      static_cast<int64_t>(-ranks.Max(-static_cast<double>(WorkingBytes(device, limit))));
  SlabPlan plan;
  if (frame.keeps_slices() && input.has_all_views(ranks) && !input.on_gpu()) {
    plan = PlanSlabs(canonical, helical, options, device.is_gpu(), working_bytes,
                     helical && ranks.distributed());
  }
  const int64_t slices = plan.slices > 0 ? plan.slices + 2 * plan.halo : canonical.grid.size[2];
  const int64_t need = BytesToSolve(canonical, options.method) / canonical.grid.size[2] * slices;
  const bool batched =
      plan.slices > 0 && plan.batch_views < static_cast<int64_t>(canonical.views.size());
  Backends backends(device, limit,
                    streams && limit > 0 && !device.is_gpu() && need > limit && !batched);
  ReconstructionJob job{input,    output, geometry, frame,         options, ranks,
                        backends, clock,  summary,  working_bytes, rows,    std::move(canonical),
                        helical};
  summary.residuals = summary.residual_rows = job.canonical.pixel_count();
  plan.slices > 0 ? SolveSlabs(job, plan) : SolveWhole(job);
  output.Finish();

  result.first_slice =
      static_cast<int>(Range{0, geometry.grid.size[2]}.Part(ranks.rank(), ranks.size()).begin);
  summary.peak_host_bytes = backends.host_memory.peak_bytes();
  DescribeBackend(device, backends.memory, summary);
  SummarizeRanks(ranks, traffic_before, summary);
  SelectRows(job.canonical, {-rows.begin, all_rows.end - rows.begin});
  result.geometry = frame.FromCanonical(job.canonical);
  clock.WriteTimes(summary);
  return result;
}

}  // namespace piazzi::internal
