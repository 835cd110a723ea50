#include "solver/constraints/penalties.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "solver/linearization/subset_jacobian.h"
#include "solver/problem/vectorized_batches.h"

namespace piazzi::internal {
namespace {

// Of the entries that are positive and finite, or 1.
double MeanOfPositive(const std::vector<double>& values) {
  double sum = 0, count = 0;
  for (const double value : values) {
    sum += std::isnormal(value) ? value : 0;
    count += std::isnormal(value) ? 1 : 0;
  }
  return count > 0 ? sum / count : 1;
}

}  // namespace

Penalties::Penalties(Backend& host, ProblemData& data) : data_(data) {
  const VariableNumbers blocks = NumberVariables(data, true);
  std::vector<int64_t> first_column{0};
  for (const VariableId variable : blocks.variables())
    first_column.push_back(first_column.back() + data.Find(variable)->tangent);
  std::vector<double> diagonal(first_column.back());  // Of the cost's J'J.
  SubsetJacobian jacobian(host, data);
  for (const ResidualList& list : SelectResiduals(data, [](auto&, int32_t) { return true; })) {
    ResidualSet& set = *data.residual_sets[list.set];
    ComputeVectorizedBatch(data, list.set, true);
    {
      std::vector<RowLimits> limits = std::exchange(set.settings.limits, {});
      const absl::Cleanup put_back = [&] { set.settings.limits.swap(limits); };
      jacobian.Linearize({&list, 1}, blocks);
    }
    const BatchView& batch = jacobian.view().batches[0];
    std::vector<double> slopes(set.settings.limits.size());  // The squares of the rows' gradients.
    for (const CellView& slot : jacobian.view().ReducedSlots(batch)) {
      for (int32_t i = 0; i < batch.count; ++i) {
        const bool constraint = IsConstraint(set, i);
        for (int k = 0; slot.index[i] >= 0 && k < slot.cell_stride; ++k) {
          (constraint ? slopes[int64_t{i} * batch.rows + k / slot.width]
                      : diagonal[first_column[slot.index[i]] + k % slot.width]) +=
              std::pow(jacobian.Cell(slot, i)[k], 2);
        }
      }
    }
    if (slopes.empty()) continue;
    // A row may happen to be flat at the start.
    constexpr double kMinShare = 1e-4;
    const double mean = MeanOfPositive(slopes);
    for (double& slope : slopes)
      slope = 1 / (std::isnormal(slope) ? std::max(slope, kMinShare * mean) : mean);
    members_.push_back({list.set, std::move(slopes)});
  }
  const double curvature = MeanOfPositive(diagonal);
  ForEachRow([&](RowLimits&, double& weight) { weight *= curvature; });
}

template <typename Visit>
void Penalties::ForEachRow(const Visit& visit) {
  for (Member& member : members_) {
    std::vector<RowLimits>& rows = data_.residual_sets[member.set]->settings.limits;
    for (size_t k = 0; k < rows.size(); ++k) {
      if (rows[k].constraint) visit(rows[k], member.weights[k]);
    }
  }
}

void Penalties::SetStiffness(double stiffness, double margin) {
  ForEachRow([&](RowLimits& row, double weight) {
    row.scale = std::sqrt(stiffness * weight);
    row.shift = row.multiplier / (stiffness * weight);
    if (row.multiplier != 0) row.shift += std::copysign(margin, row.multiplier);
  });
}

void Penalties::ClearMultipliers() {
  ForEachRow([](RowLimits& row, double) { row.multiplier = row.shift = 0; });
}

Penalties::Measures Penalties::Measure(bool update_multipliers) {
  Measures measures;
  for (const Member& member : members_) {
    ResidualSet& set = *data_.residual_sets[member.set];
    const std::vector<double> values = ResidualsOf(data_, member.set);
    int32_t worst = -1;
    for (size_t k = 0; k < values.size(); ++k) {
      RowLimits& row = set.settings.limits[k];
      const auto position = static_cast<int32_t>(k / set.kernel->traits().rows);
      if (!row.constraint || !IsSwitchedOn(set, position)) {
        row.multiplier = 0;
        continue;
      }
      const double shifted = values[k] + row.shift,
                   target = std::clamp(shifted, row.lower, row.upper);
      if (update_multipliers) row.multiplier = row.scale * row.scale * (shifted - target);
      measures.error =
          std::max(measures.error, std::abs(values[k] - target) / std::max(1.0, std::abs(target)));
      const double violation = std::max(row.lower - values[k], values[k] - row.upper);
      if (violation > measures.violation) {
        measures.violation = violation;
        worst = position;
      }
    }
    if (worst >= 0) measures.worst = BatchOf(data_, member.set).Describe(worst);
  }
  return measures;
}

std::vector<Multipliers> ListMultipliers(const ProblemData& data) {
  std::vector<Multipliers> list;
  for (int32_t place = 0; place < static_cast<int32_t>(data.residual_sets.size()); ++place) {
    const ResidualSet* set = data.residual_sets[place].get();
    if (set == nullptr || set->settings.limits.empty()) continue;
    const bool bulk = set->handles.bulk();
    const int64_t rows = set->kernel->traits().rows;
    for (int32_t position = 0; position < set->count(); ++position) {
      if (!bulk && !IsConstraint(*set, position)) continue;
      const int32_t id = bulk ? position : set->id_at_position[position];
      if (!bulk || position == 0) list.push_back({{{place, id, set->handles.serial(id)}}, {}});
      for (int64_t k = position * rows; k < (position + 1) * rows; ++k) {
        list.back().values.push_back(set->settings.limits[k].multiplier);
      }
    }
  }
  return list;
}

}  // namespace piazzi::internal
