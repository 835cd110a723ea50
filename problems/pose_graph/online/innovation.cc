#include "problems/pose_graph/online/innovation.h"

#include <cmath>
#include <numeric>

#include "base/guard.h"
#include "piazzi/math/internal/small_cholesky.h"
#include "piazzi/solver/incremental.h"

namespace piazzi::internal {

double Innovation::TakeOut(ResidualId residual) {
  const ProblemData& data = problem_.data();
  const ResidualSet& set = *data.Find(residual);
  const ResidualList list{residual.set, {set.Position(residual.index)}};
  std::vector<VariableId> variables;
  const auto column = [&](int32_t variable_set, int32_t index) {
    variables.push_back(HandleOf(data, variable_set, index));
    return SubsetJacobian::Column{data.variable_sets[variable_set]->Values(index), 0};
  };
  jacobian_.Linearize({&list, 1}, SubsetJacobian::Columns(column), /*losses=*/false);
  ThrowIfError(problem_.Remove(residual));
  const BatchView& batch = jacobian_.view().batches[0];
  rows_ = batch.rows;
  if (!jacobian_.IsFinite(batch, 0)) return HUGE_VAL;
  const Result<std::vector<double>> covariance = IncrementalCovariance(problem_, variables);
  if (!covariance.ok()) return 0;

  std::vector<std::vector<double>> slopes(rows_);
  for (const CellView& slot : jacobian_.view().slots) {
    const double* cell = jacobian_.Cell(slot, 0);
    for (std::vector<double>& row : slopes) {
      row.insert(row.end(), cell, cell + slot.width);
      cell += slot.width;
    }
  }
  const size_t columns = slopes[0].size();
  std::vector<double> spread(TriangleSize(rows_)), product(columns);
  for (int a = 0; a < rows_; ++a) {
    for (size_t k = 0; k < columns; ++k) {
      product[k] =
          std::inner_product(slopes[a].begin(), slopes[a].end(), &(*covariance)[k * columns], 0.0);
    }
    for (int b = 0; b <= a; ++b) {
      spread[InTriangle(a, b)] =
          std::inner_product(product.begin(), product.end(), slopes[b].begin(), a == b ? 1.0 : 0.0);
    }
  }
  std::vector<double> error(jacobian_.Residual(batch, 0), jacobian_.Residual(batch, 0) + rows_);
  InvertPackedFactor(rows_, spread.data());
  Whiten(rows_, spread.data(), error.data());
  return std::inner_product(error.begin(), error.end(), error.begin(), 0.0);
}

}  // namespace piazzi::internal
