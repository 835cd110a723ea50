#include "piazzi/evaluation/internal/vector_function.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "piazzi/base/status.h"

namespace piazzi::internal {
namespace {

// The one or two places at which a parameter is probed: on both sides if the formula is of second
// order and the bounds allow it, else on the side that has room.
std::array<double, 2> Probes(const VectorFunction& function, int32_t column, double x) {
  constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
  double step = function.relative_steps.empty() ? 0 : std::abs(function.relative_steps[column] * x);
  if (x + step == x) {
    step = (function.second_order ? std::cbrt(kEpsilon) : std::sqrt(kEpsilon)) *
           std::max(1.0, std::abs(x));
  }
  const double lower = function.lower[column], upper = function.upper[column];
  const double below = x - lower, above = upper - x;
  const auto at = [&](double offset) { return std::clamp(x + offset, lower, upper); };
  if (function.second_order && step <= std::min(below, above)) return {at(step), at(-step)};
  const double reach = function.second_order ? 2 * step : step;
  const bool up = reach <= std::min(below, above) ? x >= 0 : above >= below;
  const double far = up ? std::min(reach, above) : -std::min(reach, below);
  return {at(far), at(far / 2)};
}

}  // namespace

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
  for (const std::vector<int32_t>& group : groups_) {
    if (!function_.jacobian_times) {
      TakeDifferences(group);
      continue;
    }
    moved_.assign(x.size(), 0.0);
    for (const int32_t column : group) moved_[column] = 1;
    function_.jacobian_times(x, moved_, change_);
    for (const int32_t column : group) AddToColumn(column, 1, change_);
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

// The slope at x of the line, or the parabola, through x and its probes.
void VectorEvaluator::TakeDifferences(const std::vector<int32_t>& group) {
  const std::vector<double>& x = linearized_.x;
  std::vector<std::array<double, 2>> probes;
  probes.reserve(group.size());
  for (const int32_t column : group) probes.push_back(Probes(function_, column, x[column]));
  moved_ = x;
  for (int probe = 0; probe < (function_.second_order ? 2 : 1); ++probe) {
    for (size_t k = 0; k < group.size(); ++k) moved_[group[k]] = probes[k][probe];
    function_.evaluate(moved_, change_);
    for (size_t row = 0; row < change_.size(); ++row) change_[row] -= linearized_.residuals[row];
    for (size_t k = 0; k < group.size(); ++k) {
      const double own = probes[k][probe] - x[group[k]], other = probes[k][1 - probe] - x[group[k]];
      AddToColumn(group[k], (function_.second_order ? other / (other - own) : 1) / own, change_);
    }
  }
}

void VectorEvaluator::AddToColumn(int32_t column, double factor,
                                  const std::vector<double>& values) {
  for (int64_t entry = transpose_.starts[column]; entry < transpose_.starts[column + 1]; ++entry) {
    jacobian_[places_[entry]] += factor * values[transpose_.indices[entry]];
  }
}

}  // namespace piazzi::internal
