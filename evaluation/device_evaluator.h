// Evaluation on the GPU, by the kernels that a .cu file has compiled for each functor.
#pragma once

#include <vector>

#include "evaluation/batch_evaluator.h"

namespace piazzi::internal {

class DeviceEvaluator final : public BatchEvaluator {
 public:
  DeviceEvaluator(Backend& host, GpuBackend& gpu, const Program& program,
                  const std::vector<OrderedBatch>& ordered, const std::vector<int>& batches,
                  Array<double>& scratch);

  // Goes between ForkTransfers() and JoinTransfers().
  void Reload() override;
  double Cost(const State& x) override;
  double Linearize(const State& x, const Jacobian& jacobian, int page,
                   const LinearSums& sums) override;
  void SumTracks(const State& x, TrackQuantity quantity, double* sums) override;

 private:
  struct Copies {
    Array<double> data, weights, information;
    Array<Loss> losses;
  };

  // Points the members at copies of their host arrays, and may fill those.
  void Mirror(bool fill);
  ResidualLaunch LaunchOf(const Member& member, ResidualTask task) const;
  // Runs each member's launch, after adjust(member, launch), and waits for the total cost.
  double RunAll(ResidualTask task, FunctionRef<void(const Member&, ResidualLaunch&)> adjust);

  GpuBackend& gpu_;
  std::vector<GpuEntry> entries_;  // For each member.
  std::vector<Copies> copies_;     // For each member.
  std::vector<Placed<const double>> lent_data_;
  std::vector<SlotOutput> outputs_;
  std::vector<ColumnIndex> column_indices_;
  Array<double>& scratch_;
};

}  // namespace piazzi::internal
