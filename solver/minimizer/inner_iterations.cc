#include "solver/minimizer/inner_iterations.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

bool HasGuess(const ProgramBatch& batch) {
  return batch.eliminated_slot >= 0 && batch.kernel->guess() != nullptr;
}

// Line searches of all tracks side by side. Each pass evaluates those that are still busy.
class TrackSearch {
 public:
  // For each track: its sums, two places with their costs, a slope and a flag.
  static int64_t DoublesNeeded(const VariableGroup& group) {
    return int64_t{group.count} * (TrackSumsSize(group.tangent) + 2 * (group.size + 1) + 1) +
           DivideUp(int64_t{group.count}, int64_t{sizeof(double)});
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
    tracks_.sums = take(TrackSumsSize(group_.tangent));
    tracks_.best = take(group_.size);
    tracks_.best_costs = take(1);
    tracks_.slopes = take(1);
    tracks_.step = step;
    kept_ = take(group_.size);
    kept_costs_ = take(1);
    tracks_.busy = reinterpret_cast<uint8_t*>(memory);
  }

  void FromHere() {
    kernels_.StartTracks(Tracks(), nullptr, 0);
    Search(nullptr);
  }

  // A track that costs less than the mean has little to gain elsewhere.
  void FromGuess() {
    std::swap(tracks_.best, kept_);
    std::swap(tracks_.best_costs, kept_costs_);
    kernels_.StartTracks(Tracks(), kept_costs_, effort_.robust ? mean_cost_ : -HUGE_VAL);
    evaluator_.SumTracks(point_, {TrackQuantity::kGuessSums, 1, tracks_.busy}, tracks_.sums);
    kernels_.SolveTracks(tracks_);
    Move();
    Search(kept_costs_);
    kernels_.KeepBetter(tracks_.count, tracks_.size, nullptr, tracks_.best_costs, tracks_.best,
                        kept_costs_, kept_);
    backend_.Copy(Tracks().values, kept_, bytes());
  }

 private:
  // Asking for the values tells the state that they change.
  const TrackView& Tracks() {
    tracks_.values = point_.Write() + group_.first_value;
    return tracks_;
  }
  int64_t bytes() const { return group_.value_count() * int64_t{sizeof(double)}; }
  void Move() {
    evaluator_.space().Plus(evaluator_.program().eliminated_group, point_, tracks_.step, point_);
  }

  // The first step is by reweighting, which is safe however far the track is from its minimum.
  void Search(const double* rival_costs) {
    constexpr int kMaxSteps = 9, kMaxWholeSteps = 2;
    constexpr double kMinCurvature = 0.1, kTrackShare = 10, kPassShare = 0.1;
    const int steps = !effort_.robust ? 1 : evaluator_.SkipsTracks() ? kMaxSteps : kMaxWholeSteps;
    const double min_slope = kTrackShare * effort_.negligible / group_.count;
    for (int step = 0; step < steps; ++step) {
      const bool first = step == 0;
      evaluator_.SumTracks(point_, {TrackQuantity::kSums, first ? 1 : kMinCurvature, tracks_.busy},
                           tracks_.sums);
      const TrackProgress progress =
          kernels_.AdvanceTracks(Tracks(), min_slope, first ? nullptr : rival_costs);
      if (first) mean_cost_ = progress.cost / group_.count;
      if (!(progress.slope > kPassShare * effort_.negligible)) break;
      Move();
      if (step + 1 < steps) continue;
      evaluator_.SumTracks(point_, {TrackQuantity::kCost, 1, tracks_.busy}, tracks_.sums);
      kernels_.KeepBetter(tracks_.count, tracks_.size, tracks_.busy, tracks_.sums, tracks_.values,
                          tracks_.best_costs, tracks_.best);
    }
    if (rival_costs == nullptr) backend_.Copy(Tracks().values, tracks_.best, bytes());
  }

  Evaluator& evaluator_;
  Backend& backend_;
  StepKernels& kernels_;
  const VariableGroup& group_;
  const InnerEffort& effort_;
  State& point_;
  TrackView tracks_;
  double *kept_, *kept_costs_;  // The first search's result, during the second.
  double mean_cost_ = 0;
};

}  // namespace

bool RunInnerIteration(Evaluator& evaluator, const InnerEffort& effort, State& point,
                       double* step) {
  const Program& program = evaluator.program();
  if (program.eliminated_group < 0) return false;
  double* memory =
      evaluator.Borrow(TrackSearch::DoublesNeeded(program.groups[program.eliminated_group]));
  if (memory == nullptr) return false;
  TrackSearch search(evaluator, effort, point, step, memory);
  search.FromHere();
  if (effort.guess && std::any_of(program.batches.begin(), program.batches.end(), HasGuess)) {
    search.FromGuess();
  }
  return true;
}

}  // namespace piazzi::internal
