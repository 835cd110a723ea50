// The Jacobian of any subset of a problem's residuals, outside a solve and on the host.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/sparse/assembly_kernels.h"
#include "kernels/sparse/evaluation_kernels.h"
#include "math/double_double.h"
#include "solver/linearization/subset.h"

namespace piazzi::internal {

// It reuses its memory from one subset to the next. The back end and the problem outlive it.
class SubsetJacobian {
 public:
  // Where a variable is linearised, and its block of columns, which is negative for a constant.
  struct Column {
    const double* values;
    int32_t block;
  };
  using Columns = FunctionRef<Column(int32_t variable_set, int32_t index)>;

  SubsetJacobian(Backend& host, const ProblemData& data) : host_(host), data_(data) {}

  // Each list becomes a batch, with its slots in the functor's order. Derivatives are by the
  // tangent vectors, and all is weighted as a solve would weight it, though without `losses` those
  // of SetLoss are left out. Vectorised batches must have been computed. Returns the cost.
  double Linearize(Span<const ResidualList> lists, Columns columns, bool losses = true);
  // The same at the caller's values.
  double Linearize(Span<const ResidualList> lists, const VariableNumbers& blocks,
                   bool losses = true);

  // A cell's index is its block.
  const JacobianView& view() const { return view_; }
  const double* Cell(const CellView& slot, int64_t i) const { return &values_[slot.Cell(i)]; }
  const double* Residual(const BatchView& batch, int64_t i) const {
    return &residuals_[batch.first_row + i * batch.rows];
  }
  // Of a residual and its derivatives by the variables that have blocks.
  bool IsFinite(const BatchView& batch, int64_t i) const;
  // Throws a Failure that names the first residual or derivative that is not finite.
  void CheckFinite(Span<const ResidualList> lists) const;
  // Leaves a residual out of the sums, as if its variables were constant.
  void Omit(const BatchView& batch, int64_t i);

  // Adds J'J.
  void AddSquare(const SymmetricView& matrix);
  // Adds J'J and J'r.
  void AddSquare(const BlockPatternView& pattern, DoubleDouble* matrix,
                 DoubleDouble* gradient) const;

 private:
  void LayOut(Span<const ResidualList> lists);
  double LinearizeList(const ResidualList& list, const BatchView& batch, Columns columns,
                       bool losses);

  Backend& host_;
  const ProblemData& data_;
  JacobianView view_;
  std::vector<BatchView> batches_;
  std::vector<CellView> slots_;
  std::vector<int32_t> blocks_;
  Array<double> values_, residuals_;

  // For one chunk of residuals.
  std::vector<SlotInput> inputs_;
  std::vector<SlotOutput> outputs_;
  std::vector<const double*> pointers_;
  Array<double> plus_jacobians_, scratch_;
};

}  // namespace piazzi::internal
