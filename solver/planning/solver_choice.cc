#include "solver/planning/solver_choice.h"

#include <algorithm>

#include "evaluation/system_pattern.h"
#include "solver/planning/ordering_memory.h"
#include "solver/planning/sparse_work.h"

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
  Chooser(Evaluator& evaluator, const PlannedProgram& planned, PlanChanges& changes)
      : evaluator_(evaluator),
        planned_(planned),
        plan_(planned.plan),
        changes_(changes),
        gpu_(plan_.device == Device::kGpu),
        eliminate_(plan_.layout.form == JacobianForm::kEliminated),
        order_(evaluator.first_page().reduced_columns) {}

  const ProblemShape& shape() const { return planned_.shape; }
  double Seconds(const Work& work) const {
    return gpu_ ? work.Seconds(planned_.hardware.gpu) : work.Seconds();
  }
  double DenseSeconds() const { return Seconds(DenseFactorWork(order_)); }
  int64_t DenseBytes() const { return 14 * order_ * order_; }
  void Note(const PlanChange& change) const { changes_.push_back(change); }

  Candidate Dense() const {
    return {{FullPattern(planned_.program, eliminate_), {}}, DenseSeconds(), DenseBytes()};
  }

  // Sparse, unless the choice is free and the fill makes dense faster.
  Candidate FromPattern() const {
    const Ordering asked = planned_.requests.ordering;
    const FillOrdering ordering = asked == Ordering::kAmd     ? FillOrdering::kAmd
                                  : asked == Ordering::kMetis ? FillOrdering::kMetis
                                                              : FillOrdering::kAuto;
    Candidate best;
    BlockPattern& pattern = best.method.pattern;
    pattern = SparsePattern(evaluator_.host().threads(), planned_.program, eliminate_);
    OrderingMemory blank, *memory = planned_.program.ordering;
    const SparseAnalysis& analysis = best.method.analysis.emplace(
        (memory != nullptr ? memory : &blank)
            ->Analyze(planned_.program, pattern.view(), ordering, FactorForm::kSimplicial));
    const Work work = SparseFactorWork(analysis.flops, analysis.factor_entries);
    best.method.factor_backend = &evaluator_.host();
    best.seconds = Seconds(work);
    const int64_t on_host = 8 * (pattern.value_count() + 3 * analysis.factor_entries / 2);
    best.bytes = gpu_ ? 8 * pattern.value_count() : on_host;
    if (MoveToGpu(work, best)) return best;
    const bool dense = plan_.adaptive && DenseSeconds() < best.seconds &&
                       DenseBytes() <= std::max(LeanBytes(), 2 * on_host);
    return dense ? Dense() : best;
  }

  // What a change of solver may add to the memory of a solve, for a modest gain in speed.
  int64_t LeanBytes() const { return std::max<int64_t>(32 << 20, plan_.bytes / 2); }

  bool Fits(const Candidate& candidate) const {
    const int64_t room = evaluator_.backend().available_bytes() - evaluator_.scratch().bytes();
    return evaluator_.ranks().All(candidate.bytes <= room);
  }

  std::unique_ptr<LinearSystemSolver> Take(Candidate candidate) const {
    DirectMethod& method = candidate.method;
    const bool moved = method.factor_backend != nullptr && method.factor_backend->is_gpu();
    const bool remote = moved || (gpu_ && method.analysis);
    if (moved) Note(FactorMovedToGpu{MovedBytes(method.pattern)});
    const bool mixed = !remote && plan_.precision == Precision::kMixed &&
                       (planned_.requests.precision == Precision::kMixed ||
                        (candidate.seconds > kMinMixedSeconds && !gpu_));
    method.precision = mixed ? FactorPrecision::kFloat : FactorPrecision::kDouble;
    if (FactorDominates(candidate)) {
      method.precision = FactorPrecision::kWaryFloat;
      Note(OnlyFactorIsFp32{});
    }
    if (plan_.adaptive) {
      const bool sparse = method.analysis.has_value();
      Note(FactorChosen{
          eliminate_ ? (sparse ? LinearSolver::kSparseSchur : LinearSolver::kDenseSchur)
                     : (sparse ? LinearSolver::kSparseCholesky : LinearSolver::kDenseCholesky)});
    }
    return MakeDirectSchur(evaluator_, std::move(method));
  }

 private:
  // Then FP32 saves a third of a solve. The Jacobian stays FP64: it is small beside the factor, and
  // rounding it costs an ill-conditioned graph whole iterations.
  bool FactorDominates(const Candidate& candidate) const {
    // Below this, refinement's passes over the factor take back what FP32 saves.
    constexpr double kMinFlopsPerEntry = 150;
    const std::optional<SparseAnalysis>& analysis = candidate.method.analysis;
    return planned_.requests.precision == Precision::kAuto && !eliminate_ && !gpu_ && analysis &&
           analysis->form == FactorForm::kSupernodal && candidate.seconds > kMinMixedSeconds &&
           analysis->flops > kMinFlopsPerEntry * static_cast<double>(analysis->factor_entries);
  }

  int64_t MovedBytes(const BlockPattern& pattern) const {
    constexpr int64_t kSpareColumns = 1024;  // For padding, the vectors and cuSOLVER's work space.
    return 8 * order_ * (order_ + kSpareColumns) + 12 * pattern.value_count();
  }

  // With heavy fill, a GPU factors the whole dense matrix sooner than the host does the sparse one.
  bool MoveToGpu(const Work& sparse_work, Candidate& sparse) const {
    const Requests& requests = planned_.requests;
    if (!plan_.adaptive || eliminate_ || requests.device == Device::kCpu ||
        requests.precision == Precision::kMixed || evaluator_.ranks().distributed()) {
      return false;
    }
    Context context = planned_.context;
    Hardware hardware = HardwareOf(context);
    const Work dense_work = DenseFactorWork(order_);
    if (ChooseDevice(context, Device::kAuto, sparse_work * kUsualIterations,
                     dense_work * kUsualIterations) == Device::kCpu ||
        !AddGpu(context, hardware) || MovedBytes(sparse.method.pattern) > hardware.gpu_bytes) {
      return false;
    }
    sparse.method.analysis.reset();
    sparse.method.factor_backend = &context.gpu();
    sparse.seconds = dense_work.Seconds(hardware.gpu);
    sparse.bytes = 8 * sparse.method.pattern.value_count();
    return true;
  }

  Evaluator& evaluator_;
  const PlannedProgram& planned_;
  const SolvePlan& plan_;
  PlanChanges& changes_;
  bool gpu_, eliminate_;
  int64_t order_;
};

// CG on the implicit Schur complement, until a solve takes longer than a factorisation would. The
// steps are counted and not timed, so the switch repeats. Finding what a factorisation costs is
// itself work, which is done only as CG's steps come to justify it.
class EscalatingSchur final : public LinearSystemSolver {
 public:
  EscalatingSchur(Evaluator& evaluator, const Chooser& chooser)
      : LinearSystemSolver(evaluator),
        evaluator_(evaluator),
        chooser_(chooser),
        solver_(MakeIterativeSchur(evaluator)) {}

  StepOutcome Solve(const StepRequest& request, double* step) override {
    if (IsIterative() && latest_steps_ > 0) Consider(1);
    // CG stops short of its limit, unless a factorisation is already known to be no way out.
    StepRequest bounded = request;
    const int patience = request.rule.max_iterations - request.rule.max_iterations / 5;
    if (!exhausted_) bounded.rule.max_iterations = patience;
    const StepOutcome outcome = solver_->Solve(bounded, step);
    latest_steps_ = outcome.iterations;
    total_steps_ += outcome.iterations;
    if (exhausted_ || latest_steps_ < patience || !IsIterative()) return outcome;

    // A solve that the limit cuts short is paid for again and again, in further iterations.
    constexpr int kRepeats = 32;
    exhausted_ = true;
    Consider(kRepeats);
    return IsIterative() ? outcome
                         : StepOutcome{solver_->Solve(request, step).ok, outcome.iterations};
  }

  void Restart() override {
    latest_steps_ = total_steps_ = 0;
    exhausted_ = false;
  }
  bool IsIterative() const override { return solver_->IsIterative(); }
  bool Adapted() const override { return candidate_.has_value(); }

 private:
  // Changes to a factorisation if that takes less time than `repeats` solves like the latest.
  void Consider(int repeats) {
    const ProblemShape& shape = chooser_.shape();
    const double product = chooser_.Seconds(ProductWork(shape));
    const double latest = repeats * latest_steps_ * product;
    const auto fewest_pairs = static_cast<double>(shape.track_residuals);
    if (latest < chooser_.Seconds(AssemblyWork(shape, fewest_pairs))) return;
    if (pairs_ == 0) pairs_ = evaluator_.ranks().Sum(evaluator_.jacobian().CountPairs());
    const double assembly = chooser_.Seconds(AssemblyWork(shape, pairs_));
    const double pattern = chooser_.Seconds(PatternWork(shape, pairs_));
    const double room = latest - assembly;
    if (room <= 0) return;
    if (!candidate_ && chooser_.DenseSeconds() < std::min(room, pattern) &&
        chooser_.DenseBytes() <= chooser_.LeanBytes()) {
      candidate_ = chooser_.Dense();
    } else if (!candidate_ && repeats * (total_steps_ * product) > 2 * pattern) {
      candidate_ = chooser_.FromPattern();
    }
    if (!candidate_ || candidate_->seconds > room || !chooser_.Fits(*candidate_)) return;
    const bool large_gain = latest > 2 * (assembly + candidate_->seconds);
    if (candidate_->bytes > chooser_.LeanBytes() && !large_gain) return;
    chooser_.Note(CgTookTooLong{latest_steps_});
    solver_ = nullptr;
    solver_ = chooser_.Take(*std::move(candidate_));
  }

  Evaluator& evaluator_;
  Chooser chooser_;
  std::unique_ptr<LinearSystemSolver> solver_;
  std::optional<Candidate> candidate_;
  double pairs_ = 0;
  int latest_steps_ = 0, total_steps_ = 0;
  bool exhausted_ = false;
};

}  // namespace

std::unique_ptr<LinearSystemSolver> MakeLinearSystemSolver(Evaluator& evaluator,
                                                           const PlannedProgram& planned,
                                                           PlanChanges& changes) {
  const SolvePlan& plan = planned.plan;
  const Chooser chooser(evaluator, planned, changes);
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
      changes.emplace_back(TooMuchFill{});
      return MakeIterativeSchur(evaluator);
    }
    default:
      if (plan.adaptive && plan.layout.form == JacobianForm::kEliminated) {
        return std::make_unique<EscalatingSchur>(evaluator, chooser);
      }
      return MakeIterativeSchur(evaluator);
  }
}

}  // namespace piazzi::internal
