#include "solver/minimizer/inner_iterations.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/vector/vector_kernels.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

bool HasGuess(const ProgramBatch& batch) {
  return batch.eliminated_slot >= 0 && batch.kernel->guess() != nullptr;
}

// Line searches of all tracks side by side. Each pass evaluates those that are still busy.
class TrackSearch {
 public:
  // For each track: its sums, its best place with its cost, perhaps its line, and a flag.
  static int64_t DoublesNeeded(const VariableGroup& group, bool robust) {
    const int each = TrackSumsSize(group.tangent) + group.size + 1 + (robust ? kLineDoubles : 0);
    return int64_t{group.count} * each + DivideUp(int64_t{group.count}, int64_t{sizeof(double)});
  }

  TrackSearch(Evaluator& evaluator, const InnerEffort& effort, State& point, double* step,
              double* memory)
      : evaluator_(evaluator),
        backend_(evaluator.backend()),
        kernels_(backend_.kernels<StepKernels>()),
        group_(evaluator.program().groups[evaluator.program().eliminated_group]),
        effort_(effort),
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
    if (effort.robust) tracks_.lines = reinterpret_cast<TrackLine*>(take(kLineDoubles));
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
    kernels_.StartTracks(tracks_, mean_cost_);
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
    if (effort_.robust ? TakeSteps() : TakeOneStep()) {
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
    constexpr int kMaxSteps = 9, kMaxWholeSteps = 2;
    constexpr double kMinCurvature = 0.1, kTrackShare = 10, kPassShare = 0.1;
    for (int step = 0; step < (evaluator_.SkipsTracks() ? kMaxSteps : kMaxWholeSteps); ++step) {
      Sum(TrackQuantity::kSums, step == 0 ? 1 : kMinCurvature);
      const TrackProgress progress =
          kernels_.AdvanceTracks(tracks_, kTrackShare * effort_.negligible / tracks_.count);
      if (step == 0) mean_cost_ = progress.cost / tracks_.count;
      if (!(progress.slope > kPassShare * effort_.negligible)) return false;
      Move();
    }
    return true;
  }

  Evaluator& evaluator_;
  Backend& backend_;
  StepKernels& kernels_;
  const VariableGroup& group_;
  const InnerEffort& effort_;
  State& point_;
  TrackView tracks_;
  double mean_cost_ = -HUGE_VAL;
};

}  // namespace

bool RunInnerIteration(Evaluator& evaluator, const InnerEffort& effort, State& point,
                       double* step) {
  const Program& program = evaluator.program();
  if (program.eliminated_group < 0) return false;
  double* memory = evaluator.Borrow(
      TrackSearch::DoublesNeeded(program.groups[program.eliminated_group], effort.robust));
  if (memory == nullptr) return effort.robust && RunInnerIteration(evaluator, {}, point, step);
  TrackSearch search(evaluator, effort, point, step, memory);
  search.FromHere();
  if (effort.guess && std::any_of(program.batches.begin(), program.batches.end(), HasGuess)) {
    search.FromGuess();
  }
  return true;
}

}  // namespace piazzi::internal
