// Evaluation on CPU threads, into a Jacobian on the host or on a GPU.
#pragma once

#include <string>
#include <vector>

#include "evaluation/batch_evaluator.h"

namespace piazzi::internal {

// The work is cut into parts by its size alone. A part owns whole tracks, so it adds to their sums
// directly; its sums for the other variables are private, and are added up in order.
class HostEvaluator final : public BatchEvaluator {
 public:
  // `target` is the back end of the Jacobian.
  HostEvaluator(Backend& host, Backend& target, const Program& program,
                const std::vector<OrderedBatch>& ordered, const std::vector<int>& batches);

  void Reload() override;
  double Cost(const State& x) override;
  double Linearize(const State& x, const Jacobian& jacobian, int page,
                   const LinearSums& sums) override;
  void SumTracks(const State& x, TrackQuantity quantity, double* sums) override;

  // Names the first residual that is not finite, or whose derivative is not. Empty if all are.
  std::string FindFault(const State& x);

 private:
  // The memory of one part while it runs.
  struct Workspace {
    Array<double> scratch, sums;
    std::vector<SlotOutput> outputs;
    double cost = 0;
  };
  using Visit = FunctionRef<double(const Member&, Range, Workspace&)>;

  int64_t PartCount(int64_t residuals, int64_t sum_count) const;
  // Visits the residuals of a page, or all, and adds up what the visits return. With a gradient
  // and several parts, each has zeroed sums, which are then added to `sums`.
  double ForParts(const JacobianView* page, const LinearSums& sums, Visit visit);
  void AimSums(const Member& member, const LinearSums& sums, Workspace& workspace) const;
  double Send(const Member& member, Range range, const Jacobian& jacobian, int page,
              Workspace& workspace);
  std::string FaultAt(const Member& member, int32_t residual);

  Backend& target_;
  EvaluationKernels& kernels_;
  CrsKernels* crs_kernels_;
  std::vector<const int32_t*> track_starts_;
  int64_t residual_count_ = 0, scratch_size_ = 0;
  size_t max_slots_ = 0;
  bool private_sums_ = false;
  std::vector<Workspace> workspaces_;
};

}  // namespace piazzi::internal
