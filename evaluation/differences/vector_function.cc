#include "evaluation/differences/vector_function.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "piazzi/base/status.h"
#include "piazzi/math/internal/loss_curvature.h"

namespace piazzi::internal {

VectorEvaluator::VectorEvaluator(const VectorFunction& function, RowPattern pattern)
    : function_(function), pattern_(std::move(pattern)), change_(function.rows) {
  Analyze();
}

void VectorEvaluator::Analyze() {
  transpose_ = Transpose(pattern_, places_);
  column_runs_ = FindRuns(transpose_, pattern_.columns);
  if (function_.jacobian) {
    transpose_ = {};
    places_ = {};
  } else {
    groups_ = GroupColumns(pattern_, transpose_, column_runs_);
  }
}

void VectorEvaluator::Compute(const std::vector<double>& x, bool derivatives) {
  current_ = &linearized_;
  if (x == linearized_.x) return;
  current_ = &latest_;
  if (x != latest_.x) {
    latest_.x = x;
    latest_.residuals.resize(function_.rows);
    function_.evaluate(x, latest_.residuals);
    ++evaluations_;
    if (robust()) ApplyLoss(latest_);
  }
  if (!derivatives) return;
  std::swap(latest_, linearized_);
  current_ = &linearized_;
  ++linearizations_;
  Differentiate();
}

void VectorEvaluator::ApplyLoss(Values& values) const {
  const double unit = function_.loss.scale * function_.loss.scale;
  std::vector<double> squares = values.residuals;
  for (double& square : squares) square *= square / unit;
  std::vector<double>&rho = values.rho, &slope = values.root_of_slope;
  rho.resize(squares.size());
  slope.resize(squares.size());
  if (function_.own_loss) function_.own_loss(squares, rho, slope);
  for (size_t row = 0; row < squares.size(); ++row) {
    if (!function_.own_loss) {
      const auto loss = Loss{function_.loss.kind}(Dual<double, 1>(squares[row], 0));
      rho[row] = loss.value;
      slope[row] = loss.partial[0];
    }
    rho[row] *= unit;
    slope[row] = std::sqrt(std::max(slope[row], 0.0));
  }
}

double VectorEvaluator::RadialFactorOf(int32_t row, double min_curvature) const {
  if (function_.own_loss) return 1;
  const auto slope = [&](double square) {
    return function_.loss(Dual<double, 1>(square, 0)).partial[0];
  };
  const double square = std::pow(values().residuals[row], 2);
  return RadialFactor(slope(square), slope(kFurtherSquare * square), min_curvature);
}

void VectorEvaluator::Differentiate() {
  const std::vector<double>& x = linearized_.x;
  jacobian_.assign(pattern_.entries(), 0.0);
  if (function_.jacobian) {
    const MatrixView matrix = function_.jacobian(x);
    if (Copy(matrix)) return;
    AddEntries(matrix.starts, matrix.indices, pattern_);
    Analyze();
    jacobian_.assign(pattern_.entries(), 0.0);
    Copy(matrix);
    throw PatternGrew();
  }
  if (!function_.jacobian_times) return TakeDifferences();
  std::vector<double> entries(function_.rows);
  for (const std::vector<int32_t>& group : groups_) {
    moved_.assign(x.size(), 0.0);
    for (const int32_t column : group) moved_[column] = 1;
    function_.jacobian_times(x, moved_, change_);
    for (const int32_t column : group) {
      Gather(column, change_.data(), entries.data());
      SetColumn(column, entries.data());
    }
  }
}

// False if the matrix has an entry for which the pattern has no place.
bool VectorEvaluator::Copy(const MatrixView& matrix) {
  const bool dense = matrix.starts.empty();
  if (matrix.values.size() != (dense ? pattern_.entries() : matrix.indices.size())) {
    throw Failure(InvalidInput("the Jacobian has the wrong number of values"));
  }
  if (dense) {
    std::copy(matrix.values.begin(), matrix.values.end(), jacobian_.begin());
    return true;
  }
  CheckRows(pattern_.rows(), pattern_.columns, matrix.starts, matrix.indices);
  for (int32_t row = 0; row < pattern_.rows(); ++row) {
    int64_t place = pattern_.starts[row];
    const int64_t end = pattern_.starts[row + 1];
    for (int64_t entry = matrix.starts[row]; entry < matrix.starts[row + 1]; ++entry) {
      while (place < end && pattern_.indices[place] < matrix.indices[entry]) ++place;
      if (place == end || pattern_.indices[place] != matrix.indices[entry]) return false;
      jacobian_[place] = matrix.values[entry];
    }
  }
  return true;
}

void VectorEvaluator::TakeDifferences() {
  constexpr int64_t kMaxBatchValues = 1 << 23;
  const int64_t batch =
      function_.probes_in_parallel ? kMaxBatchValues / (pattern_.columns + function_.rows) + 1 : 1;
  const auto take = [&](Span<const std::vector<int32_t>> groups) {
    for (int64_t first = 0; first < groups.size(); first += batch) {
      TakeDifferences(groups.subspan(first, std::min(batch, groups.size() - first)));
    }
  };
  steps_.resize(pattern_.columns);
  take(groups_);
  if (std::none_of(steps_.begin(), steps_.end(), std::mem_fn(&StepMemory::wants_further_search)) ||
      std::any_of(steps_.begin(), steps_.end(), std::mem_fn(&StepMemory::may_be_zero_factor))) {
    return;
  }
  std::vector<std::vector<int32_t>> again(groups_.size());
  for (size_t group = 0; group < groups_.size(); ++group) {
    std::copy_if(groups_[group].begin(), groups_[group].end(), std::back_inserter(again[group]),
                 [&](int32_t column) { return steps_[column].wants_further_search(); });
  }
  take(again);
}

void VectorEvaluator::TakeDifferences(Span<const std::vector<int32_t>> groups) {
  const std::vector<double>& x = linearized_.x;
  const int64_t size = pattern_.columns, rows = function_.rows;
  struct Column {
    int32_t index;
    int64_t group, first_entry;
    ColumnDifference difference;
  };
  std::vector<Column> columns;
  int64_t entries = 0;
  for (int64_t group = 0; group < groups.size(); ++group) {
    for (const int32_t k : groups[group]) {
      const ColumnDifference::Settings settings = {
          x[k],
          function_.lower[k],
          function_.upper[k],
          function_.scales.empty() ? 1 : function_.scales[k],
          function_.second_order,
          function_.relative_steps.empty() ? 0 : std::abs(function_.relative_steps[k] * x[k])};
      columns.push_back({k, group, entries, {settings, steps_[k]}});
      entries += transpose_.Row(k).size();
    }
  }
  std::vector<double> slopes(entries);
  gathered_.resize(3 * rows);
  for (bool tentative = false;; tentative = true) {
    std::vector<int64_t> first_point(groups.size() + 1);  // Of each group.
    for (const Column& column : columns) {
      const int64_t probes = column.difference.probes();
      first_point[column.group + 1] = std::max(first_point[column.group + 1], probes);
      // A second probe may cross 0, which a forward difference otherwise never does.
      tentative = tentative || (probes == 2 && !function_.second_order);
    }
    std::partial_sum(first_point.begin(), first_point.end(), first_point.begin());
    const int64_t points = first_point.back();
    if (points == 0) break;
    moved_.clear();
    for (int64_t point = 0; point < points; ++point)
      moved_.insert(moved_.end(), x.begin(), x.end());
    for (const auto& [k, group, first_entry, difference] : columns) {
      for (int probe = 0; probe < difference.probes(); ++probe) {
        moved_[(first_point[group] + probe) * size + k] = difference.place(probe);
      }
    }
    change_.resize(points * rows);
    const int64_t count = function_.probes_in_parallel ? points : 1;
    for (int64_t point = 0; point < points; point += count) {
      function_.probe({&moved_[point * size], count * size}, tentative,
                      {&change_[point * rows], count * rows});
    }
    for (auto& [k, group, first_entry, difference] : columns) {
      if (difference.done()) continue;
      Gather(k, linearized_.residuals.data(), gathered_.data());
      for (int probe = 0; probe < difference.probes(); ++probe) {
        Gather(k, &change_[(first_point[group] + probe) * rows], &gathered_[(1 + probe) * rows]);
      }
      difference.Take({gathered_.data(), transpose_.Row(k).size()}, &gathered_[rows],
                      &gathered_[2 * rows], &slopes[first_entry]);
    }
  }
  for (const Column& column : columns) SetColumn(column.index, &slopes[column.first_entry]);
}

void VectorEvaluator::Gather(int32_t column, const double* values, double* target) const {
  for (const int32_t row : transpose_.Row(column)) *target++ = values[row];
}

void VectorEvaluator::SetColumn(int32_t column, const double* entries) {
  for (int64_t entry = transpose_.starts[column]; entry < transpose_.starts[column + 1]; ++entry) {
    jacobian_[places_[entry]] = *entries++;
  }
}

}  // namespace piazzi::internal
