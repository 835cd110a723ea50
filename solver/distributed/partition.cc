#include "solver/distributed/partition.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/fingerprint.h"
#include "piazzi/base/communicator.h"
#include "piazzi/base/internal/isa.h"
#include "solver/planning/planner.h"

namespace piazzi::internal {
namespace {

// The ranks' copies of CG take the same decisions only if they round alike.
void RequireSameArithmetic(const Ranks& ranks, const Hardware& hardware, Device device) {
  ranks.RequireSame(static_cast<uint64_t>(BestIsa()),
                    "vector instructions (PIAZZI_ISA=avx2 or portable can level them)");
  if (device != Device::kGpu) return;
  const GpuInfo& gpu = *hardware.gpu;
  ranks.RequireSame(Fingerprint().Add(gpu.compute_capability, gpu.multiprocessors).value(), "GPUs");
}

Result<SolvePlan> PlanWhole(const ProblemShape& whole, Hardware hardware, Requests options) {
  if (options.linear_solver != LinearSolver::kAuto && !IsSchur(options.linear_solver)) {
    return Unavailable(absl::StrFormat("ranks can share only the Schur solvers, and not %s",
                                       Name(options.linear_solver)));
  }
  hardware.gpu_bytes = hardware.host_bytes = Backend::kUnlimited;
  Result<SolvePlan> plan = MakePlan(whole, hardware, options);
  if (!plan.ok() || IsSchur(plan->linear_solver)) return plan;
  options.linear_solver = LinearSolver::kSparseSchur;
  options.why_solver = "the ranks sum a reduced system that they have in common";
  plan = MakePlan(whole, hardware, options);
  if (plan.ok()) plan->adaptive = true;
  return plan;
}

}  // namespace

void RequireSameProblem(const Program& program, const Options& options) {
  if (!program.ranks.distributed()) return;
  Fingerprint variables;
  for (int index = 0; index < static_cast<int>(program.groups.size()); ++index) {
    const VariableGroup& group = program.groups[index];
    if (!group.free || index == program.eliminated_group) break;
    variables.Add(group.size, group.tangent, group.count)
        .AddArray(group.constant.data(), static_cast<int64_t>(group.constant.size()))
        .AddArray(group.lower.data(), static_cast<int64_t>(group.lower.size()))
        .AddArray(group.upper.data(), static_cast<int64_t>(group.upper.size()));
    for (int32_t i = 0; i < group.count; ++i) variables.AddArray(group.Values(i), group.size);
  }
  program.ranks.RequireSame(variables.value(), "shared variables");
  Fingerprint settings;
  settings.Add(options.device, options.linear_solver, options.precision, options.ordering,
               options.polish, options.strategy, options.initial_radius, options.max_uphill_steps,
               options.max_iterations, options.function_tolerance, options.gradient_tolerance,
               options.parameter_tolerance, options.linear_tolerance, options.max_linear_iterations,
               options.evaluate, options.checkpoint.path.empty());
  program.ranks.RequireSame(settings.value(), "options");
}

ProblemShape WholeShape(const Ranks& ranks, const ProblemShape& own) {
  ProblemShape whole = own;
  if (!ranks.distributed()) return whole;
  for (int64_t* count :
       {&whole.residuals, &whole.rows, &whole.jacobian_entries, &whole.cells, &whole.joined_cells,
        &whole.shared_entries, &whole.indices, &whole.data_bytes, &whole.tracks,
        &whole.track_residuals, &whole.track_triangles, &whole.gpu_residuals}) {
    *count = ranks.Sum(*count);
  }
  const auto largest = [&](auto& value) {
    value = static_cast<std::remove_reference_t<decltype(value)>>(
        ranks.Max(static_cast<double>(value)));
  };
  largest(whole.eliminated_width);
  largest(whole.track_batches);
  largest(whole.max_slots);
  largest(whole.has_bounds);
  largest(whole.robust);
  // Some partitions of a long scene are far from an origin that lies within it.
  whole.far_from_origin = ranks.All(own.far_from_origin || own.tracks == 0) && whole.tracks > 0;
  const int64_t others = whole.tracks - own.tracks, width = whole.eliminated_width;
  whole.blocks += others;
  whole.values += others * width;
  whole.columns += others * width;
  whole.diagonal_entries += others * width * width;
  ranks.Broadcast(0, &whole, sizeof(whole));
  return whole;
}

Result<SolvePlan> PlanPartition(const Ranks& ranks, const ProblemShape& whole,
                                const ProblemShape& own, Hardware hardware,
                                const Requests& options) {
  hardware.why_no_gpu = ranks.FirstMessage(hardware.why_no_gpu);
  if (!ranks.All(hardware.gpu.has_value())) hardware.gpu.reset();
  Result<SolvePlan> plan = PlanWhole(whole, hardware, options);
  if (!plan.ok()) return plan;
  RequireSameArithmetic(ranks, hardware, plan->device);

  Requests settled = options;
  settled.device = plan->device;
  settled.linear_solver = plan->linear_solver;
  settled.precision = plan->precision;
  if (own.gpu_residuals == 0) settled.evaluate = Evaluation::kAuto;
  Result<SolvePlan> part = MakePlan(own, hardware, settled);
  if (!part.ok()) return part;
  if (own.residuals > 0) plan->evaluate = part->evaluate;
  plan->host_limit = part->host_limit;
  plan->layout.pages = part->layout.pages;
  plan->bytes = static_cast<int64_t>(ranks.Max(static_cast<double>(part->bytes)));
  if (const double pages = ranks.Max(part->layout.pages); pages > 1) {
    absl::StrAppendFormat(&plan->reason, "; to fit in memory a rank's Jacobian has up to %g pages",
                          pages);
  }
  return plan;
}

void CountAllVariables(const Program& program, Summary& summary) {
  int64_t own = program.eliminated_count();
  if (own > 0) {
    const std::vector<uint8_t>& constant = program.groups[program.eliminated_group].constant;
    own -= std::count(constant.begin(), constant.end(), 1);
  }
  const int64_t columns = own * program.eliminated_width();
  summary.variables += program.ranks.Sum(own) - own;
  summary.parameters += program.ranks.Sum(columns) - columns;
}

Traffic TrafficSoFar(const Ranks& ranks) {
  return ranks.distributed() ? ranks.communicator().traffic() : Traffic();
}

void SummarizeRanks(const Ranks& ranks, const Traffic& before, Summary& summary) {
  for (int64_t* peak : {&summary.peak_host_bytes, &summary.peak_device_bytes}) {
    *peak = static_cast<int64_t>(ranks.Max(static_cast<double>(*peak)));
  }
  const Traffic now = TrafficSoFar(ranks);
  summary.ranks = ranks.size();
  summary.traffic = {now.all_reduces - before.all_reduces, now.reduced_bytes - before.reduced_bytes,
                     now.exchanges - before.exchanges,     now.sent_bytes - before.sent_bytes,
                     now.nccl_calls - before.nccl_calls,   now.seconds - before.seconds};
}

}  // namespace piazzi::internal
