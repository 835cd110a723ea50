#include "solver/planning/solver_choice.h"

#include <algorithm>
#include <optional>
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

  // Of all ranks.
  const TrackPairs& pairs() const {
    if (pairs_) return *pairs_;
    const TrackPairs own = evaluator_.jacobian().CountPairs(LongestShortTrack());
    double sums[] = {own.all, own.of_short_tracks, own.long_tracks};
    evaluator_.ranks().Sum(sums, std::size(sums));
    return pairs_.emplace(TrackPairs{sums[0], sums[1], sums[2]});
  }
  int32_t MaxTrack() const {
    return plan_.adaptive && eliminate_ && pairs().long_tracks > 0 ? LongestShortTrack()
                                                                   : kAnyTrack;
  }
  // What a factor lacks has the rank of the long tracks' variables, which bounds CG's steps.
  double StepsForLongTracks() const {
    if (MaxTrack() == kAnyTrack) return 0;
    return std::min<double>(1 + pairs().long_tracks * shape().eliminated_width, kMaxReuseSteps);
  }

  BlockPattern Pattern() const { return SparsePattern(evaluator_, MaxTrack()); }

  // Sparse, unless the choice is free and the fill makes dense faster.
  Candidate FromPattern(BlockPattern pattern) const {
    const Requests& requests = planned_.requests;
    const FillOrdering ordering = requests.ordering == Ordering::kAmd     ? FillOrdering::kAmd
                                  : requests.ordering == Ordering::kMetis ? FillOrdering::kMetis
                                                                          : FillOrdering::kAuto;
    Candidate best;
    best.sparse = true;
    DirectMethod& method = best.method;
    method.max_track = MaxTrack();
    method.pattern = std::move(pattern);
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
    best.seconds += StepsForLongTracks() * best.step_seconds;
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
  // A track is long if it has many times the residuals of the mean one. Its block of the reduced
  // system would be dense, though its rank is only that of one variable.
  int32_t LongestShortTrack() const {
    constexpr int64_t kMinLong = 64, kTimesTheMean = 10;
    return static_cast<int32_t>(std::clamp<int64_t>(
        kTimesTheMean * shape().track_residuals / shape().tracks, kMinLong, kAnyTrack));
  }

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
  mutable std::optional<TrackPairs> pairs_;
};

// CG on the implicit Schur complement, until a solve looks dearer than a factorisation, before it
// begins or as it goes on. The steps are counted and not timed, so the switch repeats.
class EscalatingSchur final : public LinearSystemSolver {
 public:
  EscalatingSchur(Evaluator& evaluator, const Chooser& chooser)
      : LinearSystemSolver(evaluator),
        chooser_(chooser),
        product_(chooser.Seconds(ProductWork(chooser.shape()))),
        sparse_assembly_(AssemblySeconds(chooser_.pairs().of_short_tracks)),
        dense_assembly_(AssemblySeconds(chooser_.pairs().all)),
        solver_(MakeIterativeSchur(evaluator)) {}

  StepOutcome Solve(const StepRequest& request, double* step) override {
    if (!IsIterative()) return solver_->Solve(request, step);
    // On weak geometry the steps grow from solve to solve, as the damping falls.
    constexpr double kMaxGrowth = 3;
    // A solve that its limit cuts short is paid for again and again, in further iterations.
    constexpr double kRepeatsIfCutShort = 32;
    const double growth = earlier_steps_ > 0 ? 1.0 * latest_steps_ / earlier_steps_ : 1;
    bool changes = FactorPays(std::clamp(growth, 1.0, kMaxGrowth) * latest_steps_);
    int steps = 0;
    if (!changes) {
      const int near_limit = request.rule.max_iterations - request.rule.max_iterations / 5;
      const auto stop = [&] {
        changes = FactorPays((steps < near_limit ? 2 : kRepeatsIfCutShort) * steps);
        if (!changes) ++steps, ++total_steps_;
        return changes || request.stop();
      };
      const StepOutcome outcome = solver_->Solve({request.system, request.rule, stop}, step);
      earlier_steps_ = std::exchange(latest_steps_, steps);
      if (!changes) return outcome;
    }
    chooser_.Note(CgTookTooLong{std::max(earlier_steps_, latest_steps_)});
    solver_ = nullptr;
    solver_ = chooser_.Take(*std::move(candidate_));
    const StepOutcome outcome = solver_->Solve(request, step);
    return {outcome.ok, steps + outcome.iterations};
  }

  void Restart() override { earlier_steps_ = latest_steps_ = total_steps_ = 0; }
  bool IsIterative() const override { return solver_->IsIterative(); }
  bool Adapted() const override { return pattern_ || candidate_; }

 private:
  double AssemblySeconds(double pairs) const {
    return chooser_.Seconds(AssemblyWork(chooser_.shape(), pairs));
  }

  // Whether a factorisation takes less time than so many steps of CG.
  bool FactorPays(double steps) {
    const double cg = steps * product_;
    const double most_saved = cg - sparse_assembly_ - chooser_.StepsForLongTracks() * product_;
    if (most_saved <= 0 || lacks_room_) return false;
    if (!candidate_) FindCandidate(cg, total_steps_ * product_ + most_saved);
    if (!candidate_) return false;
    const double direct =
        candidate_->seconds + (candidate_->sparse ? sparse_assembly_ : dense_assembly_);
    if (cg <= (candidate_->bytes > chooser_.LeanBytes() ? 2 : 1) * direct) return false;
    lacks_room_ = !chooser_.Fits(*candidate_);
    return !lacks_room_;
  }

  // Finding what a factorisation costs is itself work. Each stage of it waits until it takes less
  // than the time that is `at_stake`.
  void FindCandidate(double cg, double at_stake) {
    const ProblemShape& shape = chooser_.shape();
    const Work pattern = PatternWork(shape, chooser_.pairs().of_short_tracks);
    constexpr int64_t kUsualLinks = 30;  // For each block.
    const int64_t blocks = shape.reduced_blocks();
    const double analysis = chooser_.Seconds(
        pattern + OrderingWork(blocks, blocks * std::min(kUsualLinks, blocks / 2)));
    if (chooser_.DenseSeconds() < std::min(cg - dense_assembly_, analysis) &&
        chooser_.DenseBytes() <= chooser_.LeanBytes()) {
      candidate_ = chooser_.Dense();
      return;
    }
    if (!pattern_ && chooser_.Seconds(pattern) + analysis < at_stake) pattern_ = chooser_.Pattern();
    if (!pattern_) return;
    // Where over a tenth of all pairs are linked the factor fills in, and seldom repays an
    // ordering.
    const int64_t links = pattern_->row_start.back();
    const double tenths = 20.0 * static_cast<double>(links) / static_cast<double>(blocks * blocks);
    if ((1 + tenths * tenths) * chooser_.Seconds(OrderingWork(blocks, links)) < at_stake) {
      candidate_ = chooser_.FromPattern(*std::move(pattern_));
    }
  }

  Chooser chooser_;
  double product_, sparse_assembly_, dense_assembly_;  // Their seconds.
  std::unique_ptr<LinearSystemSolver> solver_;
  std::optional<BlockPattern> pattern_;
  std::optional<Candidate> candidate_;
  int earlier_steps_ = 0, latest_steps_ = 0, total_steps_ = 0;
  bool lacks_room_ = false;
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
      Candidate candidate = chooser.FromPattern(chooser.Pattern());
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
