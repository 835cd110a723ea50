#include "piazzi/solver/solve.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/guard.h"
#include "solver/constraints/augmented_lagrangian.h"
#include "solver/distributed/partition.h"
#include "solver/distributed/sparse_checkpoint.h"
#include "solver/minimizer/minimizer.h"
#include "solver/planning/ordering_memory.h"
#include "solver/planning/planner.h"
#include "solver/problem/problem_data.h"
#include "solver/sparse_solve.h"

namespace piazzi {
namespace internal {

// All that is built before the first iteration.
struct Preprocessed final : SolveCache {
  explicit Preprocessed(PlannedProgram made) : planned(std::move(made)) {}

  const PlannedProgram planned;
  std::optional<SparseModel> model;
  int64_t host_bytes = 0, gpu_bytes = 0;  // That it holds between solves.
};

namespace {

PlannedProgram PlanProgram(Program program, const Requests& requests, bool arrays_on_gpu,
                           Context& context) {
  const Ranks ranks = program.ranks;
  Hardware hardware = HardwareOf(context);
  hardware.free_to_open = (hardware.free_to_open || arrays_on_gpu) && !ranks.distributed();
  // Which functors have GPU code, and how fast the card is, shows only once the GPU is open.
  ProblemShape own = ShapeOf(program, nullptr);
  if (WantsGpu(WholeShape(ranks, own), hardware, requests)) {
    own = ShapeOf(program, AddGpu(context, hardware) ? &context.gpu() : nullptr);
  }
  const ProblemShape whole = WholeShape(ranks, own);
  SolvePlan plan = *(ranks.distributed() ? PlanPartition(ranks, whole, own, hardware, requests)
                                         : MakePlan(own, hardware, requests));
  return {context, requests, std::move(program), whole, std::move(hardware), std::move(plan)};
}

// A single rank needs no local variables.
Ranks RanksOf(const ProblemData& data, const Context& context) {
  const Ranks ranks(context);
  return ranks.size() > 1 || data.FindWhole(data.local) != nullptr ? ranks : Ranks();
}

// Keeps the summary's memory.
void Clear(Summary& summary) {
  Summary fresh;
  fresh.message.swap(summary.message);
  fresh.iterations.swap(summary.iterations);
  fresh.plan.reason.swap(summary.plan.reason);
  summary = std::move(fresh);
  summary.message.clear();
  summary.iterations.clear();
  summary.plan.reason.clear();
}

}  // namespace

SparseSolve::SparseSolve(Problem& problem, const Options& options, Context& context,
                         IterationControl& control)
    : data_(problem.data()),
      options_(options),
      context_(context),
      control_(control),
      ranks_(RanksOf(data_, context)),
      traffic_before_(TrafficSoFar(ranks_)) {
  ThrowIfError(data_.error);
  ThrowIfError(CheckOptions(options));
  ThrowIfError(CheckCheckpointing(options.checkpoint));
  if ((ranks_.distributed() || !options.checkpoint.path.empty()) && data_.HasLentArrays()) {
    throw Failure(Unavailable("ranks and checkpoints need the problem's arrays in host memory"));
  }
  control.AgreeAmong(ranks_);
  lock_.emplace(data_);
  data_.smoother.reset();  // The values are about to change.
}

SparseSolve::~SparseSolve() = default;

SparseModel& SparseSolve::Preprocess(const Requests& requests) {
  // It is the problem's again only after a solve that leaves it fit for the next.
  preprocessed_.reset(static_cast<Preprocessed*>(data_.cache.release()));
  const bool reuse = ranks_.All(preprocessed_ && preprocessed_->planned.context == context_ &&
                                preprocessed_->planned.requests.Tied() == requests.Tied());
  if (reuse) {
    RequireSameProblem(preprocessed_->planned.program, options_);
  } else {
    preprocessed_ = nullptr;
    Program program = *CompileProgram(data_, ranks_, requests.evaluate == Evaluation::kDevice);
    RequireSameProblem(program, options_);
    // A checkpoint goes on with the same bits in a process that has no such memory.
    if (data_.ordering == nullptr || !options_.checkpoint.path.empty())
      data_.ordering = std::make_shared<OrderingMemory>();
    program.ordering = data_.ordering.get();
    preprocessed_ = std::make_unique<Preprocessed>(
        PlanProgram(std::move(program), requests, data_.HasLentArrays(), context_));
  }
  Count();

  const PlannedProgram& planned = preprocessed_->planned;
  const bool gpu = planned.plan.device == Device::kGpu;
  host_memory_.emplace(context_.host(), planned.plan.host_limit, preprocessed_->host_bytes);
  Backend& backend = gpu ? context_.gpu() : context_.host();
  if (gpu) gpu_memory_.emplace(backend, context_.options().memory_limit, preprocessed_->gpu_bytes);
  if (!reuse) preprocessed_->model.emplace(context_.host(), backend, planned);
  preprocessed_->model->Start(options_, reuse);
  control_.clock().EndSetUp();
  return *preprocessed_->model;
}

void SparseSolve::Count() {
  const PlannedProgram& planned = preprocessed_->planned;
  Summary& summary = control_.summary();
  summary.residuals = planned.shape.residuals;
  summary.residual_rows = planned.shape.rows;
  summary.variables = summary.parameters = 0;
  for (const VariableGroup& group : planned.program.groups) {
    const int64_t free =
        group.free ? group.count - std::count(group.constant.begin(), group.constant.end(), 1) : 0;
    summary.variables += free;
    summary.parameters += free * group.tangent;
  }
  CountAllVariables(planned.program, summary);
}

void SparseSolve::Minimize() {
  SparseModel& model = *preprocessed_->model;
  MinimizerState state;
  // A checkpoint belongs to the first of several solves, whose problem is the caller's.
  std::optional<SparseCheckpoint> checkpoint;
  if (!options_.checkpoint.path.empty() && !control_.continued()) {
    checkpoint.emplace(options_.checkpoint, model, control_, data_.migrate_checkpoint, state);
  }
  ThrowIfError(internal::Minimize(model, options_, control_, state));
  if (checkpoint) checkpoint->Finish();
  ranks_.Any(false);  // No rank writes its variables unless all have come this far.
}

void SparseSolve::Finish() {
  SparseModel& model = *preprocessed_->model;
  Summary& summary = control_.summary();
  // It allocates, and nothing may fail once the values are written.
  Describe(preprocessed_->planned.plan, model.changes(), summary);
  model.Publish();
  summary.peak_host_bytes = std::max(summary.peak_host_bytes, host_memory_->peak_bytes());
  preprocessed_->host_bytes = host_memory_->used_bytes();
  if (gpu_memory_) {
    summary.peak_device_bytes = std::max(summary.peak_device_bytes, gpu_memory_->peak_bytes());
    preprocessed_->gpu_bytes = gpu_memory_->used_bytes();
  }
  SummarizeRanks(ranks_, traffic_before_, summary);
  if (IsWorthKeeping()) data_.cache = std::move(preprocessed_);
  preprocessed_ = nullptr;
  control_.clock().WriteTimes(summary);
}

// Idle problems leave most of a GPU to others. A caller's stream may end before the problem does.
bool SparseSolve::IsWorthKeeping() const {
  constexpr int64_t kGpuShare = 16;
  if (preprocessed_->model->Adapted() || data_.HasLentArrays()) return false;
  if (control_.summary().peak_device_bytes == 0) return true;
  const GpuBackend& gpu = context_.gpu();
  return context_.options().cuda_stream == nullptr &&
         gpu.used_bytes() <= gpu.info().total_bytes / kGpuShare;
}

void Solve(Problem& problem, const Options& options, Context& context, IterationControl& control) {
  if (HasConstraints(problem.data()))
    return SolveWithConstraints(problem, options, context, control);
  ThrowIfError(Ranks(context).Together([&] {
    SparseSolve solve(problem, options, context, control);
    solve.Preprocess(options);
    solve.Minimize();
    solve.Finish();
    return Status();
  }));
}

Summary Solve(Problem& problem, const Options& options, Context& context, SolveClock& clock) {
  Summary summary;
  IterationControl control(options, clock, summary);
  Solve(problem, options, context, control);
  return summary;
}

}  // namespace internal

Status Solve(Problem& problem, const Options& options, Context& context, Summary& summary) {
  if (problem.data().solving) return problem.data().Restructure("Solve");
  return internal::Guard([&] {
    internal::SolveClock clock(context);
    internal::Clear(summary);
    internal::IterationControl control(options, clock, summary);
    internal::Solve(problem, options, context, control);
    return Status();
  });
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
