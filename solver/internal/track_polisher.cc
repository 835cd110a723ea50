#include "piazzi/solver/internal/track_polisher.h"

#include <algorithm>
#include <cmath>

#include "piazzi/cpu_kernels/vector_kernels.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

int64_t SumCount(const Program& program) {
  return int64_t{program.track_count()} * TrackSumsSize(program.track_width());
}

}  // namespace

TrackPolisher::TrackPolisher(Evaluator& evaluator)
    : evaluator_(evaluator),
      kernels_(evaluator.backend().kernels<StepKernels>()),
      group_(evaluator.program().groups[evaluator.program().track_group]),
      trial_(evaluator.host(), evaluator.backend(), evaluator.program().value_count),
      best_costs_(evaluator.backend(), group_.count) {
  for (const ProgramBatch& batch : evaluator.program().batches) {
    has_guess_ = has_guess_ || (batch.track_slot >= 0 && batch.functor->guess() != nullptr);
  }
}

int64_t TrackPolisher::BytesNeeded(Evaluator& evaluator) {
  const Program& program = evaluator.program();
  return 8 * (program.value_count + program.track_count() +
              std::max<int64_t>(0, SumCount(program) - evaluator.scratch().size()));
}

void TrackPolisher::Polish(State& point, double* step) {
  const Program& program = evaluator_.program();
  Backend& backend = evaluator_.backend();
  double* sums = evaluator_.scratch().Reserve(backend, SumCount(program));
  // Sums over the trial's tracks, and keeps its variables where they are the best so far.
  const auto judge = [&](TrackQuantity quantity) {
    evaluator_.SumTracks(trial_, quantity, sums);
    kernels_.KeepBetter(group_.count, group_.size, sums,
                        quantity == TrackQuantity::kCost ? 1 : TrackSumsSize(group_.tangent),
                        trial_.data() + group_.first_value, best_costs_.data(),
                        point.Write() + group_.first_value);
  };
  const auto move = [&] {
    kernels_.SolveTracks(group_.count, group_.tangent, sums, step);
    evaluator_.space().Plus(program.track_group, trial_, step, trial_);
  };
  const auto start = [&] {
    backend.Copy(trial_.Write(), point.data(), program.value_count * int64_t{sizeof(double)});
  };
  const auto refit = [&] {
    judge(TrackQuantity::kSums);
    move();
    judge(TrackQuantity::kCost);
  };

  backend.kernels<VectorKernels<double>>().Fill(group_.count, HUGE_VAL, best_costs_.data());
  start();
  refit();
  if (!has_guess_) return;
  start();
  evaluator_.SumTracks(trial_, TrackQuantity::kGuessSums, sums);
  move();
  refit();
}

}  // namespace piazzi::internal
