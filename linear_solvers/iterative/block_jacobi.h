// The preconditioner of the iterative solvers: the inverses of the system's diagonal blocks.
#pragma once

#include "linear_solvers/jacobian_operator.h"

namespace piazzi::internal {

class BlockJacobi {
 public:
  explicit BlockJacobi(const JacobianOperator& jacobian)
      : backend_(jacobian.backend()),
        runs_(jacobian.diagonal_runs()),
        backend_runs_(backend_, runs_),
        values_(backend_, runs_.empty() ? 0 : End(runs_.back())) {}

  // The caller clears these, adds the blocks, and calls Invert().
  Array<double>& values() { return values_; }

  void Invert(double damping, const double* scale) {
    for (const BlockRun& run : runs_) {
      backend_.kernels<BlockDiagonalKernels>().Invert(run, damping, scale, values_.data());
    }
  }

  BlockDiagonalView view() const {
    return {backend_runs_.data(), static_cast<int>(runs_.size()), values_.data()};
  }

 private:
  static int64_t End(const BlockRun& run) {
    return run.first_value + run.count * run.size * run.size;
  }

  Backend& backend_;
  const std::vector<BlockRun>& runs_;
  Array<BlockRun> backend_runs_;
  Array<double> values_;
};

}  // namespace piazzi::internal
