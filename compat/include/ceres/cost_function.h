#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "ceres/internal/ownership.h"

namespace ceres {

class CostFunction;

namespace internal {

// Evaluates a cost function in place in a chunk of Piazzi's batches, whose numbers lie `stride`
// apart: the values of all blocks in turn, the residuals, and the row-major Jacobian by all values.
// `jacobian` may be null.
using StridedEvaluator = bool (*)(const CostFunction& function, const double* values,
                                  double* residuals, double* jacobian, std::ptrdiff_t stride);

bool ProcessorHasAvx2();

}  // namespace internal

// Residuals, and their derivatives by some parameter blocks.
class CostFunction {
 public:
  CostFunction() = default;
  CostFunction(CostFunction&&) noexcept = default;
  CostFunction& operator=(CostFunction&&) noexcept = default;
  virtual ~CostFunction();

  // `jacobians` is null when only the residuals are wanted. Otherwise jacobians[k] is null, or gets
  // the row-major derivative by block k. Returns false where the function is not defined.
  virtual bool Evaluate(double const* const* parameters, double* residuals,
                        double** jacobians) const = 0;

  const std::vector<int32_t>& parameter_block_sizes() const {
    return own_sizes_ != nullptr ? *own_sizes_ : *shared_sizes_;
  }
  int num_residuals() const { return num_residuals_; }

 protected:
  std::vector<int32_t>* mutable_parameter_block_sizes();
  void set_num_residuals(int num_residuals) { num_residuals_ = num_residuals; }

 private:
  template <int kNumResiduals, int... Ns>
  friend class SizedCostFunction;
  friend struct internal::Access;

  CostFunction(int num_residuals, const std::vector<int32_t>& shared_sizes)
      : shared_sizes_(&shared_sizes), num_residuals_(num_residuals) {}

  static const std::vector<int32_t>& NoSizes();
  // Null if there is only Evaluate.
  virtual internal::StridedEvaluator strided_evaluator() const { return nullptr; }

  // Functions whose sizes are fixed share one list, since programs make them by the million.
  const std::vector<int32_t>* shared_sizes_ = &NoSizes();
  std::unique_ptr<std::vector<int32_t>> own_sizes_;
  int num_residuals_ = 0;
  mutable internal::OwnerCount owners_;
};

}  // namespace ceres
