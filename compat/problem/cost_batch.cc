#include "compat/problem/cost_batch.h"

#include <absl/container/fixed_array.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "compat/numerics/loss_curvature.h"

namespace ceres::internal {
namespace {

using piazzi::internal::kChunk;
using piazzi::internal::KernelTraits;
using piazzi::internal::ResidualChunk;

KernelTraits TraitsOf(const CostBatch& batch) {
  KernelTraits traits;
  traits.type = &typeid(CostBatch);
  traits.rows = batch.rows;
  traits.slot_count = static_cast<int>(batch.slot_sizes.size());
  traits.has_loss = !batch.losses.empty();
  return traits;
}

class CostFunctors final : public piazzi::internal::ResidualKernel {
 public:
  explicit CostFunctors(CostBatch batch)
      : ResidualKernel(TraitsOf(batch)), batch_(std::move(batch)) {
    if (traits().has_loss) batch_.losses.resize(batch_.functions.size());
    for (int slot = 0; slot < traits().slot_count; ++slot) {
      slot_of_column_.insert(slot_of_column_.end(), batch_.slot_sizes[slot], slot);
    }
  }

  void Evaluate(const ResidualChunk& chunk) const override {
    for (int lane = 0; lane < chunk.count; ++lane) __builtin_prefetch(&Function(chunk, lane));
    if (batch_.evaluator == nullptr) return EvaluateByCopying(chunk);
    for (int lane = 0; lane < chunk.count; ++lane) {
      double* jacobian = chunk.jacobian != nullptr ? chunk.jacobian + lane : nullptr;
      if (!batch_.evaluator(Function(chunk, lane), chunk.variables + lane, chunk.residuals + lane,
                            jacobian, kChunk)) {
        chunk.residuals[lane] = NAN;
      }
    }
  }

  void EvaluateLoss(const ResidualChunk& chunk, const double* squared_norm, double* rho,
                    double* slope) const override {
    for (int lane = 0; lane < chunk.count; ++lane) {
      const LossFunction* loss = batch_.losses[chunk.positions[lane]];
      if (loss == nullptr || std::isnan(squared_norm[lane])) continue;
      double terms[3];
      loss->Evaluate(squared_norm[lane], terms);
      rho[lane] = terms[0];
      slope[lane] = terms[1];
      if (chunk.jacobian == nullptr || !(terms[1] > 0 && terms[2] > 0)) continue;
      // The kernel goes on to weight by the slope, which leaves the curvature to do here.
      const piazzi::internal::RobustWeighting weighting({0, 1, terms[2] / terms[1]},
                                                        squared_norm[lane]);
      weighting.WeightJacobian(chunk.residuals + lane, batch_.rows,
                               static_cast<int>(slot_of_column_.size()), chunk.jacobian + lane,
                               kChunk);
      weighting.WeightResidual(batch_.rows, chunk.residuals + lane, kChunk);
    }
  }

 private:
  const CostFunction& Function(const ResidualChunk& chunk, int lane) const {
    return *batch_.functions[chunk.positions[lane]];
  }

  // Goes through CostFunction::Evaluate. What that leaves unwritten is NaN.
  void EvaluateByCopying(const ResidualChunk& chunk) const {
    constexpr size_t kUsualNumbers = 512, kUsualBlocks = 32;
    const size_t rows = batch_.rows, columns = slot_of_column_.size();
    const bool derivatives = chunk.jacobian != nullptr;
    absl::FixedArray<double, kUsualNumbers> numbers(columns +
                                                    rows * (derivatives ? 1 + columns : 1));
    absl::FixedArray<double*, kUsualBlocks> parameters(columns), jacobians(columns);
    double *values = numbers.data(), *residuals = values + columns, *cells = residuals + rows;

    for (int lane = 0; lane < chunk.count; ++lane) {
      const CostFunction& function = Function(chunk, lane);
      const std::vector<int32_t>& sizes = function.parameter_block_sizes();
      for (size_t column = 0; column < columns; ++column)
        values[column] = chunk.variables[column * kChunk + lane];
      std::fill(residuals, numbers.end(), NAN);
      for (size_t block = 0, first = 0; block < sizes.size(); first += sizes[block++]) {
        parameters[block] = values + first;
        jacobians[block] =
            derivatives && chunk.wanted[slot_of_column_[first]] ? cells + rows * first : nullptr;
      }
      if (!function.Evaluate(parameters.data(), residuals,
                             derivatives ? jacobians.data() : nullptr)) {
        residuals[0] = NAN;
      }

      for (size_t row = 0; row < rows; ++row) chunk.residuals[row * kChunk + lane] = residuals[row];
      for (size_t block = 0, first = 0; derivatives && block < sizes.size();
           first += sizes[block++]) {
        const double* entry = jacobians[block];
        for (size_t row = 0; entry != nullptr && row < rows; ++row) {
          double* target = chunk.jacobian + (row * columns + first) * kChunk + lane;
          for (int k = 0; k < sizes[block]; ++k, target += kChunk) *target = *entry++;
        }
      }
    }
  }

  CostBatch batch_;
  std::vector<int> slot_of_column_;
};

}  // namespace

std::unique_ptr<piazzi::internal::ResidualKernel> MakeFunctor(CostBatch batch) {
  return std::make_unique<CostFunctors>(std::move(batch));
}

}  // namespace ceres::internal
