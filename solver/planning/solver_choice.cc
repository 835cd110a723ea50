#include "solver/planning/solver_choice.h"

#include <algorithm>
#include <utility>

#include "evaluation/system_pattern.h"
#include "solver/planning/factor_placement.h"
#include "solver/planning/ordering_memory.h"
#include "solver/planning/sparse_work.h"

namespace piazzi::internal {
namespace {

// An FP32 factor pays for its refinement once factoring takes this long.
constexpr double kMinMixedSeconds = 2e-3;
// Beyond this a factorisation loses to CG on almost any problem.
constexpr double kMaxFactorSeconds = 60;

constexpr double kStepsForLongTracks = 5;
// With fewer steps than this, CG seldom makes up for the age of a factor.
constexpr int kMinReuseSteps = 8, kMaxReuseSteps = 40;

struct Candidate {
  DirectMethod method;
  bool sparse = false;
  double seconds = 0;       // Of one factorisation.
  double step_seconds = 0;  // Of one step of CG with it.
  int64_t bytes = 0;        // On the back end.
  int64_t moved_bytes = 0;  // On a GPU that only factors.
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
    Candidate dense;
    dense.method.pattern = FullPattern(evaluator_);
    dense.method.analysis = AnalyzeAsDense(dense.method.pattern.view());
    dense.seconds = DenseSeconds();
    dense.step_seconds = Seconds(
        ProductWork(shape()) + Work(Operation::kDenseEntry, static_cast<double>(order_ * order_)) +
        Work(Operation::kSubstitutedColumn, static_cast<double>(order_)));
    dense.bytes = DenseBytes();
    return dense;
  }

  // A track is long if it has many times the residuals of the mean one. Its block of the reduced
  // system would be dense, though its rank is only that of one variable.
  int32_t MaxTrack() const {
    constexpr int64_t kMinLong = 64, kTimesTheMean = 10;
    if (!plan_.adaptive || !eliminate_) return kAnyTrack;
    const auto length = static_cast<int32_t>(std::clamp<int64_t>(
        kTimesTheMean * shape().track_residuals / shape().tracks, kMinLong, kAnyTrack));
    return CountPairs(length) < CountPairs(kAnyTrack) ? length : kAnyTrack;
  }
  double CountPairs(int32_t max_track) const {
    return evaluator_.ranks().Sum(evaluator_.jacobian().CountPairs(max_track));
  }

  // Sparse, unless the choice is free and the fill makes dense faster.
  Candidate FromPattern() const {
    const Requests& requests = planned_.requests;
    const FillOrdering ordering = requests.ordering == Ordering::kAmd     ? FillOrdering::kAmd
                                  : requests.ordering == Ordering::kMetis ? FillOrdering::kMetis
                                                                          : FillOrdering::kAuto;
    Candidate best;
    best.sparse = true;
    DirectMethod& method = best.method;
    method.max_track = MaxTrack();
    method.pattern = SparsePattern(evaluator_, method.max_track);
    OrderingMemory blank, *memory = planned_.program.ordering;
    method.analysis = (memory != nullptr ? memory : &blank)
                          ->Analyze(planned_.program, method.pattern.view(), ordering,
                                    gpu_ ? FactorForm::kFrontal : FactorForm::kSimplicial,
                                    evaluator_.host().threads());

    const bool may_move = plan_.adaptive && requests.device != Device::kCpu &&
                          requests.precision != Precision::kMixed &&
                          !evaluator_.ranks().distributed();
    FactorPlacement place = PlaceFactor(planned_.context,
                                        gpu_       ? Device::kGpu
                                        : may_move ? Device::kAuto
                                                   : Device::kCpu,
                                        method.pattern, method.analysis, kUsualIterations);
    // The ranks' copies of the factor must have the same bits.
    if (!evaluator_.ranks().All(place.gpu.has_value())) {
      place = PlaceFactor(planned_.context, Device::kCpu, method.pattern, method.analysis, 0);
    }
    const auto seconds = [&](const Work& work) {
      return place.gpu ? work.Seconds(place.gpu) : Seconds(work);
    };
    method.factor_backend = place.backend;
    best.seconds = seconds(place.factor);
    best.step_seconds = Seconds(ProductWork(shape())) + seconds(place.solve);
    if (method.max_track != kAnyTrack) best.seconds += kStepsForLongTracks * best.step_seconds;
    best.bytes = place.gpu.has_value() == gpu_ ? place.bytes : 8 * method.pattern.value_count();
    if (place.gpu && !gpu_) best.moved_bytes = place.bytes;
    const bool dense = plan_.adaptive && DenseSeconds() < best.seconds &&
                       DenseBytes() <= std::max(LeanBytes(), 2 * place.bytes);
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
    if (candidate.moved_bytes > 0) Note(FactorMovedToGpu{candidate.moved_bytes});
    if (method.max_track != kAnyTrack) Note(LongTracksLeftToCg{method.max_track});
    const bool on_cpu = !gpu_ && candidate.moved_bytes == 0;
    if (on_cpu && FactorDominates(candidate)) {
      method.precision = FactorPrecision::kWaryFloat;
      Note(OnlyFactorIsFp32{});
    } else if (on_cpu && plan_.precision == Precision::kMixed &&
               (planned_.requests.precision == Precision::kMixed ||
                candidate.seconds > kMinMixedSeconds)) {
      method.precision = FactorPrecision::kFloat;
    }
    if (plan_.adaptive) {
      const bool sparse = candidate.sparse;
      Note(FactorChosen{
          eliminate_ ? (sparse ? LinearSolver::kSparseSchur : LinearSolver::kDenseSchur)
                     : (sparse ? LinearSolver::kSparseCholesky : LinearSolver::kDenseCholesky)});
      const double steps = candidate.seconds / candidate.step_seconds / 2;
      if (steps >= kMinReuseSteps)
        method.max_reuse_steps = static_cast<int>(std::min<double>(steps, kMaxReuseSteps));
    }
    return MakeDirectSchur(evaluator_, std::move(method));
  }

 private:
  // Then FP32 saves a third of a solve. The Jacobian stays FP64: it is small beside the factor, and
  // rounding it costs an ill-conditioned graph whole iterations.
  bool FactorDominates(const Candidate& candidate) const {
    // Below this, refinement's passes over the factor take back what FP32 saves.
    constexpr double kMinFlopsPerEntry = 150;
    const SparseAnalysis& analysis = candidate.method.analysis;
    return planned_.requests.precision == Precision::kAuto && !eliminate_ && candidate.sparse &&
           analysis.form == FactorForm::kSupernodal && candidate.seconds > kMinMixedSeconds &&
           analysis.flops > kMinFlopsPerEntry * static_cast<double>(analysis.factor_entries);
  }

  Evaluator& evaluator_;
  const PlannedProgram& planned_;
  const SolvePlan& plan_;
  PlanChanges& changes_;
  bool gpu_, eliminate_;
  int64_t order_;
};

// CG on the implicit Schur complement, until the next solve looks dearer than a factorisation. The
// steps are counted and not timed, so the switch repeats. Finding what a factorisation costs is
// itself work, which is done only as CG's steps come to justify it.
class EscalatingSchur final : public LinearSystemSolver {
 public:
  EscalatingSchur(Evaluator& evaluator, const Chooser& chooser)
      : LinearSystemSolver(evaluator),
        chooser_(chooser),
        product_(chooser.Seconds(ProductWork(chooser.shape()))),
        solver_(MakeIterativeSchur(evaluator)) {}

  StepOutcome Solve(const StepRequest& request, double* step) override {
    // On weak geometry the steps grow from solve to solve, as the damping falls.
    constexpr double kMaxGrowth = 3;
    const double growth = earlier_steps_ > 0 ? 1.0 * latest_steps_ / earlier_steps_ : 1;
    if (IsIterative() && latest_steps_ > 0) Consider(std::clamp(growth, 1.0, kMaxGrowth));
    // CG stops short of its limit, unless a factorisation is already known to be no way out.
    StepRequest bounded = request;
    const int patience = request.rule.max_iterations - request.rule.max_iterations / 5;
    if (!exhausted_) bounded.rule.max_iterations = patience;
    const StepOutcome outcome = solver_->Solve(bounded, step);
    earlier_steps_ = std::exchange(latest_steps_, outcome.iterations);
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
    earlier_steps_ = latest_steps_ = total_steps_ = 0;
    exhausted_ = false;
  }
  bool IsIterative() const override { return solver_->IsIterative(); }
  bool Adapted() const override { return candidate_.has_value(); }

 private:
  double AssemblySeconds(double pairs) const {
    return chooser_.Seconds(AssemblyWork(chooser_.shape(), pairs));
  }

  // Changes to a factorisation if that takes less time than `repeats` solves like the latest.
  void Consider(double repeats) {
    const ProblemShape& shape = chooser_.shape();
    const double latest = repeats * latest_steps_ * product_;
    if (latest < AssemblySeconds(static_cast<double>(shape.track_residuals))) return;
    if (all_pairs_ == 0) {
      all_pairs_ = chooser_.CountPairs(kAnyTrack);
      short_pairs_ = chooser_.CountPairs(chooser_.MaxTrack());
    }
    if (latest <= AssemblySeconds(short_pairs_)) return;
    const double pattern = chooser_.Seconds(PatternWork(shape, short_pairs_));
    if (!candidate_ &&
        chooser_.DenseSeconds() < std::min(latest - AssemblySeconds(all_pairs_), pattern) &&
        chooser_.DenseBytes() <= chooser_.LeanBytes()) {
      candidate_ = chooser_.Dense();
    } else if (!candidate_ && repeats * (total_steps_ * product_) > 2 * pattern) {
      candidate_ = chooser_.FromPattern();
    }
    if (!candidate_) return;
    const double direct =
        candidate_->seconds + AssemblySeconds(candidate_->sparse ? short_pairs_ : all_pairs_);
    if (direct > latest || !chooser_.Fits(*candidate_)) return;
    if (candidate_->bytes > chooser_.LeanBytes() && latest <= 2 * direct) return;
    chooser_.Note(CgTookTooLong{latest_steps_});
    solver_ = nullptr;
    solver_ = chooser_.Take(*std::move(candidate_));
  }

  Chooser chooser_;
  double product_;  // Its seconds.
  std::unique_ptr<LinearSystemSolver> solver_;
  std::optional<Candidate> candidate_;
  double all_pairs_ = 0, short_pairs_ = 0;
  int earlier_steps_ = 0, latest_steps_ = 0, total_steps_ = 0;
  bool exhausted_ = false;
};

std::unique_ptr<LinearSystemSolver> MakeForBlocks(Evaluator& evaluator,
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

}  // namespace

std::unique_ptr<LinearSystemSolver> MakeLinearSystemSolver(Evaluator& evaluator,
                                                           const PlannedProgram& planned,
                                                           PlanChanges& changes) {
  std::unique_ptr<LinearSystemSolver> solver = MakeForBlocks(evaluator, planned, changes);
  const JoinedBlocks& joined = evaluator.jacobian().joined();
  if (!joined.any()) return solver;
  return MakePermuted(evaluator, std::move(solver), joined.Columns(planned.program),
                      planned.program.column_count);
}

}  // namespace piazzi::internal
