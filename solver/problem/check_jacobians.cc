#include "piazzi/solver/check_jacobians.h"

#include <absl/container/fixed_array.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "base/guard.h"
#include "evaluation/differences/column_difference.h"
#include "piazzi/evaluation/numeric_derivatives.h"
#include "solver/problem/problem_data.h"

namespace piazzi {
namespace internal {
namespace {

using Numbers = std::vector<double>;

// Columns of a Jacobian, each with an entry for every row of the residual.
using Columns = std::vector<Numbers>;

struct Mismatch {
  int row = 0, column = 0, count = 0;
  double given = 0, expected = 0, badness = 0;
};

// One residual's functor, before any weighting, at values that can be moved.
class Checker {
 public:
  Checker(const ProblemData& data, int32_t set, int32_t position, double tolerance)
      : batch_(BatchOf(data, set)),
        position_(position),
        tolerance_(tolerance),
        rows_(batch_.rows()) {
    CheckIndices(data, set, {position, position + 1});
    for (const ProgramSlot& slot : batch_.slots) {
      const VariableSet& variables = *data.variable_sets[slot.group];
      const int32_t index = slot.IndexOnHost()[position];
      const double* values = variables.Values(index);
      const Slot& added = slots_.emplace_back(
          Slot{static_cast<int>(values_.size()), variables.size, variables.ManifoldOf(index)});
      values_.insert(values_.end(), values, values + added.size);
      // Steps start from the manifold, which a quaternion with a few digits is only near.
      if (added.manifold == nullptr) continue;
      added.manifold->Plus(values, Numbers(added.size).data(), &values_[added.start]);
    }
  }

  Status Run() {
    Numbers linearized(rows_);
    plain_.resize(rows_);
    jacobian_.assign(rows_ * values_.size() * kChunk, 0.0);
    Evaluate(values_, plain_.data(), nullptr);
    Evaluate(values_, linearized.data(), jacobian_.data());
    for (int row = 0; row < rows_; ++row) {
      if (std::isfinite(plain_[row])) continue;
      return Fault(absl::StrFormat("row %d is not finite, so it has no derivative", row));
    }
    effects_.assign(rows_, 0.0);
    for (Slot& slot : slots_) Survey(slot);
    for (int row = 0; row < rows_; ++row) {
      const double size = std::min(1.0, effects_[row]) + std::abs(plain_[row]);
      if (std::abs(plain_[row] - linearized[row]) <= tolerance_ * size) continue;
      return Fault(absl::StrFormat("row %d is %.9g with its Jacobians, and %.9g without", row,
                                   linearized[row], plain_[row]));
    }
    for (size_t slot = 0; slot < slots_.size(); ++slot) PIAZZI_RETURN_IF_ERROR(Check(slot));
    return {};
  }

 private:
  struct Slot {
    int start, size;
    const Manifold* manifold;
    // By column, of the stored values and of the tangent.
    std::array<std::vector<ColumnScales>, 2> scales = {};
  };

  // Finds each column's own scales, so that nothing below depends on a unit.
  void Survey(Slot& slot) {
    Numbers slope(rows_);
    for (int by_tangent = 0; by_tangent <= (slot.manifold != nullptr ? 1 : 0); ++by_tangent) {
      const int width = by_tangent != 0 ? slot.manifold->tangent_size() : slot.size;
      for (int column = 0; column < width; ++column) {
        const double value = by_tangent != 0 ? 0 : values_[slot.start + column];
        const auto probe = [&](double moved, double* residual) {
          Move(slot, by_tangent != 0, column, moved - value, residual);
        };
        const ColumnScales scales = DifferentiateColumn(probe, value, 1, plain_, slope.data());
        slot.scales[by_tangent].push_back(scales);
        for (int row = 0; row < rows_; ++row) {
          effects_[row] = std::max(effects_[row], std::abs(slope[row]) * scales.length);
        }
      }
    }
  }

  Status Check(size_t index) const {
    const Slot& slot = slots_[index];
    const bool by_tangent =
        batch_.kernel->traits().tangent_sizes != nullptr && slot.manifold != nullptr;
    const int width = by_tangent ? slot.manifold->tangent_size() : slot.size;
    Columns given(width, Numbers(rows_));
    for (int column = 0; column < width; ++column) {
      for (int row = 0; row < rows_; ++row) {
        given[column][row] = jacobian_[(row * values_.size() + slot.start + column) * kChunk];
      }
    }
    // Derivatives by stored values need only be right along the manifold.
    const bool chained = slot.manifold != nullptr && !by_tangent;
    if (chained && !Compare(slot, true, AlongManifold(slot, given))) return {};
    if (const std::optional<Mismatch> worst = Compare(slot, by_tangent, given)) {
      return Fault(absl::StrFormat(
          "the Jacobian by %svariable %d is wrong at row %d, column %d: it gives %.9g, and finite "
          "differences give %.9g (wrong entries: %d of %d)",
          by_tangent ? "the tangent of " : "", index, worst->row, worst->column, worst->given,
          worst->expected, worst->count, rows_ * width));
    }
    if (!chained) return {};
    return Fault(absl::StrFormat("the manifold of variable %d has a wrong PlusJacobian", index));
  }

  Columns AlongManifold(const Slot& slot, const Columns& ambient) const {
    const size_t width = slot.manifold->tangent_size();
    Numbers plus(slot.size * width);
    slot.manifold->PlusJacobian(&values_[slot.start], plus.data());
    Columns result(width, Numbers(rows_));
    for (size_t i = 0; i < plus.size(); ++i) {
      for (int row = 0; row < rows_; ++row)
        result[i % width][row] += ambient[i / width][row] * plus[i];
    }
    return result;
  }

  std::optional<Mismatch> Compare(const Slot& slot, bool by_tangent, const Columns& given) const {
    const auto width = static_cast<int>(given.size());
    Numbers largest(rows_);
    for (const Numbers& column : given) {
      for (int row = 0; row < rows_; ++row) largest[row] = std::max(largest[row], abs(column[row]));
    }
    Mismatch worst;
    for (int column = 0; column < width; ++column) {
      const auto [found_length, noise] = slot.scales[by_tangent ? 1 : 0][column];
      const double length = found_length > 0 ? found_length : 1;
      const auto probe = [&](double step, double* residual) {
        return Move(slot, by_tangent, column, step, residual);
      };
      // Each row may bend over a length of its own, so an entry passes if it does so at some scale.
      std::vector<bool> agrees(rows_);
      Numbers best(rows_, NAN), min_error(rows_, HUGE_VAL), derivative(rows_), error(rows_);
      for (const double scale : {1.0, 1e-2, 1e-4, 1e-7, 1e3}) {
        if (std::find(agrees.begin(), agrees.end(), false) == agrees.end()) break;
        ExtrapolateDifferences(probe, {scale * length / 16}, derivative, error);
        for (int row = 0; row < rows_; ++row) {
          const double negligible = 1e-3 * std::min(largest[row], effects_[row] / length);
          const double allowed = tolerance_ * std::max(abs(derivative[row]), negligible);
          // A difference of zero at a small scale may only mean that the step was rounded away.
          const bool telling = scale == 1 || derivative[row] != 0;
          if (telling && abs(given[column][row] - derivative[row]) <= allowed) agrees[row] = true;
          // Rounded values may agree by chance, so an estimate is never below their noise.
          error[row] = std::max(error[row], noise / std::min(scale, 1.0));
          if (!telling || !(error[row] < min_error[row])) continue;
          min_error[row] = error[row];
          best[row] = derivative[row];
        }
      }
      for (int row = 0; row < rows_; ++row) {
        const double gap = abs(given[column][row] - best[row]);
        if (agrees[row] || gap <= 10 * min_error[row]) continue;
        const double badness =
            std::isfinite(gap) ? gap / (largest[row] + abs(best[row])) : HUGE_VAL;
        ++worst.count;
        if (badness <= worst.badness) continue;
        worst = {row, column, worst.count, given[column][row], best[row], badness};
      }
    }
    return worst.count > 0 ? std::optional(worst) : std::nullopt;
  }

  // Evaluates after a step along the column, and returns the step as it was rounded.
  double Move(const Slot& slot, bool by_tangent, int column, double step, double* residual) const {
    Numbers moved = values_, delta(slot.size);
    if (by_tangent) {
      delta[column] = step;
      slot.manifold->Plus(&values_[slot.start], delta.data(), &moved[slot.start]);
    } else {
      moved[slot.start + column] += step;
      step = moved[slot.start + column] - values_[slot.start + column];
    }
    Evaluate(moved, residual, nullptr);
    return step;
  }

  void Evaluate(const Numbers& values, double* residual, double* jacobian) const {
    const auto spread = [](const double* numbers, size_t count) {
      Numbers rows(count * kChunk);
      for (size_t i = 0; i < rows.size(); ++i) rows[i] = numbers[i / kChunk];
      return rows;
    };
    const size_t data_size = batch_.kernel->traits().data_size;
    const Numbers data = spread(batch_.data.data() + position_ * data_size, data_size);
    const Numbers variables = spread(values.data(), values.size());
    const std::vector<int32_t> positions(kChunk, position_);
    const absl::FixedArray<bool> wanted(slots_.size(), true);
    Numbers residuals(static_cast<size_t>(rows_) * kChunk);
    ResidualChunk chunk;
    chunk.count = 1;
    chunk.positions = positions.data();
    chunk.data = data.data();
    chunk.variables = variables.data();
    chunk.residuals = residuals.data();
    chunk.jacobian = jacobian;
    chunk.wanted = wanted.data();
    batch_.kernel->Evaluate(chunk);
    for (size_t row = 0; row < static_cast<size_t>(rows_); ++row)
      residual[row] = residuals[row * kChunk];
  }

  Status Fault(const std::string& cause) const {
    return NumericalFailure(batch_.Describe(position_) + ": " + cause);
  }

  ProgramBatch batch_;
  int32_t position_;
  double tolerance_;
  int rows_;
  std::vector<Slot> slots_;
  Numbers values_, plain_, jacobian_;
  Numbers effects_;  // By row: the most that it changes over the length of any column.
};

Status CheckOne(const ProblemData& data, int32_t set, int32_t position, double tolerance) {
  if (!(tolerance > 0)) {
    return InvalidInput(absl::StrFormat("the tolerance is %g, but must be above 0", tolerance));
  }
  return Guard([&] { return Checker(data, set, position, tolerance).Run(); });
}

}  // namespace
}  // namespace internal

Status CheckJacobians(const Problem& problem, ResidualId residual, double tolerance) {
  const internal::ResidualSet* set = problem.data().Find(residual);
  if (set == nullptr) return internal::Unknown("CheckJacobians", residual);
  return internal::CheckOne(problem.data(), residual.set, set->Position(residual.index), tolerance);
}

Status CheckJacobians(const Problem& problem, double tolerance) {
  const internal::ProblemData& data = problem.data();
  PIAZZI_RETURN_IF_ERROR(data.error);
  for (int32_t set = 0; set < static_cast<int32_t>(data.residual_sets.size()); ++set) {
    if (data.residual_sets[set] == nullptr) continue;
    for (int32_t position = 0; position < data.residual_sets[set]->count(); ++position) {
      if (!internal::IsSwitchedOn(*data.residual_sets[set], position)) continue;
      PIAZZI_RETURN_IF_ERROR(internal::CheckOne(data, set, position, tolerance));
    }
  }
  return {};
}

}  // namespace piazzi
