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
  if (!function_.jacobian_times) return TakeDifferences();
  for (const std::vector<int32_t>& group : groups_) {
    moved_.assign(x.size(), 0.0);
    for (const int32_t column : group) moved_[column] = 1;
    function_.jacobian_times(x, moved_, change_);
    for (const int32_t column : group) AddToColumn(column, 1, change_.data());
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
void VectorEvaluator::TakeDifferences() {
  constexpr int64_t kMostBatchValues = 1 << 24;
  const std::vector<double>& x = linearized_.x;
  const int64_t size = pattern_.columns, rows = function_.rows;
  const int probes = function_.second_order ? 2 : 1;
  const auto points = static_cast<int64_t>(groups_.size()) * probes;
  const int64_t batch = function_.evaluate_many ? kMostBatchValues / (size + rows) + 1 : 1;
  for (int64_t first = 0; first < points; first += batch) {
    const int64_t count = std::min(batch, points - first);
    moved_.clear();
    for (int64_t point = first; point < first + count; ++point) {
      double* moved = &*moved_.insert(moved_.end(), x.begin(), x.end());
      for (const int32_t column : groups_[point / probes]) {
        moved[column] = Probes(function_, column, x[column])[point % probes];
      }
    }
    change_.resize(count * rows);
    (function_.evaluate_many ? function_.evaluate_many : function_.evaluate)(moved_, change_);
    for (int64_t point = first; point < first + count; ++point) {
      double* change = &change_[(point - first) * rows];
      for (int64_t row = 0; row < rows; ++row) change[row] -= linearized_.residuals[row];
      for (const int32_t column : groups_[point / probes]) {
        const std::array<double, 2> places = Probes(function_, column, x[column]);
        const double own = places[point % probes] - x[column];
        const double other = places[1 - point % probes] - x[column];
        AddToColumn(column, (function_.second_order ? other / (other - own) : 1) / own, change);
      }
    }
  }
}

void VectorEvaluator::AddToColumn(int32_t column, double factor, const double* values) {
  for (int64_t entry = transpose_.starts[column]; entry < transpose_.starts[column + 1]; ++entry) {
    jacobian_[places_[entry]] += factor * values[transpose_.indices[entry]];
  }
}

}  // namespace piazzi::internal
