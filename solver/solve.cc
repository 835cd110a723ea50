#include "piazzi/solver/solve.h"

#include <absl/cleanup/cleanup.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>

#include "base/guard.h"
#include "solver/distributed/long_solve.h"
#include "solver/distributed/partition.h"
#include "solver/distributed/supervisor.h"
#include "solver/driver.h"
#include "solver/minimizer/minimizer.h"
#include "solver/minimizer/sparse_model.h"
#include "solver/problem/problem_data.h"

namespace piazzi {
namespace internal {
namespace {

// The options that a plan depends on.
auto Requests(const Options& options) {
  return std::tuple(options.device, options.evaluate, options.linear_solver, options.precision,
                    options.ordering, options.strategy);
}

// All that is built before the first iteration.
struct Prepared final : SolveCache {
  Prepared(Context shared, const Options& options, Program compiled)
      : context(std::move(shared)), requests(Requests(options)), program(std::move(compiled)) {}

  Context context;  // Keeps alive the back ends of the arrays below.
  decltype(Requests(Options())) requests;
  Program program;
  ProblemShape shape;
  SolvePlan plan;
  int64_t host_limit = Backend::kUnlimited;  // If the host is the device that solves.
  int64_t host_bytes = 0;                    // That it holds between solves.
  std::optional<SparseModel> model;
};

Status PlanSolve(const Options& options, Prepared& prepared) {
  Context& context = prepared.context;
  const Ranks& ranks = prepared.program.ranks;
  ProblemShape own = ShapeOf(prepared.program, nullptr);
  Hardware hardware;
  // Linux grants more memory than it has, and then kills the process that touches it.
  static const int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const int64_t limit = context.options().memory_limit;
  hardware.host_bytes = limit > 0 ? limit : installed;
  hardware.free_to_open = context.options().many_solves && !ranks.distributed();
  if (WantsGpu(WholeShape(ranks, own), hardware, options)) {
    const Result<GpuInfo> gpu = context.OpenGpu();
    hardware.why_no_gpu = gpu.status().message();
    if (gpu.ok()) {
      hardware.gpu = *gpu;
      hardware.gpu_bytes = context.gpu().available_bytes();
      own = ShapeOf(prepared.program, &context.gpu());
    }
  }
  prepared.shape = WholeShape(ranks, own);
  if (hardware.gpu && !WantsGpu(prepared.shape, hardware, options)) {
    hardware.gpu.reset();
    hardware.free_to_open = false;
  }
  Result<SolvePlan> plan = ranks.distributed()
                               ? PlanPartition(ranks, prepared.shape, own, hardware, options)
                               : MakePlan(own, hardware, options);
  if (!plan.ok()) return plan.status();
  prepared.plan = *std::move(plan);
  if (prepared.plan.adaptive && prepared.plan.layout.form == JacobianForm::kBlocks &&
      options.device != Device::kCpu && options.precision != Precision::kMixed &&
      !ranks.distributed()) {
    prepared.plan.gpu_context = &context;
  }
  prepared.host_limit = hardware.gpu ? Backend::kUnlimited : hardware.host_bytes;
  return {};
}

// Clears a summary, but keeps its memory.
void Reset(const Prepared& prepared, Summary& summary) {
  Summary fresh;
  fresh.message.swap(summary.message);
  fresh.iterations.swap(summary.iterations);
  fresh.plan.reason.swap(summary.plan.reason);
  summary = std::move(fresh);
  summary.residuals = prepared.shape.residuals;
  summary.residual_rows = prepared.shape.rows;
  for (const VariableGroup& group : prepared.program.groups) {
    const int64_t free =
        group.free ? group.count - std::count(group.constant.begin(), group.constant.end(), 1) : 0;
    summary.variables += free;
    summary.parameters += free * group.tangent;
  }
  CountAllVariables(prepared.program, summary);
}

// A single rank needs no local variables.
Ranks RanksOf(const ProblemData& data, const Context& context) {
  const Ranks ranks(context);
  return ranks.size() > 1 || data.FindWhole(data.local) != nullptr ? ranks : Ranks();
}

Status Run(ProblemData& data, const Options& options, Context& context, Summary& summary,
           Driver driver) {
  SolveClock clock;
  const Ranks ranks = RanksOf(data, context);
  const Traffic traffic_before = TrafficSoFar(ranks);
  const double started_before = context.start_up_seconds();
  if (data.solving) return data.Restructure("Solve");
  data.solving = true;
  const absl::Cleanup done = [&data] { data.solving = false; };
  PIAZZI_RETURN_IF_ERROR(data.error);
  PIAZZI_RETURN_IF_ERROR(CheckOptions(options));
  if (data.gpu != nullptr && (ranks.distributed() || !options.checkpoint.path.empty())) {
    return Unavailable("ranks and checkpoints need the problem's arrays in host memory");
  }

  // It is the problem's again only after a solve that leaves it fit for the next.
  std::unique_ptr<Prepared> prepared(static_cast<Prepared*>(data.cache.release()));
  const bool reuse = ranks.All(prepared && prepared->context == context &&
                               prepared->requests == Requests(options));
  if (!reuse) {
    prepared = nullptr;
    Result<Program> program = CompileProgram(data, ranks);
    if (!program.ok()) return program.status();
    prepared = std::make_unique<Prepared>(context, options, *std::move(program));
  }
  RequireSameProblem(prepared->program, options);
  if (!reuse) PIAZZI_RETURN_IF_ERROR(PlanSolve(options, *prepared));
  Reset(*prepared, summary);

  Backend& host = context.host();
  Backend& backend = prepared->plan.device == Device::kGpu ? context.gpu() : host;
  // What other problems keep on this context is neither limited nor reported here.
  const int64_t others = host.used_bytes() - prepared->host_bytes;
  const absl::Cleanup lift = [&host, before = host.memory_limit()] {
    host.set_memory_limit(before);
  };
  if (prepared->host_limit < host.memory_limit() - others) {
    host.set_memory_limit(others + prepared->host_limit);
  }
  host.ResetPeak();
  backend.ResetPeak();
  if (!reuse) {
    prepared->model.emplace(host, backend, prepared->program, prepared->shape, options,
                            prepared->plan);
  }
  summary.context_seconds = context.start_up_seconds() - started_before;
  clock.offset = -summary.context_seconds;
  const bool uses_gpu = backend.is_gpu() || prepared->plan.factor_moved;
  SparseModel& model = *prepared->model;
  model.Start(options, reuse);
  summary.setup_seconds = clock.seconds();

  PIAZZI_RETURN_IF_ERROR(driver(model, clock));
  summary.plan = prepared->plan;  // It allocates, and nothing may fail once the values are written.
  model.Publish();
  summary.peak_host_bytes = host.peak_bytes() - others;
  prepared->host_bytes = host.used_bytes() - others;
  summary.peak_device_bytes = uses_gpu ? context.gpu().peak_bytes() : 0;
  SummarizeRanks(ranks, traffic_before, summary);
  if (!uses_gpu && data.gpu == nullptr && !model.Adapted()) data.cache = std::move(prepared);
  prepared = nullptr;
  summary.total_seconds = clock.seconds();
  return {};
}

}  // namespace

Status Drive(Problem& problem, const Options& options, Context& context, Summary& summary,
             Driver driver) {
  return Ranks(context).Together(
      [&] { return Run(problem.data(), options, context, summary, driver); });
}

}  // namespace internal

Status Solve(Problem& problem, const Options& options, Context& context, Summary& summary) {
  const auto minimize = [&](internal::SparseModel& model, const internal::SolveClock& clock) {
    return MinimizeSparse(model, options, clock, summary);
  };
  return internal::Drive(problem, options, context, summary, minimize);
}

Result<Summary> Solve(Problem& problem, const Options& options, Context& context) {
  Summary summary;
  PIAZZI_RETURN_IF_ERROR(Solve(problem, options, context, summary));
  return summary;
}

Result<Summary> Solve(Problem& problem, const Options& options) {
  return Solve(problem, options, problem.data().DefaultContext());
}

}  // namespace piazzi
