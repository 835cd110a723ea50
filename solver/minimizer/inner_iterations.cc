#include "solver/minimizer/inner_iterations.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "kernels/vector/vector_kernels.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

bool HasGuess(const ProgramBatch& batch) {
  return batch.eliminated_slot >= 0 && batch.kernel->guess() != nullptr;
}

// Decides how many passes a robust search takes. It goes by the tracks of all ranks, so that their
// number changes no result. A rank without tracks takes part too.
class Pace {
 public:
  Pace(const Evaluator& evaluator, double negligible)
      : ranks_(evaluator.ranks()),
        negligible_(negligible),
        tracks_(ranks_.Sum(static_cast<double>(evaluator.eliminated_count()))),
        max_passes_(ranks_.All(evaluator.SkipsTracks()) ? kMaxPasses : kMaxFullPasses) {}

  double mean_cost() const { return mean_cost_; }
  double negligible_for_track() const { return kTrackShare * negligible_ / tracks_; }

  // True if the last move has yet to be judged.
  bool Run(FunctionRef<TrackProgress(int pass)> advance, FunctionRef<void()> move) {
    for (int pass = 0; pass < max_passes_; ++pass) {
      const TrackProgress own = advance(pass);
      double sums[] = {own.cost, own.slope};
      ranks_.Sum(sums, std::size(sums));
      if (pass == 0) mean_cost_ = sums[0] / tracks_;
      if (!(sums[1] > kPassShare * negligible_)) return false;
      move();
    }
    return true;
  }

 private:
  static constexpr int kMaxPasses = 9, kMaxFullPasses = 2;
  static constexpr double kTrackShare = 10, kPassShare = 0.1;

  const Ranks& ranks_;
  double negligible_, tracks_;
  int max_passes_;
  double mean_cost_ = -HUGE_VAL;
};

// Line searches of all tracks side by side. Each pass evaluates those that are still busy.
class TrackSearch {
 public:
  // For each track: its sums, its best place with its cost, perhaps its line, and a flag.
  static int64_t DoublesNeeded(const VariableGroup& group, bool robust) {
    const int each = TrackSumsSize(group.tangent) + group.size + 1 + (robust ? kLineDoubles : 0);
    return int64_t{group.count} * each + DivideUp(int64_t{group.count}, int64_t{sizeof(double)});
  }

  // Without a pace, each track takes one step.
  TrackSearch(Evaluator& evaluator, std::optional<Pace>& pace, State& point, double* step,
              double* memory)
      : evaluator_(evaluator),
        backend_(evaluator.backend()),
        kernels_(backend_.kernels<StepKernels>()),
        group_(evaluator.program().groups[evaluator.program().eliminated_group]),
        pace_(pace),
        point_(point) {
    const int64_t count = group_.count;
    const auto take = [&](int64_t each) { return std::exchange(memory, memory + count * each); };
    tracks_.count = group_.count;
    tracks_.size = group_.size;
    tracks_.width = group_.tangent;
    tracks_.values = point.Write() + group_.first_value;
    tracks_.sums = take(TrackSumsSize(group_.tangent));
    tracks_.best = take(group_.size);
    tracks_.best_costs = take(1);
    tracks_.step = step;
    if (pace) tracks_.lines = reinterpret_cast<TrackLine*>(take(kLineDoubles));
    tracks_.busy = reinterpret_cast<uint8_t*>(memory);
  }

  void FromHere() {
    backend_.kernels<VectorKernels<double>>().Fill(tracks_.count, HUGE_VAL, tracks_.best_costs);
    backend_.Copy(tracks_.best, tracks_.values, bytes());
    kernels_.StartTracks(tracks_, -HUGE_VAL);
    Search();
  }

  // Under a robust loss, a track that costs less than the mean has little to gain elsewhere.
  void FromGuess() {
    kernels_.StartTracks(tracks_, pace_ ? pace_->mean_cost() : -HUGE_VAL);
    Sum(TrackQuantity::kGuessSums);
    kernels_.SolveTracks(tracks_);
    Move();
    Search();
  }

 private:
  static constexpr int kLineDoubles = sizeof(TrackLine) / sizeof(double);

  int64_t bytes() const { return group_.value_count() * int64_t{sizeof(double)}; }
  void Sum(TrackQuantity quantity, double min_curvature = 1) {
    evaluator_.SumTracks(point_, {quantity, min_curvature, tracks_.busy}, tracks_.sums);
  }
  void Move() {
    evaluator_.space().Plus(evaluator_.program().eliminated_group, point_, tracks_.step, point_);
  }

  // Leaves each track at its best place.
  void Search() {
    if (pace_ ? TakeSteps() : TakeOneStep()) {
      Sum(TrackQuantity::kCost);
      kernels_.KeepBetter(tracks_, 1);
    }
    backend_.Copy(point_.Write() + group_.first_value, tracks_.best, bytes());
  }

  // These two are true if their last trial has yet to be judged.
  bool TakeOneStep() {
    Sum(TrackQuantity::kSums);
    kernels_.KeepBetter(tracks_, TrackSumsSize(tracks_.width));
    kernels_.SolveTracks(tracks_);
    Move();
    return true;
  }

  // The first is by reweighting, which is safe however far the track is from its minimum.
  bool TakeSteps() {
    constexpr double kMinCurvature = 0.1;
    return pace_->Run(
        [this](int pass) {
          Sum(TrackQuantity::kSums, pass == 0 ? 1 : kMinCurvature);
          return kernels_.AdvanceTracks(tracks_, pace_->negligible_for_track());
        },
        [this] { Move(); });
  }

  Evaluator& evaluator_;
  Backend& backend_;
  StepKernels& kernels_;
  const VariableGroup& group_;
  std::optional<Pace>& pace_;
  State& point_;
  TrackView tracks_;
};

}  // namespace

bool RunInnerIteration(Evaluator& evaluator, const InnerEffort& effort, State& point,
                       double* step) {
  const Program& program = evaluator.program();
  const bool has_tracks = program.eliminated_group >= 0;
  double* memory = has_tracks ? evaluator.Borrow(TrackSearch::DoublesNeeded(
                                    program.groups[program.eliminated_group], effort.robust))
                              : nullptr;
  bool guess =
      effort.guess && std::any_of(program.batches.begin(), program.batches.end(), HasGuess);
  std::optional<Pace> pace;
  if (effort.robust) {
    if (program.ranks.Any(has_tracks && memory == nullptr)) {
      return RunInnerIteration(evaluator, {}, point, step);
    }
    guess = program.ranks.Any(guess);
    pace.emplace(evaluator, effort.negligible);
  }
  if (memory == nullptr) {
    for (int search = 0; pace && search < (guess ? 2 : 1); ++search) {
      pace->Run([](int) { return TrackProgress{}; }, [] {});
    }
    return false;
  }
  TrackSearch search(evaluator, pace, point, step, memory);
  search.FromHere();
  if (guess) search.FromGuess();
  return true;
}

}  // namespace piazzi::internal
