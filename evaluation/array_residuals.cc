#include "evaluation/array_residuals.h"

#include <algorithm>
#include <numeric>

#include "evaluation/differences/column_difference.h"

namespace piazzi::internal {
namespace {

// The residuals that read one variable in a slot share its steps, and so judge them by more rows.
struct SlotColumns {
  void Group(Span<const int32_t> loaded, int64_t size) {
    if (std::equal(loaded.begin(), loaded.end(), index.begin(), index.end())) return;
    index.assign(loaded.begin(), loaded.end());
    order.resize(index.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return index[a] < index[b]; });
    starts.clear();
    for (size_t k = 0; k < order.size(); ++k) {
      if (k == 0 || index[order[k]] != index[order[k - 1]]) starts.push_back(k);
    }
    memories.assign(starts.size() * size, {});
    starts.push_back(order.size());
  }

  std::vector<int32_t> index, order;  // The order is by variable.
  std::vector<size_t> starts;         // Of each variable's residuals in that order.
  std::vector<StepMemory> memories;   // [variable][value]
};

class ArrayResiduals final : public VectorizedBatch {
 public:
  ArrayResiduals(ArrayFunction function, std::vector<int> sizes, int32_t count)
      : VectorizedBatch(typeid(ArrayFunction), function.rows, static_cast<int>(sizes.size()), false,
                        !function.differentiate),
        function_(std::move(function)),
        sizes_(std::move(sizes)),
        count_(count),
        rows_(function_.rows),
        columns_(std::accumulate(sizes_.begin(), sizes_.end(), int64_t{0})),
        residuals_(count_ * rows_),
        jacobians_(sizes_.size()),
        columns_of_(sizes_.size()) {
    for (const int size : sizes_) variables_.emplace_back(count_ * size);
  }

  void Load(int slot, const int32_t* index, const double* values) const override {
    const int64_t size = sizes_[slot];
    double* target = variables_[slot].data();
    for (int64_t i = 0; i < count_; ++i, target += size) {
      const double* source = values + index[i] * size;
      if (std::equal(source, source + size, target)) continue;
      std::copy_n(source, size, target);
      has_residuals_ = has_jacobians_ = false;
    }
    if (!function_.differentiate) columns_of_[slot].Group({index, count_}, size);
  }

  void Compute(bool derivatives) const override {
    if (!has_residuals_) function_.evaluate(variables_, false, residuals_);
    has_residuals_ = true;
    if (!derivatives || has_jacobians_) return;
    for (size_t slot = 0; slot < sizes_.size(); ++slot) {
      jacobians_[slot].resize(count_ * rows_ * sizes_[slot]);
    }
    if (function_.differentiate) {
      function_.differentiate(variables_, jacobians_);
    } else {
      TakeDifferences();
    }
    has_jacobians_ = true;
  }

  void Forget() const override {
    has_residuals_ = has_jacobians_ = false;
    for (SlotColumns& columns : columns_of_) columns = {};
  }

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
  void TakeDifferences() const {
    bool zero_factor = false;
    for (size_t slot = 0; slot < sizes_.size(); ++slot) {
      for (int k = 0; k < sizes_[slot]; ++k) TakeDifference(slot, k);
      for (const StepMemory& memory : columns_of_[slot].memories) {
        zero_factor = zero_factor || memory.may_be_zero_factor();
      }
    }
    for (size_t slot = 0; slot < sizes_.size() && !zero_factor; ++slot) {
      const std::vector<StepMemory>& memories = columns_of_[slot].memories;
      for (size_t k = 0; k < memories.size(); ++k) {
        if (memories[k].wants_further_search()) TakeDifference(slot, k % sizes_[slot]);
      }
    }
  }

  // If the function throws, the next Load() undoes the moves.
  void TakeDifference(size_t slot, size_t coordinate) const {
    const int64_t size = sizes_[slot];
    auto& [index, order, starts, memories] = columns_of_[slot];
    double* moved = variables_[slot].data() + coordinate;
    std::vector<ColumnDifference> columns;
    columns.reserve(starts.size());
    for (size_t i = 0; i + 1 < starts.size(); ++i) {
      columns.emplace_back(ColumnDifference::Settings{moved[order[starts[i]] * size]},
                           memories[i * size + coordinate]);
    }
    const auto sorted = [&, &order = order](const std::vector<double>& rows, double* target) {
      for (const int32_t i : order) target = std::copy_n(&rows[i * rows_], rows_, target);
    };
    const size_t entries = residuals_.size();
    std::vector<double> found(entries), base(entries), probed(2 * entries), slope(entries);
    sorted(residuals_, base.data());
    for (bool tentative = false;; tentative = true) {
      int probes = 0;
      for (const ColumnDifference& column : columns) probes = std::max(probes, column.probes());
      // The last round, of no probes, puts the values back.
      for (int probe = 0; probe < std::max(probes, 1); ++probe) {
        for (size_t i = 0; i < columns.size(); ++i) {
          for (size_t k = starts[i]; k < starts[i + 1]; ++k) {
            moved[order[k] * size] = columns[i].place(probe);
          }
        }
        if (probes == 0) break;
        function_.evaluate(variables_, tentative, found);
        sorted(found, &probed[probe * entries]);
      }
      if (probes == 0) break;
      for (size_t i = 0; i < columns.size(); ++i) {
        if (columns[i].done()) continue;
        const auto first = static_cast<int64_t>(starts[i]) * rows_;
        columns[i].Take({&base[first], static_cast<int64_t>(starts[i + 1]) * rows_ - first},
                        &probed[first], &probed[entries + first], &slope[first]);
      }
    }
    const double* source = slope.data();
    for (const int32_t i : order) {
      for (int64_t row = i * rows_; row < (i + 1) * rows_; ++row) {
        jacobians_[slot][row * size + coordinate] = *source++;
      }
    }
  }

  ArrayFunction function_;
  std::vector<int> sizes_;
  int64_t count_, rows_, columns_;
  mutable std::vector<double> residuals_;
  mutable SlotArrays variables_, jacobians_;
  mutable std::vector<SlotColumns> columns_of_;
  mutable bool has_residuals_ = false, has_jacobians_ = false;
};

}  // namespace

std::unique_ptr<VectorizedBatch> MakeArrayResiduals(ArrayFunction function, std::vector<int> sizes,
                                                    int32_t count) {
  return std::make_unique<ArrayResiduals>(std::move(function), std::move(sizes), count);
}

}  // namespace piazzi::internal
