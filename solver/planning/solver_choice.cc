#include "solver/planning/solver_choice.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "evaluation/system_pattern.h"

namespace piazzi::internal {
namespace {

// An FP32 factor pays for its refinement once factoring takes this long.
constexpr double kMinMixedSeconds = 2e-3;
// Beyond this a factorisation loses to CG on almost any problem.
constexpr double kMaxFactorSeconds = 60;

struct Candidate {
  DirectMethod method;
  double seconds = 0;  // Of one factorisation.
  int64_t bytes = 0;   // On the back end.
};

class Chooser {
 public:
  Chooser(Evaluator& evaluator, const ProblemShape& shape, const Options& options, SolvePlan& plan)
      : evaluator_(evaluator),
        plan_(plan),
        costs_(shape, plan.device == Device::kGpu),
        eliminate_(plan.layout.form == JacobianForm::kEliminated),
        order_(evaluator.jacobian().page(0).reduced_columns),
        requested_(options.precision),
        ordering_(options.ordering == Ordering::kAmd     ? FillOrdering::kAmd
                  : options.ordering == Ordering::kMetis ? FillOrdering::kMetis
                                                         : FillOrdering::kAuto) {}

  const SchurCosts& costs() const { return costs_; }
  double DenseSeconds() const { return costs_.DenseFactor(order_); }

  int64_t DenseBytes() const { return 14 * order_ * order_; }

  Candidate Dense() const {
    return {{FullPattern(evaluator_.program(), eliminate_), {}}, DenseSeconds(), DenseBytes()};
  }

  // Sparse, unless the choice is free and the fill makes dense faster.
  Candidate FromPattern() const {
    Candidate best;
    BlockPattern& pattern = best.method.pattern;
    pattern = SparsePattern(evaluator_.host().threads(), evaluator_.program(), eliminate_);
    const SparseAnalysis& analysis = best.method.analysis.emplace(
        AnalyzePattern(pattern.view(), ordering_, FactorForm::kSimplicial));
    best.seconds = costs_.SparseFactor(analysis.flops, analysis.factor_entries);
    const int64_t on_host = 8 * (pattern.value_count() + 3 * analysis.factor_entries / 2);
    best.bytes = costs_.gpu ? 8 * DirectSolver::SliceSize(pattern) : on_host;
    if (MoveToGpu(best)) return best;
    const bool dense = plan_.adaptive && DenseSeconds() < best.seconds &&
                       DenseBytes() <= std::max(LeanBytes(), 2 * on_host);
    return dense ? Dense() : best;
  }

  // What a change of solver may add to the memory of a solve, for a modest gain in speed.
  int64_t LeanBytes() const { return std::max<int64_t>(32 << 20, plan_.bytes / 2); }

  bool Fits(const Candidate& candidate) const {
    const int64_t room = evaluator_.backend().available_bytes() - evaluator_.scratch().bytes();
    return evaluator_.program().ranks.All(candidate.bytes <= room);
  }

  std::unique_ptr<LinearSystemSolver> Take(Candidate candidate) const {
    const bool moved = candidate.method.dense_on != nullptr;
    plan_.factor_moved = moved;
    if (moved) plan_.reason += "; the fill is heavy, so the GPU factors a dense matrix";
    const bool mixed =
        !moved && plan_.precision == Precision::kMixed &&
        (requested_ == Precision::kMixed || (candidate.seconds > kMinMixedSeconds && !costs_.gpu));
    candidate.method.precision = mixed ? FactorPrecision::kFloat : FactorPrecision::kDouble;
    if (!moved && FactorDominates(candidate)) {
      candidate.method.precision = FactorPrecision::kWaryFloat;
      plan_.precision = Precision::kMixed;
      plan_.reason += "; only the factor is FP32, while its pivots allow";
    }
    if (plan_.adaptive) {
      const bool sparse = candidate.method.analysis && !moved;
      plan_.linear_solver =
          eliminate_ ? (sparse ? LinearSolver::kSparseSchur : LinearSolver::kDenseSchur)
                     : (sparse ? LinearSolver::kSparseCholesky : LinearSolver::kDenseCholesky);
    }
    return MakeDirectSchur(evaluator_, std::move(candidate.method));
  }

 private:
  // Then FP32 saves a third of a solve. The Jacobian stays FP64: it is small beside the factor, and
  // rounding it costs an ill-conditioned graph whole iterations.
  bool FactorDominates(const Candidate& candidate) const {
    // Below this, refinement's passes over the factor take back what FP32 saves.
    constexpr double kMinFlopsPerEntry = 150;
    const std::optional<SparseAnalysis>& analysis = candidate.method.analysis;
    return requested_ == Precision::kAuto && !eliminate_ && !costs_.gpu && analysis &&
           analysis->form == FactorForm::kSupernodal && candidate.seconds > kMinMixedSeconds &&
           analysis->flops > kMinFlopsPerEntry * static_cast<double>(analysis->factor_entries);
  }

  bool MoveToGpu(Candidate& sparse) const {
    const double flops = sparse.method.analysis->flops;
    if (plan_.gpu_context == nullptr || !FillWantsGpu(flops, order_)) return false;
    const Result<GpuInfo> info = plan_.gpu_context->OpenGpu();
    if (!info.ok() || !FillWantsGpu(flops, order_, info->fp64_slowdown)) return false;
    Backend& gpu = plan_.gpu_context->gpu();
    if (RemoteCholeskyBytes(sparse.method.pattern) > gpu.available_bytes()) return false;
    gpu.ResetPeak();
    sparse.method.dense_on = &gpu;
    sparse.seconds = SchurCosts(costs_.shape, true).DenseFactor(order_);
    sparse.bytes = 8 * sparse.method.pattern.value_count();
    return true;
  }

  Evaluator& evaluator_;
  SolvePlan& plan_;
  SchurCosts costs_;
  bool eliminate_;
  int64_t order_;
  Precision requested_;
  FillOrdering ordering_;
};

// CG on the implicit Schur complement, until a solve takes longer than a factorisation would. The
// steps are counted and not timed, so the switch repeats. Finding what a factorisation costs is
// itself work, which is done only as CG's steps come to justify it.
class EscalatingSchur final : public LinearSystemSolver {
 public:
  EscalatingSchur(Evaluator& evaluator, const Chooser& chooser, SolvePlan& plan)
      : LinearSystemSolver(evaluator),
        chooser_(chooser),
        plan_(plan),
        solver_(MakeIterativeSchur(evaluator)) {}

  StepOutcome Solve(const StepRequest& request, double* step) override {
    if (!direct_ && latest_steps_ > 0) Consider(1);
    // CG stops short of its limit, unless a factorisation is already known to be no way out.
    StepRequest bounded = request;
    const int patience = request.rule.max_iterations - request.rule.max_iterations / 5;
    if (!exhausted_) bounded.rule.max_iterations = patience;
    const StepOutcome outcome = solver_->Solve(bounded, step);
    latest_steps_ = outcome.iterations;
    total_steps_ += outcome.iterations;
    if (exhausted_ || latest_steps_ < patience) return outcome;

    // A solve that the limit cuts short is paid for again and again, in further iterations.
    constexpr int kRepeats = 32;
    exhausted_ = true;
    Consider(kRepeats);
    return direct_ ? StepOutcome{solver_->Solve(request, step).ok, outcome.iterations} : outcome;
  }

  void Restart() override {
    latest_steps_ = total_steps_ = 0;
    exhausted_ = false;
  }
  bool Adapted() const override { return candidate_.has_value(); }

 private:
  // Changes to a factorisation if that takes less time than `repeats` solves like the latest.
  void Consider(int repeats) {
    const SchurCosts& costs = chooser_.costs();
    const double latest = repeats * latest_steps_ * costs.Product();
    if (latest < costs.Assembly(static_cast<double>(costs.shape.track_residuals))) return;
    if (pairs_ == 0) pairs_ = evaluator_.program().ranks.Sum(evaluator_.jacobian().CountPairs());
    const double room = latest - costs.Assembly(pairs_);
    if (room <= 0) return;
    if (!candidate_ && chooser_.DenseSeconds() < std::min(room, costs.Pattern(pairs_)) &&
        chooser_.DenseBytes() <= chooser_.LeanBytes()) {
      candidate_ = chooser_.Dense();
    } else if (!candidate_ &&
               repeats * (total_steps_ * costs.Product()) > 2 * costs.Pattern(pairs_)) {
      candidate_ = chooser_.FromPattern();
    }
    if (!candidate_ || candidate_->seconds > room || !chooser_.Fits(*candidate_)) return;
    const bool large_gain = latest > 2 * (costs.Assembly(pairs_) + candidate_->seconds);
    if (candidate_->bytes > chooser_.LeanBytes() && !large_gain) return;
    absl::StrAppendFormat(&plan_.reason, "; CG came first, until a solve took %d steps",
                          latest_steps_);
    solver_ = nullptr;
    solver_ = chooser_.Take(*std::move(candidate_));
    direct_ = true;
  }

  Chooser chooser_;
  SolvePlan& plan_;
  std::unique_ptr<LinearSystemSolver> solver_;
  std::optional<Candidate> candidate_;
  double pairs_ = 0;
  int latest_steps_ = 0, total_steps_ = 0;
  bool direct_ = false, exhausted_ = false;
};

}  // namespace

std::unique_ptr<LinearSystemSolver> MakeLinearSystemSolver(Evaluator& evaluator,
                                                           const ProblemShape& shape,
                                                           const Options& options,
                                                           SolvePlan& plan) {
  const Chooser chooser(evaluator, shape, options, plan);
  switch (plan.linear_solver) {
    case LinearSolver::kCgnr:
      return MakeCgnr(evaluator);
    case LinearSolver::kDenseQr:
      return MakeQrSolver(evaluator);
    case LinearSolver::kDenseSchur:
    case LinearSolver::kDenseCholesky:
      return chooser.Take(chooser.Dense());
    case LinearSolver::kSparseSchur:
    case LinearSolver::kSparseCholesky: {
      Candidate candidate = chooser.FromPattern();
      if (!plan.adaptive || (chooser.Fits(candidate) && candidate.seconds < kMaxFactorSeconds)) {
        return chooser.Take(std::move(candidate));
      }
      plan.linear_solver = LinearSolver::kIterativeSchur;
      plan.reason += "; a factorisation would fill in too much";
      return MakeIterativeSchur(evaluator);
    }
    default:
      if (plan.adaptive && plan.layout.form == JacobianForm::kEliminated) {
        return std::make_unique<EscalatingSchur>(evaluator, chooser, plan);
      }
      return MakeIterativeSchur(evaluator);
  }
}

}  // namespace piazzi::internal
