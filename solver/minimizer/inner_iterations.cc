#include "solver/minimizer/inner_iterations.h"

#include <algorithm>
#include <cmath>

#include "kernels/vector/vector_kernels.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

// For each track: its sums, and the cost and the values of its best place so far.
int64_t DoublesNeeded(const Program& program) {
  const VariableGroup& group = program.groups[program.eliminated_group];
  return int64_t{group.count} * (TrackSumsSize(group.tangent) + 1 + group.size);
}

bool HasGuess(const ProgramBatch& batch) {
  return batch.eliminated_slot >= 0 && batch.kernel->guess() != nullptr;
}

}  // namespace

bool RunInnerIteration(Evaluator& evaluator, State& point, double* step) {
  const Program& program = evaluator.program();
  if (program.eliminated_group < 0) return false;
  double* best = evaluator.Borrow(DoublesNeeded(program));
  if (best == nullptr) return false;

  Backend& backend = evaluator.backend();
  auto& kernels = backend.kernels<StepKernels>();
  const VariableGroup& group = program.groups[program.eliminated_group];
  const int64_t bytes = group.value_count() * int64_t{sizeof(double)};
  double *best_costs = best + group.value_count(), *sums = best_costs + group.count;
  // Sums over the tracks, and keeps their variables where they are the best so far.
  const auto judge = [&](TrackQuantity quantity) {
    evaluator.SumTracks(point, quantity, sums);
    kernels.KeepBetter(group.count, group.size, sums,
                       quantity == TrackQuantity::kCost ? 1 : TrackSumsSize(group.tangent),
                       point.data() + group.first_value, best_costs, best);
  };
  const auto move = [&] {
    kernels.SolveTracks(group.count, group.tangent, sums, step);
    evaluator.space().Plus(program.eliminated_group, point, step, point);
  };
  const auto refit = [&] {
    judge(TrackQuantity::kSums);
    move();
    judge(TrackQuantity::kCost);
    backend.Copy(point.Write() + group.first_value, best, bytes);
  };

  backend.kernels<VectorKernels<double>>().Fill(group.count, HUGE_VAL, best_costs);
  backend.Copy(best, point.data() + group.first_value, bytes);
  refit();
  if (std::any_of(program.batches.begin(), program.batches.end(), HasGuess)) {
    evaluator.SumTracks(point, TrackQuantity::kGuessSums, sums);
    move();
    refit();
  }
  return true;
}

}  // namespace piazzi::internal
