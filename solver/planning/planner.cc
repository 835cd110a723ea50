#include "solver/planning/planner.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "linear_solvers/qr/dense_qr.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

// A dozen cameras or fewer make short tracks, and exact steps then save more than they cost.
constexpr int64_t kFewReducedColumns = 96;
// Below this many residuals a GPU's launches and transfers cost more than it saves.
constexpr int64_t kMinGpuResiduals = 20000;
// An open GPU that evaluates every residual is ahead from this many entries of the Jacobian: sooner
// where it eliminates too, and later where the CPU is left to factor.
constexpr int64_t kMinEliminatedGpuEntries = 1 << 15, kMinGpuEntries = 1 << 18;
// A smaller Jacobian stays in cache, where FP32 gains little.
constexpr int64_t kMinMixedEntries = 1 << 17;
constexpr int64_t kMaxDenseColumns = 64;
constexpr int64_t kMaxQrColumns = 32, kMaxQrRows = 128;
// Over a whole solve, CG rarely takes fewer steps than this for each iteration. On a GPU, making
// its preconditioner and the iterations that inexact steps add count as much again.
constexpr double kFewCgSteps = 10, kFewGpuCgSteps = 19;
// Where FP64 is slower than this, a GPU's dual numbers lose to streaming from the CPU's.
constexpr int kMaxFp64Slowdown = 64;
constexpr int kMaxPages = 256;
constexpr int kLongestReason = 512;

bool EliminationPays(const ProblemShape& shape) {
  // A few independent fits may as well be factored, which copes with any conditioning.
  if (shape.reduced_columns() == 0 && shape.jacobian_entries < kMinEliminatedGpuEntries)
    return false;
  return shape.tracks > 0 && shape.columns >= 2 * shape.reduced_columns() &&
         shape.columns > kMaxQrColumns;
}

LinearSolver ChooseLinearSolver(const ProblemShape& shape, const Options& options, bool gpu,
                                std::string& reason) {
  if (options.linear_solver != LinearSolver::kAuto) {
    reason += "the linear solver was requested";
    return options.linear_solver;
  }
  if (EliminationPays(shape)) {
    absl::StrAppendFormat(&reason, "eliminating %d blocks of size %d leaves %d columns",
                          shape.tracks, shape.eliminated_width, shape.reduced_columns());
    // Tracks vary in length, which about doubles the pairs that their mean length gives.
    const auto residuals = static_cast<double>(shape.track_residuals);
    const double pairs = residuals * (0.5 + residuals / static_cast<double>(shape.tracks));
    const SchurCosts costs(shape, gpu);
    const double direct = costs.Assembly(pairs) + costs.DenseFactor(shape.reduced_columns());
    const bool small = !gpu && shape.jacobian_entries < kMinMixedEntries;
    if (shape.reduced_columns() <= kFewReducedColumns && !gpu) return LinearSolver::kDenseSchur;
    if (direct < (gpu ? kFewGpuCgSteps : kFewCgSteps) * costs.Product())
      return LinearSolver::kDenseSchur;
    return small || options.strategy == Strategy::kDogleg ? LinearSolver::kSparseSchur
                                                          : LinearSolver::kIterativeSchur;
  }
  absl::StrAppendFormat(&reason, "%d rows and %d columns, with little to eliminate", shape.rows,
                        shape.columns);
  if (shape.columns <= kMaxQrColumns && shape.rows <= kMaxQrRows && !gpu &&
      options.precision != Precision::kMixed) {
    return LinearSolver::kDenseQr;
  }
  // CG's preconditioner is then exact, and a GPU sums it sooner than it assembles a matrix.
  if (gpu && shape.blocks == 1 && shape.residuals >= kMinGpuResiduals) {
    return LinearSolver::kIterativeSchur;
  }
  return shape.columns <= kMaxDenseColumns ? LinearSolver::kDenseCholesky
                                           : LinearSolver::kSparseCholesky;
}

Precision ChoosePrecision(const ProblemShape& shape, const Options& options, LinearSolver solver,
                          std::string& reason) {
  if (options.precision != Precision::kAuto) return options.precision;
  // Fits of one variable are often ill-conditioned.
  const bool streams_jacobian =
      (IsSchur(solver) || solver == LinearSolver::kCgnr) && shape.blocks > 1;
  if (!streams_jacobian || shape.jacobian_entries < kMinMixedEntries) return Precision::kDouble;
  if (!shape.far_from_origin) return Precision::kMixed;
  reason += "; FP64, since the variables are far from the origin";
  return Precision::kDouble;
}

SolvePlan PlanFor(const ProblemShape& shape, const Options& options, Device device,
                  Evaluation evaluate) {
  SolvePlan plan;
  // abseil appends in a destructor, where a failed allocation would end the process.
  plan.reason.reserve(kLongestReason);
  plan.device = device;
  plan.evaluate = evaluate;
  plan.adaptive = options.linear_solver == LinearSolver::kAuto;
  plan.linear_solver = ChooseLinearSolver(shape, options, device == Device::kGpu, plan.reason);
  plan.precision = ChoosePrecision(shape, options, plan.linear_solver, plan.reason);
  plan.layout.single_precision = plan.precision == Precision::kMixed;
  plan.layout.form = plan.linear_solver == LinearSolver::kCgnr         ? JacobianForm::kCrs
                     : IsSchur(plan.linear_solver) && shape.tracks > 0 ? JacobianForm::kEliminated
                                                                       : JacobianForm::kBlocks;
  return plan;
}

// Makes the plan leaner until it fits. If it never does, it is left at its leanest.
bool Fit(const ProblemShape& shape, int64_t budget, SolvePlan& plan) {
  const auto fits = [&] { return (plan.bytes = BytesNeeded(shape, plan)) <= budget; };
  if (fits()) return true;
  if (plan.adaptive && plan.linear_solver != LinearSolver::kIterativeSchur) {
    plan.linear_solver = LinearSolver::kIterativeSchur;
    plan.reason += "; a factorisation would not fit in memory";
    if (fits()) return true;
  }
  if (plan.layout.form != JacobianForm::kEliminated) return false;
  while (plan.layout.pages < kMaxPages) {
    ++plan.layout.pages;
    if (!fits()) continue;
    const bool streamed = plan.device == Device::kGpu && plan.evaluate == Evaluation::kHost;
    absl::StrAppendFormat(&plan.reason, "; to fit in memory the Jacobian is %s in %d pages",
                          streamed ? "streamed" : "recomputed", plan.layout.pages);
    return true;
  }
  return false;
}

Status TooLarge(const char* memory, int64_t needed, int64_t budget) {
  return {StatusCode::kOutOfMemory,
          absl::StrFormat("the leanest plan needs %d bytes of %s memory, and %d are available",
                          needed, memory, budget)};
}

bool InsistsOnGpu(const Options& options) {
  return options.device == Device::kGpu || options.evaluate == Evaluation::kDevice;
}

// Which functors have GPU code is known only once the GPU is open.
bool OpenGpuIsAhead(const ProblemShape& shape, const Hardware& hardware, const Options& options) {
  const int64_t least = EliminationPays(shape) ? kMinEliminatedGpuEntries : kMinGpuEntries;
  return options.linear_solver == LinearSolver::kAuto && options.evaluate == Evaluation::kAuto &&
         shape.jacobian_entries >= least &&
         (!hardware.gpu || (shape.gpu_residuals == shape.residuals &&
                            hardware.gpu->fp64_slowdown <= kMaxFp64Slowdown));
}

Status CheckRequests(const ProblemShape& shape, const Hardware& hardware, const Options& options) {
  if (options.device == Device::kCpu && options.evaluate == Evaluation::kDevice) {
    return InvalidInput("device evaluation needs the GPU, but the CPU was requested");
  }
  if (options.linear_solver == LinearSolver::kDenseQr &&
      (InsistsOnGpu(options) || options.precision == Precision::kMixed)) {
    return Unavailable("dense QR runs only on the CPU, in double precision");
  }
  if (InsistsOnGpu(options) && !hardware.gpu) {
    return Unavailable("the GPU was requested, but " + hardware.why_no_gpu);
  }
  if (options.evaluate == Evaluation::kDevice && shape.gpu_residuals == 0) {
    return Unavailable(
        "device evaluation was requested, but no .cu file has opted a functor of this problem in "
        "with PIAZZI_COMPILE_RESIDUAL");
  }
  return {};
}

Result<SolvePlan> PlanForGpu(const ProblemShape& shape, const Hardware& hardware,
                             const Options& options) {
  const bool on_device = options.evaluate == Evaluation::kDevice ||
                         (options.evaluate == Evaluation::kAuto && shape.gpu_residuals > 0 &&
                          hardware.gpu->fp64_slowdown <= kMaxFp64Slowdown);
  SolvePlan plan;
  for (const Evaluation evaluate : {Evaluation::kDevice, Evaluation::kHost}) {
    if (evaluate == Evaluation::kDevice ? !on_device : options.evaluate == Evaluation::kDevice) {
      continue;
    }
    plan = PlanFor(shape, options, Device::kGpu, evaluate);
    if (!Fit(shape, hardware.gpu_bytes, plan)) continue;
    if (evaluate == Evaluation::kDevice && shape.gpu_residuals < shape.residuals) {
      absl::StrAppendFormat(&plan.reason, "; the host evaluates %d residuals that have no GPU code",
                            shape.residuals - shape.gpu_residuals);
    }
    return plan;
  }
  return TooLarge("GPU", plan.bytes, hardware.gpu_bytes);
}

int64_t LinearSolverBytes(const ProblemShape& shape, const SolvePlan& plan) {
  const bool eliminated = plan.layout.form == JacobianForm::kEliminated;
  const int64_t order = eliminated ? shape.reduced_columns() : shape.columns;
  const int64_t width = shape.eliminated_width;
  const int64_t diagonal = shape.diagonal_entries - (eliminated ? shape.tracks * width * width : 0);
  const int64_t factors = eliminated ? shape.tracks * TriangleSize(shape.eliminated_width) : 0;
  // Partial sums: a GPU's table, or the private sums of CPU threads, which are never more than a
  // sixteenth of the Jacobian.
  const int64_t partial_sums = 2 * (order + diagonal) + shape.jacobian_entries / 48;
  const int64_t common = 8 * (factors + 6 * order + diagonal + partial_sums);
  switch (plan.linear_solver) {
    case LinearSolver::kDenseQr:
      return DenseQr::BytesNeeded(shape.rows, order);
    case LinearSolver::kDenseSchur:
    case LinearSolver::kDenseCholesky:
      return common + 16 * order * (order + 64);
    case LinearSolver::kCgnr:
      return common + 12 * shape.rows + 24 * order +
             (plan.device == Device::kGpu ? 4 * (shape.jacobian_entries + 2 * shape.rows) : 0);
    default:
      return common;
  }
}

}  // namespace

bool IsSchur(LinearSolver solver) {
  return solver == LinearSolver::kIterativeSchur || solver == LinearSolver::kDenseSchur ||
         solver == LinearSolver::kSparseSchur;
}

int64_t BytesNeeded(const ProblemShape& shape, const SolvePlan& plan) {
  constexpr int64_t kSmallArrays = 64 << 10;
  const bool gpu = plan.device == Device::kGpu;
  const bool eliminated = plan.layout.form == JacobianForm::kEliminated;
  // Two points; the gradient, the scaling, its floor and the step; bounds and a second step.
  int64_t bytes = kSmallArrays + 16 * shape.values + 28 * shape.columns + 8 * shape.plus_entries +
                  (shape.has_bounds ? 16 * shape.values + 8 * shape.columns : 0);
  // Sorted indices, their order, and the tracks' starts.
  bytes += 4 * (shape.indices + shape.track_residuals + (shape.track_batches + 1) * shape.tracks);

  const int64_t value_bytes = plan.layout.single_precision ? 4 : 8;
  int64_t paged = value_bytes * shape.jacobian_entries;
  if (gpu) {
    const int64_t indexed = shape.cells - (eliminated ? shape.track_residuals : 0);
    bytes += 4 * (indexed + indexed / 16 +
                  shape.max_slots * plan.layout.pages *
                      (eliminated ? shape.reduced_blocks() : shape.blocks));
    if (plan.evaluate == Evaluation::kDevice) bytes += shape.data_bytes;
    // What the pass over tracks hands to the pass over columns.
    paged += value_bytes * (shape.rows + (eliminated ? shape.track_triangles : 0));
  }
  // Pages are cut by weight, not by bytes, so they are not quite equal.
  bytes += plan.layout.pages == 1 ? paged : paged / plan.layout.pages * 9 / 8;
  return bytes + LinearSolverBytes(shape, plan);
}

bool WantsGpu(const ProblemShape& shape, const Hardware& hardware, const Options& options) {
  if (options.device == Device::kCpu) return false;
  if (InsistsOnGpu(options)) return true;
  if (hardware.free_to_open && OpenGpuIsAhead(shape, hardware, options)) return true;
  const LinearSolver solver = options.linear_solver;
  // Sparse factorisations run on the CPU, and would leave a GPU little to do.
  const bool suits = solver == LinearSolver::kAuto ? EliminationPays(shape)
                                                   : solver == LinearSolver::kCgnr ||
                                                         solver == LinearSolver::kIterativeSchur ||
                                                         solver == LinearSolver::kDenseSchur;
  return suits && shape.residuals >= kMinGpuResiduals;
}

Result<SolvePlan> MakePlan(const ProblemShape& shape, const Hardware& hardware,
                           const Options& options) {
  PIAZZI_RETURN_IF_ERROR(CheckRequests(shape, hardware, options));
  std::string why_cpu;
  if (WantsGpu(shape, hardware, options)) {
    why_cpu = hardware.why_no_gpu;
    if (hardware.gpu) {
      Result<SolvePlan> plan = PlanForGpu(shape, hardware, options);
      if (plan.ok() || InsistsOnGpu(options)) return plan;
      why_cpu = plan.status().message();
    }
  }
  SolvePlan plan = PlanFor(shape, options, Device::kCpu, Evaluation::kHost);
  // The limit is on the device that solves, and the CPU is the GPU's last resort.
  const int64_t budget = hardware.gpu ? Backend::kUnlimited : hardware.host_bytes;
  if (!Fit(shape, budget, plan)) return TooLarge("host", plan.bytes, budget);
  if (!why_cpu.empty()) plan.reason += "; on the CPU, since " + why_cpu;
  return plan;
}

// The constants were measured on Zen 4 and on an H100.

bool FillWantsGpu(double sparse_flops, int64_t order, int fp64_slowdown) {
  constexpr double kMinFlops = 3e10;
  constexpr double kHostRate = 4e11,
                   kGpuRate = 3e13;  // Sixteen cores; FP64 at half the rate of FP32.
  const auto n = static_cast<double>(order);
  return sparse_flops > kMinFlops &&
         n * n * n / 3 / kGpuRate * std::max(1, fp64_slowdown / 2) < sparse_flops / kHostRate;
}

double SchurCosts::Product() const {
  const auto entries = static_cast<double>(shape.jacobian_entries);
  return gpu ? 30e-6 + 3e-12 * entries : 7e-10 * entries;
}

double SchurCosts::Assembly(double pairs) const {
  const double width =
      static_cast<double>(shape.jacobian_entries) / static_cast<double>(shape.rows) -
      shape.eliminated_width;
  const double updates = (pairs + static_cast<double>(shape.residuals)) * width * width;
  // Where a residual keeps several variables, a pair has several blocks to find.
  const double reduced = static_cast<double>(shape.cells - shape.track_residuals) /
                         static_cast<double>(shape.residuals);
  const double more_blocks = pairs * std::max(0.0, reduced * reduced - 1);
  return gpu ? 5e-5 + 8e-12 * updates + 5e-10 * more_blocks
             : 3e-10 * updates + 1.5e-8 * more_blocks;
}

double SchurCosts::Pattern(double pairs) const {
  return 4e-8 * static_cast<double>(shape.residuals) + 6e-9 * pairs;
}

double SchurCosts::DenseFactor(int64_t order) const {
  const auto n = static_cast<double>(order);
  return gpu ? 1e-4 + 5e-7 * n + n * n * n / 3 / 4.5e13 : 1e-9 * n * n + n * n * n / 3 / 9e10;
}

double SchurCosts::SparseFactor(double flops, int64_t factor_entries) const {
  // A machine with a GPU is taken to have cores in proportion.
  return (flops / 6e10 + 2e-9 * static_cast<double>(factor_entries)) / (gpu ? 4 : 1);
}

}  // namespace piazzi::internal
