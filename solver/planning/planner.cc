#include "solver/planning/planner.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/opencl_module.h"
#include "linear_solvers/qr/dense_qr.h"
#include "piazzi/math/internal/small_cholesky.h"
#include "solver/planning/sparse_work.h"

namespace piazzi::internal {
namespace {

// A dozen cameras or fewer make short tracks, and exact steps then save more than they cost.
constexpr int64_t kFewReducedColumns = 96;
// Fits that share nothing are eliminated from this many entries of the Jacobian on.
constexpr int64_t kMinEliminatedEntries = 1 << 15;
// From this many residuals on, a GPU sums the block of a lone variable sooner than it assembles it.
constexpr int64_t kMinSummedResiduals = 20000;
// A smaller Jacobian stays in cache, where FP32 gains little.
constexpr int64_t kMinMixedEntries = 1 << 17;
constexpr int64_t kMaxDenseColumns = 64;
constexpr int64_t kMaxQrColumns = 32, kMaxQrRows = 128;
// Over a whole solve, CG rarely takes fewer steps than this for each iteration. On a GPU, making
// its preconditioner and the iterations that inexact steps add count as much again.
constexpr double kFewCgSteps = 10, kFewGpuCgSteps = 19;
// A variable that all cameras share can trade against all of them at once, which CG is slow to
// find.
constexpr double kStepsForShared = 2;
// Where FP64 is slower than this, a GPU's dual numbers lose to streaming from the CPU's.
constexpr int kMaxFp64Slowdown = 64;
constexpr int kMaxPages = 256;

bool EliminationPays(const ProblemShape& shape) {
  // A few independent fits may as well be factored, which copes with any conditioning.
  if (shape.reduced_columns() == 0 && shape.jacobian_entries < kMinEliminatedEntries) return false;
  return shape.tracks > 0 && shape.columns >= 2 * shape.reduced_columns() &&
         shape.columns > kMaxQrColumns;
}

Work DenseWork(const ProblemShape& shape, int64_t order) {
  return AssemblyWork(shape, LikelyPairs(shape)) + DenseFactorWork(order);
}

LinearSolver ChooseLinearSolver(const ProblemShape& shape, const Requests& requests,
                                const std::optional<GpuInfo>& gpu, std::string& reason) {
  if (requests.linear_solver != LinearSolver::kAuto) {
    reason += requests.why_solver;
    return requests.linear_solver;
  }
  if (EliminationPays(shape)) {
    absl::StrAppendFormat(&reason, "eliminating %d blocks of size %d leaves %d columns",
                          shape.tracks, shape.eliminated_width, shape.reduced_columns());
    const double direct = DenseWork(shape, shape.reduced_columns()).Seconds(gpu);
    const bool small = !gpu && shape.jacobian_entries < kMinMixedEntries;
    if (shape.reduced_columns() <= kFewReducedColumns && !gpu) return LinearSolver::kDenseSchur;
    const double steps =
        (gpu ? kFewGpuCgSteps : kFewCgSteps) * (shape.shared_entries > 0 ? kStepsForShared : 1);
    if (direct < steps * ProductWork(shape).Seconds(gpu)) return LinearSolver::kDenseSchur;
    return small || requests.strategy == Strategy::kDogleg ? LinearSolver::kSparseSchur
                                                           : LinearSolver::kIterativeSchur;
  }
  absl::StrAppendFormat(&reason, "%d rows and %d columns, with little to eliminate", shape.rows,
                        shape.columns);
  if (shape.columns <= kMaxQrColumns && shape.rows <= kMaxQrRows && !gpu &&
      requests.precision != Precision::kMixed) {
    return LinearSolver::kDenseQr;
  }
  // CG's preconditioner is then exact.
  if (gpu && shape.blocks == 1 && shape.residuals >= kMinSummedResiduals) {
    return LinearSolver::kIterativeSchur;
  }
  return shape.columns <= kMaxDenseColumns ? LinearSolver::kDenseCholesky
                                           : LinearSolver::kSparseCholesky;
}

Precision ChoosePrecision(const ProblemShape& shape, const Requests& requests, LinearSolver solver,
                          std::string& reason) {
  if (requests.precision != Precision::kAuto) return requests.precision;
  // Fits of one variable are often ill-conditioned.
  const bool streams_jacobian =
      (IsSchur(solver) || solver == LinearSolver::kCgnr) && shape.blocks > 1;
  if (!streams_jacobian || shape.jacobian_entries < kMinMixedEntries) return Precision::kDouble;
  if (!shape.far_from_origin) return Precision::kMixed;
  reason += "; FP64, since the variables are far from the origin";
  return Precision::kDouble;
}

SolvePlan PlanFor(const ProblemShape& shape, const Requests& requests,
                  const std::optional<GpuInfo>& gpu, Evaluation evaluate) {
  SolvePlan plan;
  plan.reason.reserve(kLongestReason);
  plan.device = gpu ? Device::kGpu : Device::kCpu;
  plan.evaluate = evaluate;
  plan.adaptive = requests.linear_solver == LinearSolver::kAuto;
  plan.linear_solver = ChooseLinearSolver(shape, requests, gpu, plan.reason);
  plan.precision = ChoosePrecision(shape, requests, plan.linear_solver, plan.reason);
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

bool InsistsOnGpu(const Requests& requests) {
  return requests.device == Device::kGpu || requests.evaluate == Evaluation::kDevice;
}

// Of the whole solve, as far as sizes tell.
Work ExpectedWork(ProblemShape shape, const Requests& requests) {
  constexpr double kCgSteps = 2 * kFewCgSteps, kRobustIterations = 3 * kUsualIterations;
  if (requests.evaluate == Evaluation::kHost) shape.gpu_residuals = 0;
  std::string reason;
  reason.reserve(kLongestReason);
  Work linear;
  switch (ChooseLinearSolver(shape, requests, std::nullopt, reason)) {
    case LinearSolver::kCgnr:
    case LinearSolver::kIterativeSchur:
      linear = ProductWork(shape) * kCgSteps;
      break;
    case LinearSolver::kDenseSchur:
      linear = DenseWork(shape, shape.reduced_columns());
      break;
    case LinearSolver::kDenseCholesky:
      linear = AssemblyWork(shape, 0) + DenseFactorWork(shape.columns);
      break;
    case LinearSolver::kSparseSchur:
      linear = AssemblyWork(shape, LikelyPairs(shape)) +
               LikelyFactorWork(shape.reduced_blocks(), shape.reduced_columns());
      break;
    default:
      linear = AssemblyWork(shape, 0) + LikelyFactorWork(shape.blocks, shape.columns);
  }
  return (EvaluationWork(shape) + linear) * (shape.robust ? kRobustIterations : kUsualIterations);
}

Status CheckRequests(const ProblemShape& shape, const Hardware& hardware,
                     const Requests& requests) {
  if (requests.device == Device::kOpenCl) return NotForOpenCl("a least-squares solve");
  if (requests.device == Device::kCpu && requests.evaluate == Evaluation::kDevice) {
    return InvalidInput("device evaluation needs the GPU, but the CPU was requested");
  }
  if (requests.linear_solver == LinearSolver::kDenseQr &&
      (InsistsOnGpu(requests) || requests.precision == Precision::kMixed)) {
    return Unavailable("dense QR runs only on the CPU, in double precision");
  }
  if (InsistsOnGpu(requests) && !hardware.gpu) {
    return Unavailable("the GPU was requested, but " + hardware.why_no_gpu);
  }
  if (requests.evaluate == Evaluation::kDevice && shape.gpu_residuals == 0) {
    return Unavailable(
        "device evaluation was requested, but no .cu file has opted a functor of this problem in "
        "with PIAZZI_COMPILE_RESIDUAL");
  }
  return {};
}

Result<SolvePlan> PlanForGpu(const ProblemShape& shape, const Hardware& hardware,
                             const Requests& requests) {
  const bool on_device = requests.evaluate == Evaluation::kDevice ||
                         (requests.evaluate == Evaluation::kAuto && shape.gpu_residuals > 0 &&
                          hardware.gpu->fp64_slowdown <= kMaxFp64Slowdown);
  SolvePlan plan;
  for (const Evaluation evaluate : {Evaluation::kDevice, Evaluation::kHost}) {
    if (evaluate == Evaluation::kDevice ? !on_device : requests.evaluate == Evaluation::kDevice) {
      continue;
    }
    plan = PlanFor(shape, requests, hardware.gpu, evaluate);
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
  if (shape.joined_cells > 0) bytes += 32 * shape.columns;  // The same vectors, block by block.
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

bool WantsGpu(const ProblemShape& shape, const Hardware& hardware, const Requests& requests) {
  if (requests.device == Device::kCpu) return false;
  if (InsistsOnGpu(requests)) return true;
  // Not even a free GPU is worth the thought for these.
  if (requests.linear_solver == LinearSolver::kDenseQr ||
      shape.jacobian_entries < kMinEliminatedEntries) {
    return false;
  }
  const Work work = ExpectedWork(shape, requests);
  return ChooseDevice(work, work, hardware) == Device::kGpu;
}

Result<SolvePlan> MakePlan(const ProblemShape& shape, const Hardware& hardware,
                           const Requests& requests) {
  PIAZZI_RETURN_IF_ERROR(CheckRequests(shape, hardware, requests));
  std::string why_cpu;
  const bool wants_gpu = WantsGpu(shape, hardware, requests);
  if (wants_gpu) {
    why_cpu = hardware.why_no_gpu;
    if (hardware.gpu) {
      Result<SolvePlan> plan = PlanForGpu(shape, hardware, requests);
      if (plan.ok() || InsistsOnGpu(requests)) return plan;
      why_cpu = plan.status().message();
    }
  }
  SolvePlan plan = PlanFor(shape, requests, std::nullopt, Evaluation::kHost);
  // The limit is on the device that solves, and the CPU is the GPU's last resort.
  if (!wants_gpu || !hardware.gpu) plan.host_limit = hardware.host_bytes;
  if (!Fit(shape, plan.host_limit, plan)) return TooLarge("host", plan.bytes, plan.host_limit);
  if (!why_cpu.empty()) plan.reason += "; on the CPU, since " + why_cpu;
  return plan;
}

}  // namespace piazzi::internal
