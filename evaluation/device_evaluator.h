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
  struct Copy {
    Array<std::byte> array;
    const void* source;
  };

  // Redirects a pointer to host memory to a copy on the GPU, which Reload() fills.
  template <typename T>
  void Mirror(const T*& pointer, int64_t count);
  ResidualLaunch LaunchOf(const Member& member, ResidualTask task) const;
  // Runs each member's launch, after adjust(member, launch), and waits for the total cost.
  double RunAll(ResidualTask task, FunctionRef<void(const Member&, ResidualLaunch&)> adjust);

  GpuBackend& gpu_;
  std::vector<GpuEntry> entries_;  // For each member.
  std::vector<Copy> copies_;
  std::vector<Placed<const double>> lent_data_;
  std::vector<SlotOutput> outputs_;
  std::vector<ColumnIndex> column_indices_;
  Array<double>& scratch_;
};

}  // namespace piazzi::internal
