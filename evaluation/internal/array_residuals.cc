#include "piazzi/evaluation/internal/array_residuals.h"

#include <algorithm>
#include <numeric>

#include "piazzi/evaluation/numeric_derivatives.h"

namespace piazzi::internal {
namespace {

class ArrayResiduals final : public WholeBatch {
 public:
  ArrayResiduals(ArrayFunction function, std::vector<int> sizes, int32_t count)
      : WholeBatch(typeid(ArrayFunction), function.rows, static_cast<int>(sizes.size())),
        function_(std::move(function)),
        sizes_(std::move(sizes)),
        count_(count),
        rows_(function_.rows),
        columns_(std::accumulate(sizes_.begin(), sizes_.end(), int64_t{0})),
        residuals_(count_ * rows_),
        jacobians_(sizes_.size()) {
    for (const int size : sizes_) variables_.emplace_back(count_ * size);
  }

  void Load(int slot, const int32_t* index, const double* values) const override {
    const int64_t size = sizes_[slot];
    double* target = variables_[slot].data();
    for (int64_t i = 0; i < count_; ++i, target += size) {
      const double* source = values + index[i] * size;
      if (std::equal(source, source + size, target)) continue;
      std::copy_n(source, size, target);
      Forget();
    }
  }

  void Compute(bool derivatives) const override {
    if (!has_residuals_) function_.evaluate(variables_, residuals_);
    has_residuals_ = true;
    if (!derivatives || has_jacobians_) return;
    for (size_t slot = 0; slot < sizes_.size(); ++slot) {
      jacobians_[slot].resize(count_ * rows_ * sizes_[slot]);
      for (int k = 0; !function_.differentiate && k < sizes_[slot]; ++k) TakeDifference(slot, k);
    }
    if (function_.differentiate) function_.differentiate(variables_, jacobians_);
    has_jacobians_ = true;
  }

  void Forget() const override { has_residuals_ = has_jacobians_ = false; }

  void Evaluate(const ResidualChunk& chunk) const override {
    for (int lane = 0; lane < chunk.count; ++lane) {
      const int64_t first_row = chunk.positions[lane] * rows_;
      for (int64_t row = 0; row < rows_; ++row) {
        chunk.residuals[row * kChunk + lane] = residuals_[first_row + row];
        if (chunk.jacobian == nullptr) continue;
        double* target = chunk.jacobian + row * columns_ * kChunk + lane;
        for (size_t slot = 0; slot < sizes_.size(); ++slot) {
          const double* source = &jacobians_[slot][(first_row + row) * sizes_[slot]];
          for (int k = 0; k < sizes_[slot]; ++k, target += kChunk) *target = source[k];
        }
      }
    }
  }

  void EvaluateLoss(const ResidualChunk&, const double*, double*, double*) const override {}

 private:
  // If the function throws, the next Load() undoes the moves.
  void TakeDifference(size_t slot, int coordinate) const {
    const int64_t size = sizes_[slot];
    double* moved = variables_[slot].data() + coordinate;
    std::vector<double> start(count_), steps(count_);
    for (int64_t i = 0; i < count_; ++i) {
      start[i] = moved[i * size];
      steps[i] = CentralStep(start[i], Differences().scale);
    }
    const auto probe = [&](double sign) {
      for (int64_t i = 0; i < count_; ++i) moved[i * size] = start[i] + sign * steps[i];
      std::vector<double> values(residuals_.size());
      function_.evaluate(variables_, values);
      return values;
    };
    const std::vector<double> ahead = probe(1), behind = probe(-1);
    for (int64_t i = 0; i < count_; ++i) {
      moved[i * size] = start[i];
      const double width = (start[i] + steps[i]) - (start[i] - steps[i]);
      for (int64_t row = i * rows_; row < (i + 1) * rows_; ++row) {
        jacobians_[slot][row * size + coordinate] = (ahead[row] - behind[row]) / width;
      }
    }
  }

  ArrayFunction function_;
  std::vector<int> sizes_;
  int64_t count_, rows_, columns_;
  mutable std::vector<double> residuals_;
  mutable SlotArrays variables_, jacobians_;
  mutable bool has_residuals_ = false, has_jacobians_ = false;
};

}  // namespace

std::unique_ptr<WholeBatch> MakeArrayResiduals(ArrayFunction function, std::vector<int> sizes,
                                               int32_t count) {
  return std::make_unique<ArrayResiduals>(std::move(function), std::move(sizes), count);
}

}  // namespace piazzi::internal
