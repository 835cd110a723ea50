// One function from all the parameters to all the residuals, as MINPACK and SciPy take it.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "evaluation/differences/column_difference.h"
#include "evaluation/differences/row_pattern.h"
#include "piazzi/base/span.h"
#include "piazzi/math/loss.h"

namespace piazzi::internal {

// Compressed rows or, without `starts`, a dense row-major matrix.
struct MatrixView {
  Span<const int64_t> starts;
  Span<const int32_t> indices;
  Span<const double> values;
};

struct VectorFunction {
  using Input = Span<const double>;
  using Output = Span<double>;

  int32_t rows = 0;
  std::function<void(Input x, Output residuals)> evaluate;

  // The first of these two that is set gives the Jacobian. The view must last until the next call.
  std::function<MatrixView(Input x)> jacobian;
  std::function<void(Input x, Input direction, Output product)> jacobian_times;
  // Otherwise differences do, which stay within the bounds.
  bool second_order = false;
  std::vector<double> relative_steps;  // Empty, or one for each parameter.
  // Differences evaluate through this, with the points one after another. `tentative` ones are in
  // search of a step, and may lie outside the function's domain, for which the answer is NaN.
  std::function<void(Input points, bool tentative, Output residuals)> probe;
  bool probes_in_parallel = false;  // If not, it gets one point at a time.

  // Empty, or the typical size of each parameter. The trust region is then a ball in those units,
  // and does not follow the Jacobian's columns.
  std::vector<double> scales;

  // It applies to each row on its own.
  Loss loss;
  // In its place: rho and its derivative at the squares, in units of the scale's square.
  std::function<void(Input squares, Output rho, Output slope)> own_loss;

  std::vector<double> lower, upper;  // One for each parameter.
};

// Calls a VectorFunction no more often than it must.
class VectorEvaluator {
 public:
  // The function at one point. A loss's slope is rho'; without a loss those arrays are empty.
  struct Values {
    std::vector<double> x, residuals, rho, root_of_slope;
  };
  // Thrown when a Jacobian had entries beyond the pattern, which now has them too.
  struct PatternGrew {};

  VectorEvaluator(const VectorFunction& function, RowPattern pattern);

  const RowPattern& pattern() const { return pattern_; }
  // The runs of columns that have the same rows.
  const std::vector<int32_t>& column_runs() const { return column_runs_; }
  // Of a ready loss at the latest values. Another's would take a second call of its function.
  double RadialFactorOf(int32_t row, double min_curvature) const;
  bool robust() const { return function_.own_loss || function_.loss.kind != LossKind::kSquared; }

  void Compute(const std::vector<double>& x, bool derivatives);
  const Values& values() const { return *current_; }
  // In the pattern's order, and without the loss.
  const std::vector<double>& jacobian() const { return jacobian_; }

  int64_t evaluations() const { return evaluations_; }  // Not counting those for differences.
  int64_t linearizations() const { return linearizations_; }

 private:
  void Analyze();
  void ApplyLoss(Values& values) const;
  void Differentiate();
  bool Copy(const MatrixView& matrix);
  void TakeDifferences();
  void TakeDifferences(Span<const std::vector<int32_t>> groups);
  // Copies the column's rows of `values` side by side.
  void Gather(int32_t column, const double* values, double* target) const;
  void SetColumn(int32_t column, const double* entries);

  const VectorFunction& function_;
  RowPattern pattern_, transpose_;
  std::vector<int64_t> places_;
  std::vector<int32_t> column_runs_;
  std::vector<std::vector<int32_t>> groups_;
  std::vector<StepMemory> steps_;  // By column.

  // After a rejected step the solver comes back to the point that it linearised at.
  Values latest_, linearized_;
  const Values* current_ = &latest_;
  std::vector<double> jacobian_, moved_, change_, gathered_;
  int64_t evaluations_ = 0, linearizations_ = 0;
};

}  // namespace piazzi::internal
