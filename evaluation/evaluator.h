// A program on a back end: its current point, its costs, and its Jacobian there.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "evaluation/batch_evaluator.h"
#include "linear_solvers/jacobian_operator.h"

namespace piazzi::internal {

// Pointers that are passed in are on the back end.
class Evaluator final : public JacobianOperator {
 public:
  // Checks the indices and reads the caller's values. With `on_device`, the GPU evaluates the
  // batches that it has kernels for, and the host the others.
  Evaluator(Backend& host, Backend& backend, const Program& program, const JacobianLayout& layout,
            bool on_device);
  ~Evaluator() override;

  Backend& host() const { return host_; }
  const Program& program() const { return program_; }
  const VariableSpace& space() const { return space_; }
  const Jacobian& jacobian() const { return *jacobian_; }
  State& current() { return current_; }
  // Memory that is the caller's until the next pass over the Jacobian, or null if the limit leaves
  // none. It may be the Jacobian's own, which a step that is accepted has no more use for.
  double* Borrow(int64_t count);

  // Reads the caller's values, measurements and settings again.
  void Reload();
  // Only the copies that merged batches keep. The host reads all others where the caller has them.
  void ReloadMerged();

  double Cost(const State& x);
  // At the current point. It overwrites the sums, and returns the cost.
  double Linearize(const LinearSums& sums, double min_curvature = 1);
  void SumTracks(const State& x, const TrackRequest& request, double* sums);
  // Whether sums over a few busy tracks take less time than those over all.
  bool SkipsTracks() const;

  // The values are lost until the next Linearize().
  bool RaisePrecision() { return jacobian_->RaisePrecision(); }
  // Names the first residual that is at fault at the current point, or is empty.
  std::string FindFault();

  Backend& backend() const override { return backend_; }
  const Ranks& ranks() const override { return program_.ranks; }
  Array<double>& scratch() override { return scratch_; }
  const JacobianView& first_page() const override { return jacobian_->page(0); }
  int32_t eliminated_count() const override { return program_.eliminated_count(); }
  const std::vector<BlockRun>& diagonal_runs() const override { return jacobian_->diagonal_runs(); }
  Span<const CrsPanel> panels() const override { return jacobian_->panels(); }
  void ForEachPage(FunctionRef<void(const JacobianView&)> visit) override;

 private:
  void Load();
  void Configure(double min_curvature, const uint8_t* busy_tracks);
  // Gives `fill` zeroed sums on the host, which then become those of the back end.
  void SumOnHost(int64_t size, double* first, double* second,
                 FunctionRef<void(double* first, double* second)> fill);

  Backend &host_, &backend_;
  const Program& program_;
  VariableSpace space_;
  State current_;
  std::vector<OrderedBatch> on_host_, on_gpu_;
  std::unique_ptr<BatchEvaluator> host_evaluator_, device_evaluator_;  // Null if it has no batch.
  std::optional<Jacobian> jacobian_;
  int resident_page_ = 0;
  double min_curvature_ = 1;  // Of the Jacobian.
  Array<double> host_sums_, scratch_;
};

}  // namespace piazzi::internal
