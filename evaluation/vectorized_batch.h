// Batches whose residuals are all computed by one call, as array languages need them to be.
#pragma once

#include <cstdint>

#include "piazzi/evaluation/internal/residual_kernel.h"

namespace piazzi::internal {

// Before a pass over the residuals, the thread that runs the solve loads every slot of every such
// batch, and then has each of them compute. Evaluate() only hands out the results.
class VectorizedBatch : public ResidualKernel {
 public:
  VectorizedBatch(const std::type_info& type, int rows, int slot_count, bool has_loss = false,
                  bool by_differences = false)
      : ResidualKernel({&type, rows, 0, slot_count, nullptr, has_loss, false, 0, by_differences}) {}
  explicit VectorizedBatch(const KernelTraits& traits) : ResidualKernel(traits) {}

  // Null if the functor is of another kind.
  static const VectorizedBatch* Of(const ResidualKernel& functor) {
    return dynamic_cast<const VectorizedBatch*>(&functor);
  }

  // The residual at position i reads variable index[i] of those that lie in `values`.
  virtual void Load(int slot, const int32_t* index, const double* values) const = 0;
  // It may reuse earlier results if the variables are the same.
  virtual void Compute(bool derivatives) const = 0;
  // For a batch that applies a loss itself; see BatchInput.
  virtual void SetMinCurvature(double /*min_curvature*/) const {}
  // The function itself may have changed, so no earlier result holds.
  virtual void Forget() const = 0;
};

}  // namespace piazzi::internal
